"""A table gives the same bundle however it was saved, or else a message that says why not."""

import os
import re
import subprocess

import pytest
from support.projects import bundle_bytes, gemm_project, lookup, messages

CLEAN = """\
gfx,cu_num,M,N,K,bias,splitK,scale,use_lds,us,kernelName
gfx942,304,16,512,7168,True,2,0.5,False,10.25,slow
gfx942,304,16,512,7168,True,0,1.25,True,9.5,quick
gfx942,304,32,512,7168,False,1,2,False,1234.5,wide
gfx950,,32,512,7168,False,1,2,False,3.75,größer
"""
KEY = '["M", "N", "K", "bias"]'


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def each_cell(change):
    return each_line(lambda line: ",".join(map(change, line.split(","))))


def with_header(change):
    header, rows = CLEAN.split("\n", 1)
    return change(header) + "\n" + rows


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "byte order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR, CR, LF": CLEAN.replace("\n", "\r\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "grouped times": EUROPEAN.replace("1234,5", "1.234,5"),
    "a sep line": "sep=;\n" + EUROPEAN,
    "quotes": each_cell(lambda cell: f'"{cell}"'),
    "quoted decimal commas": each_cell(lambda cell: '"' + cell.replace(".", ",") + '"'),
    "padding": each_cell(lambda cell: f"  {cell}\t\u00a0"),
    "padded quotes": each_cell(lambda cell: f' " {cell} " '),
    "no-break spaces after quotes": each_cell(lambda cell: f'"{cell}"\u00a0'),
    "quotes and tabs": each_cell(lambda cell: f'"{cell}"').replace(",", "\t"),
    "blank lines": "\n" + each_line(lambda line: line + "\n  \n,,,,,,,,,,"),
    "comments": "# gfx,cu_num,M,N,K,bias,kernelName\n" + each_line(lambda s: s + '\n// a "b, c'),
    "an underlined title": "Tuned\n=======\n" + CLEAN,
    "a title": 'Tuned on 3 May, "final,,,,,,,,,\n\n' + CLEAN,
    "upper-case header": with_header(str.upper),
    "lower-case header": with_header(str.lower),
    "columns reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "trailing delimiters": each_line(lambda line: line + ",,"),
    "row numbers": "".join(f"{n or ''},{s}\n" for n, s in enumerate(CLEAN.splitlines())),
    "a repeated header": CLEAN + CLEAN.splitlines()[0],
    "integers as floats": each_cell(lambda cell: re.sub(r"^\d+$", r"\g<0>.0", cell)),
    "Excel's exponents": CLEAN.replace("7168", "7.168E+03").replace("0.5,", "5E-01,"),
    "numpy's exponents": each_cell(lambda c: f"{float(c):.18e}" if c[:1].isdigit() else c),
    "exponents with commas": EUROPEAN.replace("7168", "7,168E+03").replace("0,5;", "5,00E-01;"),
    "times with three decimals": EUROPEAN.replace("10,25", "10,250")
    .replace("9,5", "9,500")
    .replace("1234,5", "234,500")
    .replace("3,75", "3,750"),
    "comments after kernels": CLEAN.replace("quick", "quick  # retuned").replace(
        "wide", "wide // x"
    ),
    "trailing zeros": CLEAN.replace("0.5,", "0.500,"),
    "TRUE": CLEAN.replace("True", "TRUE").replace("False", "FALSE"),
    "1 and 0": CLEAN.replace("True", "1").replace("False", "0"),
    "upper-case arch": CLEAN.replace("gfx9", "GFX9"),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_bundle_is_that_of_the_clean_file(aot, form):
    gemm_project(aot, CLEAN, key=KEY)
    clean = bundle_bytes(aot, "gfx942;gfx950")
    gemm_project(aot, SAVED[form], key=KEY)
    assert bundle_bytes(aot, "gfx942;gfx950") == clean


def test_the_clean_file_is_read_as_written(aot):
    gemm_project(aot, CLEAN, key=KEY, op='types = { bias = "boolean" }')
    aot("build", "--targets", "gfx942")
    assert lookup(aot, "gfx942", m=16, N="512.0", K=7168, bias="TRUE")["row"] == {
        "M": "16", "N": "512", "K": "7168", "bias": "True",
        "kernelName": "quick", "scale": "1.25", "splitK": "0", "use_lds": "1",
    }  # fmt: skip


def test_text_is_kept_as_it_is(aot):
    table = 'M,N,K,kernelName,tile,Note,version,id\n1,1,1,true,"16,32","a ""b""\nc",1.10,007\n'
    gemm_project(aot, table, op='types = { version = "text" }')
    aot("build", "--targets", "gfx942")
    row = lookup(aot, "gfx942", M=1, N=1, K=1)["row"]
    assert list(row.items())[3:] == [
        ("id", "007"), ("kernelName", "true"), ("Note", 'a "b"\nc'), ("tile", "16,32"),
        ("version", "1.10"),
    ]  # fmt: skip


HEADER = "M,N,K,kernelName\n"


@pytest.mark.parametrize(
    ("cell", "stored"),
    [
        ('5" wide', '5" wide'),
        ('k<"a">', 'k<"a">'),
        ('"a\r\n\r\n# b"', "a\n\n# b"),
        ('""""', '"'),
    ],
)
def test_quotes_leave_the_next_cell_in_its_column(aot, cell, stored):
    gemm_project(aot, f"note,{HEADER}{cell},1,1,1,a")
    aot("build", "--targets", "gfx942", "--strict")
    row = lookup(aot, "gfx942", M=1, N=1, K=1)["row"]
    assert row == {"M": "1", "N": "1", "K": "1", "kernelName": "a", "note": stored}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])
def test_errors_keep_their_lines_after_cells_with_line_breaks(aot, line_end):
    lines = [
        "M,N,K,note,kernelName",
        '1,1,1,"a', "", 'b",k',
        "2,1,1,,",
        '3,1,1,"a', 'b"c,k',
        '4,1,1,"a', 'b","k',
        "5,1,1,,",
    ]  # fmt: skip
    gemm_project(aot, line_end.join(lines))
    assert set(messages(aot("build", "--targets", "gfx942", status=1), "error")[:-1]) == {
        "t0.csv:5: kernelName names no kernel",
        "t0.csv:7: 'c' follows a closing quote",
        "t0.csv:9: a quote is never closed",
        "t0.csv:10: kernelName names no kernel",
    }


REFUSED = {
    "t0.csv:2: the header has no column 'K'": "Title\nM,N,kernelName\n1,1,a\n",
    "t0.csv:1: the header has two columns named 'm'": "M,N,K,m,kernelName\n",
    "t0.csv:1: the number '1' cannot name a column": "M,N,K,kernelName,us1,1,1,a,4.5\n2,1,1,b,5\n",
    "t0.csv:2: an unresolved merge conflict": HEADER
    + "<<<<<<< HEAD\n1,1,1,a\n=======\n>>>>>>> b\n",
    "t0.csv:1: an unresolved merge conflict": f"<<<<<<< HEAD\n{HEADER}1,1,1,a\n",
    "t0.csv:3: an unresolved merge conflict": HEADER + "1,1,1,a\n=======,,,\n2,1,1,a\n",
    "t0.csv:1: this row is above the header": "1,1,1,a\n" + HEADER,
    "t0.csv:2: column 4 has no name, but holds '5'": "M,N,K,,kernelName\n1,1,1,5,a\n",
    "t0.csv:2: M is '1.024', which may have": "M;N;K;kernelName\n1.024;1;1;a\n",
    "t0.csv:2: K is '7 168', which may have": HEADER + "1,1,7 168,a\n",
    "t0.csv:2: K is '1,048,576', which may have": HEADER + '1,1,"1,048,576",a\n',
    "t0.csv:2: the line is longer than the limit": HEADER + "1,1,1," + "a" * 70_000,
    "t0.csv:2: a quote is never closed": HEADER + '1,1,1,"' + "a\n" * 40_000 + '"',
    "t0.csv:2: kernelName is longer than the limit": HEADER + "1,1,1," + "a" * 5000,
    "t0.csv:1: a table may have at most 512": "".join(f"c{n}," for n in range(600)) + HEADER,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused_at_its_line(aot, message):
    gemm_project(aot, REFUSED[message])
    assert messages(aot("build", "--targets", "gfx942", status=1), "error")[0].startswith(message)


NOT_TEXT = {
    "Latin-1": (b"# a\r\n# Gr\xf6\xdfe\r\n", ":2: this is not valid UTF-8"),
    "UTF-16 with no mark": ("# a\n".encode("utf-16-le"), ":1: a NUL byte"),
    "UTF-16 cut short": ("# a\n".encode("utf-16")[:-1], ": this is not valid UTF-16"),
    "half a surrogate pair": (b"\xff\xfe\x00\xd8a\x00", ": this is not valid UTF-16"),
    "UTF-32": ("# a\n".encode("utf-32"), ":1: a NUL byte"),
    "a workbook": (b"PK\3\4\x14\0", ":1: a NUL byte"),
    "zeros at the end": (b"# a\n# b\n\0\0\0", ":3: a NUL byte"),
}


@pytest.mark.parametrize("name", ["t0.csv", "aot.toml"])
@pytest.mark.parametrize("form", NOT_TEXT)
def test_another_encoding_is_refused_with_how_to_save_the_file(aot, name, form):
    data, cause = NOT_TEXT[form]
    gemm_project(aot, HEADER)
    aot.write(name, data)
    errors = messages(aot("build", "--targets", "gfx942", status=1), "error")
    assert errors[0] == f"{name}{cause}: save the file as plain text in UTF-8"


@pytest.mark.parametrize("cell", ["12e3", "1e+999", "see #12", "gro\u0308ßer"])
def test_what_is_no_number_is_stored_as_written(aot, cell):
    gemm_project(aot, f"tag,{HEADER}{cell},1,1,1,a\n")
    aot("build", "--targets", "gfx942", "--strict")
    assert lookup(aot, "gfx942", M=1, N=1, K=1)["row"]["tag"] == cell


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_not_a_regular_file_is_refused_and_not_waited_for(aot, make):
    gemm_project(aot, HEADER + "1,1,1,a\n")
    aot("build", "--targets", "gfx942")
    make(aot.folder / "shapes.csv")
    result = aot("coverage", "demo.kbundle", "--shapes", "shapes.csv", status=1)
    assert messages(result, "error")[0] == "shapes.csv: not a regular file"


def test_an_empty_file_is_a_warning(aot):
    gemm_project(aot, "", HEADER, HEADER + "1,1,1,a\n")
    result = aot("build", "--targets", "gfx942")
    assert messages(result, "warning") == ["t0.csv: the file is empty"]
    aot("build", "--targets", "gfx942", "--strict", status=1)


@pytest.mark.parametrize(
    ("delimiter", "us", "op", "stored", "is_ambiguous"),
    [
        ("\t", "7", "", "16,20", False),
        (";", "7.5", "", "16,20", False),
        (";", "", "", "16,20", True),
        (";", "7,5", "", "16.2", True),
        (";", "7,5", 'types = { tile = "text" }', "16,20", False),
    ],
)
def test_a_comma_is_a_decimal_mark_only_where_the_times_show_it(
    aot, delimiter, us, op, stored, is_ambiguous
):
    table = f"cu_num M N K kernelName tile us\n304 1 1 1 a 16,20 {us}\n"
    gemm_project(aot, table.replace(" ", delimiter), op=op)
    assert len(messages(aot("build", "--targets", "gfx942"), "warning")) == is_ambiguous
    assert lookup(aot, "gfx942", M=1, N=1, K=1)["row"]["tile"] == stored
    aot("build", "--targets", "gfx942", "--strict", status=is_ambiguous)


def test_a_number_that_may_be_a_list_is_warned_of_once_for_its_column(aot):
    rows = "".join(f"{m};1;1;a;{tile};7,5\n" for m, tile in enumerate(["0,5", "2,0", "8,4", "8,8"]))
    gemm_project(aot, "M;N;K;kernelName;tile;us\n" + rows)
    (warning,) = messages(aot("build", "--targets", "gfx942"), "warning")
    assert warning.startswith("t0.csv:4: tile is '8,4', which is read as a number")


def test_a_key_column_that_proves_to_be_text_keeps_its_cells_as_written(aot):
    cells = ["True", "1", "007", "7", "1.10", "1.1", "a", "b", "c"]
    table = "kind,kernelName\n" + "".join(f"{cell},k{cell}\n" for cell in cells)
    gemm_project(aot, table, key='["kind"]')
    assert aot.json("build", "--targets", "gfx942", "--strict")["rows"]["read"] == len(cells)
    for cell in cells:
        assert lookup(aot, "gfx942", kind=cell)["row"] == {"kind": cell, "kernelName": f"k{cell}"}


def test_a_failed_formula_starts_no_comment(aot):
    table = "gfx,cu_num,M,N,K,kernelName\n#N/A is a blank\n#N/A,304,1,1,1,a\n"
    gemm_project(aot, table)
    assert aot.json("build", "--targets", "gfx942")["rows"]["kept"] == 1
    gemm_project(aot, table + "#REF!,304,2,1,1,a\n")
    assert "t0.csv:4: error" in aot("build", "--targets", "gfx942", status=1).stderr


@pytest.mark.parametrize(
    ("cell", "stored"),
    [
        ("1e-05", "0.00001"),
        ("1.00E-05", "0.00001"),
        ("1.000000000000000056e-01", "0.1"),
        ("-0.0E+00", "0"),
        ("1E+30", "1e+30"),
        ("2 # retuned", "2"),
        ("0.50\t// was 1", "0.5"),
    ],
)
def test_a_setting_is_stored_in_one_spelling(aot, cell, stored):
    gemm_project(aot, f"M,N,K,kernelName,x\n1e3,1,1,a,{cell}\n")
    aot("build", "--targets", "gfx942", "--strict")
    assert lookup(aot, "gfx942", M=1000, N=1, K=1)["row"]["x"] == stored


NOTE = "M,N,K,kernelName,x\n"
AMBIGUOUS = {
    "t0.csv:2: K is '7.168', so this key column holds text": HEADER + "1,1,7.168,a\n1,1,5.12,a\n",
    "t0.csv:2: K is '7.17E+03', which may have been rounded": HEADER + "1,1,7.17E+03,a\n",
    "t0.csv:2: x is '1.23457E+11', which may have been rounded": NOTE + "1,1,1,a,1.23457E+11\n",
    "t0.csv:2: x is '0,5', which is kept as text": "M|N|K|kernelName|x\n1|1|1|a|0,5\n",
    "t0.csv:2: x is '\u22121', which is kept as text": NOTE + "1,1,1,a,\u22121\n",
    "t0.csv:2: x is '(1)', which is kept as text": NOTE + "1,1,1,a,(1)\n",
    "t0.csv:2: x is '1-', which is kept as text": NOTE + "1,1,1,a,1-\n",
    "t0.csv:2: K is '\uff15', which is kept as text": HEADER + "1,1,\uff15,a\n",
    "t0.csv:2: x is '#DIV/0!', which is a formula that failed": NOTE + "1,1,1,a,#DIV/0!\n",
    "t0.csv:2: kernelName is '#REF!', which is a formula": HEADER + "1,1,1,#REF!\n",
    "t0.csv:2: x is 'ck # retuned', which is stored whole": NOTE + "1,1,1,a,ck # retuned\n",
    "t0.csv:2: a quote on this line makes one cell": NOTE + '1,1,1,a,"x\n2,1,1,b,y"\n',
    "t0.csv:2: column 1 has no name, so its 'gfx950'": f",{HEADER}gfx950,1,1,1,a\n",
    "t0.csv:2: this looks like a row, but": f"M,N,kernelName,y\n1,1,a,b\n{NOTE}2,1,1,a,b\n",
    "t0.csv:3: the row has 4 of 5 cells": NOTE + "1,1,1,a,2\n2,1,1,a\n",
}


@pytest.mark.parametrize("message", AMBIGUOUS)
def test_what_may_be_misread_is_a_warning_and_fails_a_strict_build(aot, message):
    gemm_project(aot, AMBIGUOUS[message])
    (warning,) = messages(aot("build", "--targets", "gfx942"), "warning")
    assert warning.startswith(message)
    strict = aot("build", "--targets", "gfx942", "--strict", status=1)
    assert messages(strict, "error")[0] == warning


def test_the_type_text_settles_what_a_cell_means(aot):
    table = NOTE + "1,1,7.168,a,2 # two\n"
    gemm_project(aot, table, op='types = { K = "text", x = "text" }')
    aot("build", "--targets", "gfx942", "--strict")
    assert lookup(aot, "gfx942", M=1, N=1, K="7.168")["row"]["x"] == "2 # two"


@pytest.mark.parametrize("types", ["", 'types = { valid = "boolean", splitK = "integer" }'])
@pytest.mark.parametrize(
    "cells",
    [
        "gfx942,FALSE,0",
        "gfx942,0,0",
        "gfx942,1,-1.0",
        "gfx942,1,-1E+00",
        "gfx942,1,n/a",
        "GFX950,1,0",
    ],
)
def test_drop_compares_values_and_not_spellings(aot, types, cells):
    drop = 'drop = { valid = ["False"], splitK = [-1, "n/a"], gfx = ["gfx950"] }\n'
    table = f"gfx,valid,splitK,{HEADER}gfx942,True,0,1,1,1,good\n"
    gemm_project(aot, table, op=drop + types)
    clean = bundle_bytes(aot, "gfx942;gfx950")
    gemm_project(aot, table + f"{cells},2,1,1,broken\n", op=drop + types)
    assert bundle_bytes(aot, "gfx942;gfx950") == clean


MAP_SPY = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
void* mmap(void* at, size_t size, int access, int flags, int file, long offset) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0) dprintf(2, "mapped %s\n", path);
  return (void*)syscall(SYS_mmap, at, size, access, flags, file, offset);
}
"""


@pytest.mark.unsanitized
def test_inputs_are_read_and_not_mapped(aot):
    """A tuner that truncates a mapped table would kill the build with SIGBUS."""
    gemm_project(aot, HEADER + "1,1,1,a\n" + "#\n" * 100_000)
    aot.write("shapes.csv", HEADER + "1,1,1,a\n" + "#\n" * 100_000)
    source = aot.write("spy.c", MAP_SPY)
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", aot.folder / "spy.so"], check=True)
    spy = {"LD_PRELOAD": aot.folder / "spy.so"}
    aot("build", "--targets", "gfx942")
    log = aot("coverage", "demo.kbundle", "--shapes", "shapes.csv", env=spy).stderr
    log += aot("build", "--targets", "gfx942", "--dry-run", env=spy).stderr
    log += aot("tune", "aot.toml", "--op", "gemm_bf16", "-o", "x.csv", env=spy, status=1).stderr
    assert set(re.findall(r"mapped .*/(.*)", log)) == {"demo.kbundle"}
