"""A table gives the same bundle however it was saved, or else a message that says why not."""

import os
import re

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
    "a title": 'Tuned on 3 May, "final,,,,,,,,,\n\n' + CLEAN,
    "upper-case header": with_header(str.upper),
    "lower-case header": with_header(str.lower),
    "columns reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "trailing delimiters": each_line(lambda line: line + ",,"),
    "row numbers": "".join(f"{n or ''},{s}\n" for n, s in enumerate(CLEAN.splitlines())),
    "a repeated header": CLEAN + CLEAN.splitlines()[0],
    "integers as floats": each_cell(lambda cell: re.sub(r"^\d+$", r"\g<0>.0", cell)),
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


@pytest.mark.parametrize("cell", ["5E-01", "12e3", "gro\u0308ßer"])
def test_exponents_and_separate_accents_are_stored_as_written(aot, cell):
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


@pytest.mark.parametrize(
    ("delimiter", "us", "op", "stored"),
    [
        ("\t", "7", "", "16,20"),
        (";", "", "", "16,20"),
        (";", "7,5", "", "16.2"),
        (";", "7,5", 'types = { tile = "text" }', "16,20"),
    ],
)
def test_a_comma_is_a_decimal_mark_only_where_the_times_show_it(aot, delimiter, us, op, stored):
    table = f"cu_num M N K kernelName tile us\n304,0 1 1 1 a 16,20 {us}\n"
    gemm_project(aot, table.replace(" ", delimiter), op=op)
    warnings = messages(aot("build", "--targets", "gfx942", "--strict"), "warning")
    assert lookup(aot, "gfx942", M=1, N=1, K=1)["row"]["tile"] == stored
    assert len(warnings) == (stored == "16.2")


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
