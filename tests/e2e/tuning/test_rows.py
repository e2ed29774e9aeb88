"""Which row serves which target, and what is said of rows that are wrong."""

import pytest
from support.projects import bundle_bytes, gemm_project, kernel_for, lookup, messages

HEADER = "gfx,cu_num,M,N,K,us,kernelName\n"
ONE = {"M": 1, "N": 1, "K": 1}
TWO = {"M": 2, "N": 1, "K": 1}


def test_each_target_has_its_own_table(aot):
    gemm_project(
        aot,
        HEADER + "gfx942,304,1,1,1,,A\ngfx950,256,1,1,1,,B\ngfx950,128,1,1,1,,C\n"
        "gfx942,304,2,1,1,,D\ngfx942,80,2,1,1,,E\n",
    )
    report = aot.json("build", "--targets", "gfx942;gfx950;gfx950:128")
    assert report["rows"] == {"read": 5, "kept": 4, "skipped": 1}
    chosen = [kernel_for(aot, t, **ONE) for t in ("gfx942:304", "gfx950:256", "gfx950:128")]
    assert chosen == ["A", "B", "C"]
    assert kernel_for(aot, "gfx942:sramecc+:xnack-", **TWO) == "D"
    assert lookup(aot, "gfx950", status=3, **TWO)["match"] == "none"


def test_the_more_specific_row_wins_however_slow(aot):
    gemm_project(aot, HEADER + ",,1,1,1,1,any\ngfx950,,1,1,1,2,arch\ngfx950,128,1,1,1,3,exact\n")
    result = aot("build", "--targets", "gfx950:128;gfx950:256;gfx942")
    assert not [text for text in messages(result, "warning") if "duplicate" in text]
    expected = {"gfx950:128": "exact", "gfx950:256": "arch", "gfx950:64": "arch", "gfx942": "any"}
    assert {target: kernel_for(aot, target, **ONE) for target in expected} == expected


@pytest.mark.parametrize(
    "no_count",
    [
        "gfx,m,n,k,kernelName\ngfx950,1,1,1,arch\n",
        HEADER + "gfx950,0,1,1,1,,arch\n",
        HEADER + "gfx950,nan,1,1,1,,arch\n",
    ],
)
def test_a_file_with_no_counts_serves_the_other_parts(aot, no_count):
    gemm_project(aot, no_count, HEADER + "gfx950,128,1,1,1,,exact\n")
    assert aot.json("build", "--targets", "all")["targets"] == ["gfx950:128", "gfx950:256"]
    assert kernel_for(aot, "gfx950:128", **ONE) == "exact"
    assert kernel_for(aot, "gfx950:256", **ONE) == "arch"


def test_a_row_with_no_arch_is_not_taken_for_another_arch_with_its_count(aot):
    legacy = "cu_num,M,N,K,kernelName\n256,1,1,1,old950\n304,1,1,1,old942\n80,1,1,1,old80\n"
    gemm_project(aot, legacy, HEADER + "gfx1250,256,1,1,1,,new\n")
    aot("build", "--targets", "all", "--strict")
    expected = {"gfx950": "old950", "gfx942": "old942", "gfx942:80": "old80", "gfx1250": "new"}
    assert {target: kernel_for(aot, target, **ONE) for target in expected} == expected


@pytest.mark.parametrize("count", [128, 228])
def test_an_unknown_count_needs_its_arch_named(aot, count):
    table = f"cu_num,M,N,K,kernelName\n{count},1,1,1,a\n"
    gemm_project(aot, table)
    error = messages(aot("build", "--targets", "gfx942", status=1), "error")[0]
    assert error.startswith("t0.csv:2:") and "default_gfx" in error
    gemm_project(aot, table, op='default_gfx = "gfx942"')
    aot("build", "--targets", f"gfx942:{count}", "--strict")
    assert kernel_for(aot, f"gfx942:{count}", **ONE) == "a"


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        ("10", "8", 1),
        ("8", "10", 0),
        ("8", "8.0", 0),
        ("0", "900", 1),
        ("inf", "900", 1),
        ("", "900", 1),
        ("-1", "900", 1),
        ("nan", "900", 1),
        ("0", "inf", 0),
        ("1e1", "9.5", 1),
    ],
)
def test_of_duplicates_the_lowest_measured_time_wins(aot, first, second, winner):
    tables = [HEADER + f"gfx942,304,1,1,1,{us},k{i}\n" for i, us in enumerate((first, second))]
    gemm_project(aot, *tables)
    for path in aot.folder.glob("*.csv"):
        path.chmod(0o444)
    (warning,) = messages(aot("build", "--targets", "gfx942"), "warning")
    assert warning.startswith(f"t{1 - winner}.csv:2: duplicate") and f"t{winner}.csv:2" in warning
    assert kernel_for(aot, "gfx942", **ONE) == f"k{winner}"
    assert (
        messages(aot("build", "--targets", "gfx942", "--strict", status=1), "error")[0] == warning
    )
    assert [(aot.folder / f"t{i}.csv").read_text() for i in (0, 1)] == tables


def test_a_target_with_no_rows_is_never_a_silent_success(aot):
    gemm_project(aot, HEADER + "gfx950,256,1,1,1,,a\ngfx942,,1,1,1,,b\n")
    (warning,) = messages(aot("build", "--targets", "gfx950:128"), "warning")
    assert "gfx950:128 has no tuned rows" in warning and "gfx950:256" in warning
    aot("build", "--targets", "gfx1151:40", "--strict", "-o", "strict.kbundle", status=1)
    assert not (aot.folder / "strict.kbundle").exists()


def test_an_overlay_wins_without_a_word(aot):
    gemm_project(aot, HEADER + "gfx942,304,1,1,1,1,stock\ngfx942,304,2,1,1,1,stock\n")
    aot.write("mine/my_gemm.csv", HEADER + "gfx942,,1,1,1,99,mine\n")
    by_folder = bundle_bytes(aot, "gfx942", "--strict", "--overlay", "mine")
    assert [kernel_for(aot, "gfx942", **key) for key in (ONE, TWO)] == ["mine", "stock"]
    (aot.folder / "mine/my_gemm.csv").rename(aot.folder / "mine/x.csv")
    assert "OP=FILE" in aot("build", "--targets", "gfx942", "--overlay", "mine", status=2).stderr
    assert bundle_bytes(aot, "gfx942", "--overlay", "gemm=mine/x.csv") == by_folder


def test_rows_can_be_dropped_and_absent_columns_filled(aot):
    gemm_project(
        aot,
        "M,N,K,kernelName,tag,notes\n1,1,1,a,bad,x\n1,1,1,b,,y\n",
        op='drop = { tag = ["bad"] }\ndefaults = { splitK = 0 }\nignore_columns = ["notes"]',
    )
    assert aot.json("build", "--targets", "gfx942", "--strict")["rows"]["skipped"] == 1
    row = lookup(aot, "gfx942", **ONE)["row"]
    assert row == {"M": "1", "N": "1", "K": "1", "kernelName": "b", "splitK": "0", "tag": ""}


BAD_ROWS = [
    ("gfx942,304,1,1,x1,1,a", "K is 'x1', which is not a 64-bit integer"),
    ("gfx942,304,1.5,1,1,1,a", "M is '1.5'"),
    ("gfx942,304,99999999999999999999,1,1,1,a", "M is '99999999999999999999'"),
    ("gfx942,304,,1,1,1,a", "the key column M is empty"),
    ("gfx942,304,1,1,1,1,", "kernelName names no kernel"),
    ("gfx942,304,1,1,1,fast,a", "us is 'fast'"),
    ("gfx942,-4,1,1,1,1,a", "cu_num is -4"),
    ("gfx942,many,1,1,1,1,a", "cu_num is 'many'"),
    ("gfx9422,304,1,1,1,1,a", "unknown arch 'gfx9422'"),
    ("gfx942,304,1,1,1,7,5,a", "the row has 8 cells, and the header has 7"),
    ('gfx942,304,"1,024",1,1,1,a', "may have separators between thousands"),
    ('gfx942,304,"1"2,1,1,1,a', "follows a closing quote"),
    ("gfx942,304,1,1,1,1,a\x1b[2J", "control character"),
    ("kernelName,M,N,K,gfx,cu_num,us", "a second header"),
    ('gfx942,304,1,1,1,1,"a', "a quote is never closed"),
]


def test_every_bad_row_is_reported_in_one_run(aot):
    good = "".join(f"gfx942,304,{n},2,2,1,a\n" for n in range(10))
    gemm_project(aot, HEADER + good + "".join(f"{row}\n" for row, _ in BAD_ROWS))
    old = aot.write("demo.kbundle", "the old bundle")
    errors = messages(aot("build", "--targets", "gfx942", status=1), "error")
    for line, (_, cause) in enumerate(BAD_ROWS, start=12):
        assert [text for text in errors if text.startswith(f"t0.csv:{line}:") and cause in text]
    assert errors[-1] == f"aiter-aot: stopped after {len(BAD_ROWS)} errors"
    assert old.read_text() == "the old bundle"


def test_messages_are_capped(aot):
    gemm_project(aot, HEADER + "gfx942,304,1,1,1,1,\n" * 1000)
    errors = messages(aot("build", "--targets", "gfx942", status=1), "error")
    assert len(errors) == 51 and "1000 errors" in errors[-1]


def test_a_short_row_is_warned_of_if_its_cells_may_have_shifted(aot):
    gemm_project(
        aot,
        "M,N,K,kernelName,splitK,us,tag\n1,1,1,a,2,7.5,\n2,1,1,a,2,7.5\n3,1,1,a,7.5,\n",
    )
    (warning,) = messages(aot("build", "--targets", "gfx942"), "warning")
    assert warning.startswith("t0.csv:4:") and "shifted: splitK reads '7.5'" in warning


def test_a_misspelt_target_column_is_warned_of(aot):
    gemm_project(aot, "arch,CU Num,M,N,K,kernelName\ngfx950,256,1,1,1,a\n")
    first, second = messages(aot("build", "--targets", "gfx942"), "warning")
    assert "'arch'" in first and "'CU Num'" in second


def test_an_overlays_row_for_another_count_comes_after_the_targets_own(aot):
    stock = HEADER + "gfx942,304,1,1,1,9,own\ngfx942,80,2,1,1,1,stock\n"
    gemm_project(aot, stock, op='retry_without = ["cu_num"]')
    aot.write("my_gemm.csv", HEADER + "gfx942,80,1,1,1,1,mine\ngfx942,80,2,1,1,9,mine\n")
    aot("build", "--targets", "gfx942:304;gfx942:80", "--overlay", "my_gemm.csv", "--strict")
    assert [kernel_for(aot, "gfx942:304", **key) for key in (ONE, TWO)] == ["own", "mine"]
    assert kernel_for(aot, "gfx942:80", **ONE) == "mine"


def test_a_row_for_every_count_is_kept_only_if_a_built_count_uses_it(aot):
    gemm_project(aot, HEADER + "gfx942,,1,1,1,,any\ngfx942,304,1,1,1,,exact\ngfx942,,2,1,1,,any\n")
    aot("build", "--targets", "gfx942:304")
    assert kernel_for(aot, "gfx942:228", **TWO) == "any"
    assert lookup(aot, "gfx942:228", status=3, **ONE)["match"] == "none"
    aot("build", "--targets", "gfx942:304;gfx942:80")
    assert kernel_for(aot, "gfx942:228", **ONE) == "any"


@pytest.mark.parametrize(
    ("arch", "count", "cell"),
    [
        ("gcnArchName", "CUs", "gfx950:sramecc+:xnack-"),
        ("gfx_arch", "CU", "GFX950"),
        ("isa", "compute_units", "gfx950"),
        ("device", "multiProcessorCount", "AMD Instinct MI355X"),
        ("gpu", "num_CUs", "MI355X"),
        ("cc", "num_sms", "sm_90"),
    ],
)
def test_target_columns_under_other_names_fail_a_strict_build(aot, arch, count, cell):
    table = f"M,N,K,kernelName,{arch},{count}\n2,1,1,a,,\n1,1,1,a,{cell},256\n"
    gemm_project(aot, table)
    first, second, _ = messages(aot("build", "--targets", "gfx942", "--strict", status=1), "error")
    assert f"'{arch}'" in first and "gfx_column" in first
    assert f"'{count}'" in second and "cu_num_column" in second
    gemm_project(aot, table, op=f'types = {{ {arch} = "text" }}\nignore_columns = ["{count}"]')
    aot("build", "--targets", "gfx942", "--strict")


def test_target_columns_may_have_any_name(aot):
    table = "M,N,K,kernelName,gcnArchName,CUs,tag\n1,1,1,a,gfx942:xnack-,304,gfx942_x\n"
    names = 'gfx_column = "gcnArchName"\ncu_num_column = "CUs"'
    gemm_project(aot, table + "2,1,1,b,gfx950:sramecc+:xnack-,256,x\n", op=names)
    aot("build", "--targets", "gfx942;gfx950", "--strict")
    assert [kernel_for(aot, "gfx942", **ONE), kernel_for(aot, "gfx950", **TWO)] == ["a", "b"]
    assert lookup(aot, "gfx942", status=3, **TWO)["match"] == "none"


def test_an_inherited_count_that_beats_default_gfx_is_warned_of(aot):
    table = "cu_num,M,N,K,kernelName\n80,1,1,1,a\n80,2,1,1,a\n72,1,1,1,b\n"
    op = 'default_gfx = "gfx1030"\n'
    gemm_project(aot, table, op=op)
    (warning,) = messages(aot("build", "--targets", "gfx942:80", "--strict"), "warning")
    assert warning.startswith("t0.csv:2: rows with 80 CUs and no arch are taken for gfx942")
    assert kernel_for(aot, "gfx942:80", **ONE) == "a"
    assert "t0.csv:2: error" in aot("build", "--targets", "gfx1030:80", "--strict", status=1).stderr
    for counts, target in {"{}": "gfx1030:80", '{ 80 = "gfx942" }': "gfx942:80"}.items():
        gemm_project(aot, table, op=f"{op}gfx_of_cu_num = {counts}")
        assert not messages(aot("build", "--targets", target), "warning")
        assert kernel_for(aot, target, **ONE) == "a"


def test_a_default_gfx_that_the_inherited_counts_know_only_adds_to_them(aot):
    table = "cu_num,M,N,K,kernelName\n228,1,1,1,a\n256,1,1,1,b\n"
    gemm_project(aot, table, op='default_gfx = "gfx942"')
    assert not messages(aot("build", "--targets", "gfx942:228;gfx950"), "warning")
    assert kernel_for(aot, "gfx950", **ONE) == "b"


GOOD = HEADER + "gfx942,304,1,1,1,1,a\ngfx942,304,3,1,1,1,a\n"


@pytest.mark.parametrize("cells", ["2,1,1,1,", "2,1,x,1,a", "2,,1,1,a", "2,1,1,fast,a", "2,1,1"])
@pytest.mark.parametrize("target", ["gfx950:256", "gfx942:80"])
def test_a_bad_row_stops_only_the_builds_that_it_serves(aot, cells, target):
    gemm_project(aot, GOOD)
    clean = bundle_bytes(aot, "gfx942")
    gemm_project(aot, GOOD + f"{target.replace(':', ',')},{cells}\n")
    result = aot("build", "--targets", "gfx942", "--strict")
    assert f"the row is for {target}, which is not being built" in result.stderr
    assert aot.read("demo.kbundle") == clean
    for targets in ("all", f"gfx942;{target}"):
        assert "t0.csv:4: error" in aot("build", "--targets", targets, status=1).stderr


def test_a_bad_row_that_may_be_borrowed_stops_the_build(aot):
    gemm_project(aot, GOOD + "gfx942,80,2,1,1,1,\n", op='retry_without = ["cu_num"]')
    assert "t0.csv:4: error" in aot("build", "--targets", "gfx942", status=1).stderr


def test_keep_going_leaves_out_bad_rows_and_tables(aot):
    good = HEADER + "".join(f"gfx942,304,{n},2,2,1,a\n" for n in range(10))
    gemm_project(aot, good)
    clean = bundle_bytes(aot, "gfx942")
    gemm_project(aot, good + "".join(f"{row}\n" for row, _ in BAD_ROWS), "M,N,kernelName\n1,1,a\n")
    warnings = messages(aot("build", "--targets", "gfx942", "--keep-going"), "warning")
    assert sum(text.endswith("; the row is left out") for text in warnings) == len(BAD_ROWS)
    assert [text[:8] for text in warnings if text.endswith("table is left out")] == ["t1.csv:1"]
    assert aot.read("demo.kbundle") == clean
    aot("build", "--targets", "gfx942", "--keep-going", "--strict", status=1)


@pytest.mark.parametrize("name", ["b_gemm.CSV", "deep/b_gemm.tsv"])
def test_an_overlay_folder_gives_its_tables_in_any_case(aot, name):
    gemm_project(aot, GOOD)
    aot.write(f"mine/{name}", HEADER + "gfx942,304,1,1,1,9,mine\n")
    aot.write("mine/tune_gemm.py", "")
    aot("build", "--targets", "gfx942", "--overlay", "mine", "--strict")
    assert kernel_for(aot, "gfx942", **ONE) == "mine"


@pytest.mark.parametrize("name", ["mine/b_gemm.xlsx", "mine/b_gemm.txt", "mine/B.CSV", "t1.CSV"])
def test_a_table_that_is_passed_over_is_named(aot, name):
    gemm_project(aot, GOOD)
    aot.write("mine/a_gemm.csv", HEADER)
    aot.write(name, GOOD)
    build = ("build", "--targets", "gfx942", "--overlay", "mine")
    (warning,) = messages(aot(*build), "warning")
    assert warning.startswith(f"{name}: this is left out")
    aot(*build, "--strict", status=1)
