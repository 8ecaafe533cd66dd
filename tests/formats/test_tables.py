"""Tables and samples as targets, as people, pandas, R and spreadsheets save them."""

from fractions import Fraction

import numpy as np
import pytest
from meanings import assert_means, ln

import hardplus
from hardplus import InputError, load_target

COUNTS = {(0, 0, 1): 1200, (1, 1, 0): 3, (0, 1, 0): 5}
SAMPLE = {(0, 0, 1): Fraction(2, 3), (1, 1, 0): Fraction(1, 3)}


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,count\n0,0,1,1200\n1,1,0,3\n0,1,0,5\n1,1,1,0\n",
        "a,b,c,count\n0,0,1,1000\n1,1,0,3\na,b,c,count\n0,1,0,5\n0,0,1,200\n",
        '"a","b","c","Count"\n"0","0","1","1,200"\n1,1,0,3\n0,1,0,5\n',
        "sep=;\nExport, 2026-01-02;;;\n;;;\na;b;c;WEIGHT;\n0;0;1;1.200,00;\n1;1;0;3;\n0;1;0;5,0;\n;;;;\n",
        "a;b;c;count\nFALSCH;FALSCH;WAHR;1\N{NO-BREAK SPACE}200\nWAHR;WAHR;FALSCH;3\nFALSCH;WAHR;FALSCH;5\n",
        "count, a, b, c\n1.2E+03, no, no, yes\n3, yes, yes, no\n5, no, yes, no\n",
        ",a,b,c,count\n0,0,0,1,1200\n1,1,1,0,3\n2,0,1,0,5\n",
        "\ta\tb\tc\tcount\n0\t0\t0\t1\t1200\n1\t1\t1\t0\t3\n2\t0\t1\t0\t5\n",
        '"a" "b" "c" "count"\n"1" 0 0 1 1200\n"2" 1 1 0 3\n"3" 0 1 0 5\n',
        "id,a,b,c,count\nann,0,0,1,1200\nbob,1,1,0,3\ncy,0,1,0,5\n",
        ",a,b,c,count\n,0,0,1,1200\n,1,1,0,3\n,0,1,0,5\n",
        "| a | b | c | count |\n|---|---|---|--:|\n| 0 | 0 | 1 | 1200 |\n| 1 | 1 | 0 | 3 |\n| 0 | 1 | 0 | 5 |\n",
        "# made by hand\n# a b c count\n0 0 1 1200 # most\n#1 1 1 9\n1 1 0\t3\n0 1 0 5\n",
        "```csv\na,b,c,count,Remarks\n-,-,-,n,-\n0,0,1,1200\n1,1,0,3,rare\n0,1,0,5,\n```\n",
        "1. Results\na,b,c,Count (n)\n0,0,1,1200\n1,1,0,3\n0,1,0,5\n",
        "Table 1 of two\na b c count\n0 0 1 1200\n1 1 0 3\n0 1 0 5\n",
        "a,b,c,Counts\n0,0,1,1200\n1,1,0,3\n0,1,0,5\n",
        "a,b,c,num_occurrences\n0,0,1,1200\n1,1,0,3\n0,1,0,5\n",
        '"","a","b","c","Freq"\n"1","0","0","1",1200\n"2","1","1","0",3\n"3","0","1","0",5\n',
        "a,b,c,proportion\n0,0,1,1200\n1,1,0,3\n0,1,0,5\n",
        ",a,b,c,count\n0,0,0,1,1200\n1,1,1,0,3\n0,0,1,0,5\n",
        "a b c count\n001 1200\n110 3\n010 5\n",
    ],
)
def test_one_table_however_it_is_saved(write, text):
    target = load_target(write(text, "input.csv"))
    assert target.names == ("a", "b", "c")
    assert_means(target, 3, lambda state: ln(COUNTS.get(state, 0)))


@pytest.mark.parametrize(
    "text",
    [
        "0,0,1\n1,1,0\n0,0,1\n",
        "My survey data\n001\n110\n001\n",
        "My survey data\n0,0,1\n1,1,0\n0,0,1\n",
        "2026-01-01\n-1 -1 1\n1 1 -1\n-1 -1 1\n",
        'state\n\'001\n="110"\n001\n',
        "[[0 0 1]\n [1 1 0]\n [0 0 1]]\n",
        "state,probability\n001,2/3\n110,1/3\n",
        ",weight\n001,2/3\n110,1/3\n",
        "0.000000000000000000e+00 0.0 1.000000000000000000e+00\n1 1 0\n0 0 1\n",
    ],
)
def test_one_sample_however_it_is_saved(write, text):
    target = load_target(write(text))
    assert target.names == ("x1", "x2", "x3")
    assert_means(target, 3, lambda state: ln(SAMPLE.get(state, 0)))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a;Probability\n0;12,5 %\n1;1e-400\n", [ln(Fraction(1, 8)), ln(Fraction(1, 10**400))]),
        ("a,Log weight\n0,-inf\n1,-0.1\n1,-.10\n", [None, Fraction(-1, 10)]),
        ("a;energy\n0;1,250\n1;-0,500\n", [Fraction(-5, 4), Fraction(1, 2)]),
        ("a,energy\n0,INF\n1,1.250\n", [None, Fraction(-5, 4)]),
        ("a\n1\n", [None, 0]),
    ],
)
def test_columns_of_values(write, text, values):
    assert_means(load_target(write(text)), 1, lambda state: values[state[0]])


@pytest.mark.parametrize("text", ["a,b,count\n0,1,2\n", "# a b count\n0,1,2\n", "0,1,count\n0,1,2\n"])
def test_a_first_row_that_counts_up_is_no_header(write, text):
    assert_means(load_target(write(text)), 2, {(0, 1): ln(2)}.get)


@pytest.mark.parametrize(
    "text",
    [
        "state,count\n010 0110,6\n001 0001,4\n",
        "Bell test, 2026\nstate\tcount\n010 0110\t6\n001 0001\t4\n",
        'state,count\n"010 0110",6\n"001 0001",4\n',
        "# state,count\n010 0110,6\n001 0001,4\n",
        "shots;state\n6;010 0110\n4;001 0001\n",
        ",state,count\n0,010 0110,6\n1,001 0001,4\n",
        "state,count\n0 1 0 0 1 1 0,6\n0 0 1 0 0 0 1,4\n",
        "state count\n0 10 0110 6\n0 01 0001 4\n",
    ],
)
def test_several_registers_are_one_state(write, text):
    target = load_target(write(text))
    assert_means(target, 7, {(0, 1, 0, 0, 1, 1, 0): ln(6), (0, 0, 1, 0, 0, 0, 1): ln(4)}.get)
    assert target.warnings == ()


@pytest.mark.parametrize(
    ("text", "states", "phrase"),
    [
        ("01 1\n10 1\n", [(0, 1, 1), (1, 0, 1)], "read as one state"),
        ("0,1\n1,1\n", [(0, 1), (1, 1)], "line 1 was read as a row"),
    ],
)
def test_a_table_with_two_readings_draws_a_warning(write, text, states, phrase):
    target = load_target(write(text))
    assert_means(target, len(states[0]), dict.fromkeys(states, ln(Fraction(1, 2))).get)
    assert phrase in target.warnings[0]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,1\nFalse,False\nTrue,True\n", ("0", "1")),
        ("0, 1\nFalse, False\nTrue, True\n", ("0", "1")),
        ("0;1\n0,0;0,0\n1,0;1,0\n", ("0", "1")),
        ("0,1\n1,1\n-1,-1\n", ("0", "1")),
        ("0\n0.0\n1.0\n", ("0",)),
        ("0\n00\n11\n", ("x1", "x2")),
        (",0\n0,0\n1,1\n", ("0",)),
        (",0,1\n0,0,0\n1,1,1\n", ("0", "1")),
        ("\t0\t1\n0\t0\t0\n1\t1\t1\n", ("0", "1")),
        ("\train\n0\t0\n1\t1\n", ("rain",)),
        ("\tis wet\n0\t0\n1\t1\n", ("is wet",)),
        ("   a\n0  1\n1 -1", ("a",)),
        ("   0  1\n0  0  0\n1  1  1", ("0", "1")),
        ("   rain  wet\n0     0    0\n1     1    1", ("rain", "wet")),
        ("Survey\n     is raining    wet\n10        False  False\n200        True   True", ("is raining", "wet")),
        (" is raining  wet\n          0    0\n          1    1", ("is raining", "wet")),
        ("    rain\nid      \n7      0\n8      1", ("rain",)),
        ("      wet\nrain     \n0       0\n1       1", ("rain", "wet")),
        ('"rain" "wet"\n"1" FALSE FALSE\n"2" TRUE TRUE\n', ("rain", "wet")),
        ("rain wet\n1 0 0\n2 1 1\n", ("rain", "wet")),
    ],
)
def test_a_data_frame_of_two_rows_as_pandas_and_r_write_it(write, text, names):
    target = load_target(write(text))
    assert (target.names, target.warnings) == (names, ())
    assert_means(target, len(names), lambda state: ln(Fraction(1, 2)) if len(set(state)) == 1 else None)


@pytest.mark.parametrize("kind", [bool, np.uint8, np.float32, "spins"])
def test_an_array_of_bits_is_a_sample_unless_it_is_shaped_like_a_table(tmp_path, kind):
    rows = np.array([[0, 0, 1], [1, 1, 0], [0, 0, 1]])
    np.save(tmp_path / "rows.npy", 2 * rows - 1 if kind == "spins" else np.asfortranarray(rows.astype(kind)))
    assert_means(load_target(tmp_path / "rows.npy"), 3, lambda state: ln(SAMPLE.get(state, 0)))
    np.save(tmp_path / "table.npy", np.eye(2))
    assert_means(load_target(tmp_path / "table.npy"), 2, lambda state: int(state[0] == state[1]))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("0,1,0\n0,2,1\n", 2, "column 2 holds '2'"),
        ("3,4,5\n0,1,1\n", 1, "'3'"),
        ("a,b\n0,1\n1,0\nl,1\n", 4, "'l'"),
        ("o,0\n1,1\n", 1, "'o,0'"),
        ("x,y,1\n1,1,0\n", 1, "header or a row"),
        ("o,o,o\n1,1,0\n", 1, "header or a row"),
        ("a,b\nT,F\n1,0\n", 2, "'T,F'"),
        ("a,b\nlost,\n1,0\n", 2, "'lost'"),
        ("0,1\n0,1,1\n1,1,0\n", 2, "found 3"),
        ("1\n0,1,1\n", 2, "found 3"),
        ("o10\n110\n", 1, "'o10'"),
        ("0110\n110\n", 2, "leading zeros"),
        ("state,count\n1,5\n10,7\n", 3, "leading zeros"),
        ("a,b,prob\n0,1,0.5\n", 2, "headed probability"),
        ("a,b,count\n0,1,1,0\n1,0,1,1\n0,0,1,1\n", 1, "header has 3 columns"),
        ("a,b,probability\n0,1,0,25\n1,0,0,75\n", 1, "header has 3 columns"),
        ("a,b,weight\n0,1,2\n1,0,0,75\n", 3, "decimal comma"),
        ("weight,a\n2,5,1\n3,5,0\n", 1, "header has 2 columns"),
        ("a,b,c\n0,1\n1,1\n", 2, "found 2"),
        ("a,count,energy\n0,1,2\n", 1, "only one column"),
        ("a,count\n0,-1\n", 2, "negative"),
        ("a,count\n0,\n", 2, "found 1"),
        ("a,energy\n0,nan\n", 2, "'nan'"),
        ("a,energy\n0,-inf\n", 2, "finite"),
        ("a,energy\n0,1\n0,2\n", 3, "line 2 gives the same state another energy"),
        ("a,probability\n0,0.5\n0,0.5\n", 3, "same state"),
        ("a;weight\n0;1,234\n1;7\n", 2, "grouped thousands"),
        ("a;count\n0;1.234\n1;7\n", 2, "grouped thousands"),
        ("a;weight\n0;0,5\n1;0.5\n", 3, "other numbers here"),
        ("a,count\n0,1\nTotal,1\n", 3, "'Total'"),
        ("energy\n1\n", 1, "no column of bits"),
    ],
)
def test_a_bad_table_names_its_line_and_cause(write, text, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load_target(write(text, "input.csv"))
    assert refusal.value.line == line


def test_a_header_that_half_matches_a_model_is_not_read_by_position(write):
    model = hardplus.RBM(np.zeros((3, 0)), [1, 2, 3], [], names=["rain", "wet", "sun"])
    with pytest.raises(InputError, match="no single column 'sun'"):
        hardplus.score(model, write("wet,rain,snu\n1,0,0\n"))


def test_a_workbook_gets_advice(write):
    with pytest.raises(InputError, match="save the sheet as CSV"):
        load_target(write(b"PK\3\4\0\0\0\0", "data.xlsx"))


def test_score_repeats_how_a_sheet_may_have_been_misread(cli, write):
    hardplus.save(hardplus.RBM(np.ones((2, 1)), [0, 0], [0]), "m")
    doubtful, clear = write("0,1\n1,1\n", "doubtful.csv"), write("1,1\n0,1\n", "clear.csv")
    assert "pandas' header" in cli("score", "m", doubtful).err
    assert cli("score", "m", doubtful, "--json").json["warnings"] == list(hardplus.score("m", doubtful).warnings)
    assert hardplus.score("m", clear).warnings == ()
