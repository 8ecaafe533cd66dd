"""Target and data files, clean, as people save them, and damaged."""

import bz2
import gzip
import lzma

import numpy as np
import oracle
import pytest
from meanings import assert_means
from problems import dimacs, random_cubes, random_model
from pysat.formula import CNF, CNFPlus

import hardplus
from hardplus import InputError
from hardplus._formats import targets

CLEAN = "p cnf 4 3\n1 -2 0\n2 3 0\n-1 -3 0\n"
SPACES = [" ", "\t ", "\n", "\n c 2 0\n\n"]


def assert_reads_as(path, function):
    result = hardplus.compile(path)
    oracle.assert_proof_holds(result, result.model, function, eps=1e-3)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN + "%\n0\n\n",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("c café \x85 1 0\n" + CLEAN).encode("latin-1"),
        "c one \u2028 1 0\n\n  p  cnf\t4 3 \n1\n-2 0 2 +3 0 -1\nc between\n-3\n0\n",
        "p cnf 4 4\n1 -2 1 0\n2 3 0\n4 -4 0\n-1 -3 0\n",
        *(module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)),
    ],
    ids=range(13),
)
def test_one_formula_however_it_is_saved(write, content):
    path = write(content, "förmula.cnf")
    assert hardplus.load_target(path).visible == 4
    assert_reads_as(path, oracle.formula([[1, -2], [2, 3], [-1, -3]]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["a+b ", "café+b", "é", "größe + Œuvre\n", "a + b" + " " * 5000 + "+ é"], ids=range(5))
def test_names_survive_any_encoding_however_short_the_file(write, text, encoding):
    assert hardplus.load_target(write(text.encode(encoding), "f.expr")).names == tuple(text.replace("+", " ").split())


def test_clauses_read_all_at_once_are_those_read_line_by_line(write):
    rng = np.random.default_rng(0)
    for _ in range(50):
        # Empty clauses, repeated literals and tautologies are all likely.
        clauses = [rng.choice([-3, -2, -1, 1, 2, 3], rng.integers(5)).tolist() for _ in range(rng.integers(1, 8))]
        words = (f"{word}{rng.choice(SPACES)}" for clause in clauses for word in [*clause, 0])
        text = f"c 1 0\np cnf 3 {len(clauses)}\n{''.join(words)}"
        falsified = [{-literal for literal in clause} for clause in clauses]
        expected = [tuple(sorted(cube, key=abs)) for cube in falsified if not any(-each in cube for each in cube)]
        for ending in "", "\n%\n":
            assert list(hardplus.load_target(write(text + ending))._graph.terms[0].cubes) == expected


def test_dimacs_agrees_with_another_reader(write):
    text = dimacs(7, random_cubes(np.random.default_rng(0), 7, 15, 3))
    assert_reads_as(write(text), oracle.formula(CNF(from_string=text).clauses))


@pytest.mark.parametrize("count", [4, 1])
def test_xor_lines_whether_or_not_the_header_counts_them(write, count):
    text = f"p cnf 6 {count}\nx1 -2 3 4 5 6 0\nx 1 2 2 3 0\nx4 -4 0\n5 6 0\n"
    assert_reads_as(write(text), oracle.formula([[5, 6]], [[1, -2, 3, 4, 5, 6], [1, 2, 2, 3], [4, -4]]))


def test_bounded_sums(write):
    formula = CNFPlus()
    formula.append([1, 4])
    formula.append([[1, 2, 3], 1], is_atmost=True)
    formula.append([[2, -4], 4, [2, 3]], is_atmost=True)
    allowed = oracle.allowed_if(lambda x: (x[0] or x[3]) and sum(x[:3]) <= 1 and 2 * x[1] + 3 * (1 - x[3]) <= 4)
    assert_means(hardplus.load_target(write(formula.to_dimacs())), 4, allowed)
    at_least = hardplus.load_target(write("p cnf+ 3 1\n1 -2 3 >= 2\n"))
    assert_means(at_least, 3, oracle.allowed_if(lambda x: x[0] + x[2] > x[1]))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("c only\n1 2 0\n", 2, "expected the header"),
        (".i 2\n.o 1\n", 1, "expected the header"),
        ("p wcnf 2 1 9\n9 1 0\n", 1, "expected the header"),
        ("p cnf 99999999999 0\n", 1, "limit"),
        ("p cnf 2 2\n1 2 0\n", 1, "ends after 1"),
        ("p cnf 2 1\n1 2 0\n-1 0\n", 3, "one more"),
        ("p cnf 2 1\n1 2 0\n0\n", 3, "stray 0"),
        ("p cnf 2 1\n1 2\n", 2, "does not end with 0"),
        ("p cnf 2 1\n\n1 -3 0\n", 3, "variable 3"),
        ("p cnf 20 1\n1_0 0\n", 2, "'1_0'"),
        ("p cnf 2 1\n1-2 0\n", 2, "'1-2'"),
        ("p cnf 2 1\n1 -0\n", 2, "'-0'"),
        ("p cnf 2 1\n18446744073709551617 0\n", 2, "expected a literal"),
        ("p cnf 2 1\n1.0 0\n", 2, "'1.0'"),
        ("p cnf 2 2\n1\nx2 0\n", 3, "XOR"),
        ("p cnf 2 2\nx1 0\nx2 0\n1 0\n", 1, "ends after 3"),
        ("p cnf+ 2 1\n1 2 <=\n", 2, "and a bound"),
        ("p cnf+ 2 2\n1 0 2 <= 1\n", 2, "a line to itself"),
        ("p cnf+ 2 1\n1 3 <= 1\n", 2, "variable 3"),
        ("p cnf 2 1\n1 0\n%\n2 0\n", 4, "follows the %"),
    ],
)
def test_a_bad_formula_names_file_line_and_cause(write, text, line, cause):
    path = write(text, "input.cnf")
    with pytest.raises(InputError, match=cause) as refusal:
        hardplus.load_target(path)
    assert str(refusal.value).startswith(f"{path}, line {line}: ")


def test_a_formula_cut_anywhere_is_refused(write):
    for length in range(len(CLEAN.rstrip())):
        with pytest.raises(InputError):
            hardplus.load_target(write(CLEAN[:length]))


def test_unpacking_is_limited(write, monkeypatch):
    monkeypatch.setattr(targets, "MAX_TARGET_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to more"):
        hardplus.load_target(write(gzip.compress(CLEAN.encode() + b" " * 100)))


@pytest.mark.parametrize("layout", [np.ravel, np.asfortranarray, lambda table: table.astype(">f4")])
def test_npy_tables(tmp_path, layout):
    values = np.array([0, 1, -np.inf, 3, 0.5, -2, 0, 4])
    np.save(tmp_path / "table.npy", layout(values.reshape(2, 2, 2)))
    assert_reads_as(tmp_path / "table.npy", oracle.table(values))


@pytest.mark.parametrize(
    "name",
    [
        *("parity:", "parity:-1", "parity:2.5", "parity:3:4", "parity:99999999999", "exactly:3", "exactly:5:3"),
        *("symmetric:", "symmetric:1,,2", "symmetric:nan", "symmetric:inf", "symmetric:1e999", "multiplier:31"),
        *("party:3", "missing.cnf"),
    ],
)
def test_a_bad_name_is_refused(name):
    with pytest.raises(InputError) as refusal:
        hardplus.load_target(name)
    assert refusal.value.file == name


MODEL = random_model(np.random.default_rng(0), 3, 2)
ROWS = [[1, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "1,0,0\n1,1,0\n",
        "1 0  0\r\n\r\n1 1 0",
        "100\n110\n",
        "1\t-1\t-1\n+1\t1\t-1\n",
        "TRUE;false;False\ntrue;true;false\n;;\n",
        "1,0;0,0;0,0\n1,0;1,0;0,0\n",
        "1.000e+00 0.0 0\n1 1 0\n",
        '\ufeffSurvey 2026\n\n"a","b","c"\n"1","0","0"\n1,1,0\n',
        "# a comment\n0,1,2\n1,0,0\n1,1,0\n",
        ",x1,x2,x3,note\n0,1,0,0,first\n1,1,1,0,\n",
        "# the count of rows is two\n# x2 x1 x3\n0 1 0\n1 1 0\n",
        "x1,x2,x3,n\n1,0,0,1\n1,1,0,0\n",
        "1 00\n1 10\n",
        "x3,X1,x2\n0,1,0\n0,1,1\n",
    ],
)
def test_the_same_data_however_it_is_saved(write, text):
    read, clean = hardplus.score(MODEL, write(text)), hardplus.score(MODEL, ROWS)
    assert (read.rows, read.mean_log_likelihood) == (clean.rows, clean.mean_log_likelihood)


@pytest.mark.parametrize("rows", [np.array(ROWS, bool), np.array(ROWS, np.float32), 2 * np.array(ROWS) - 1])
def test_npy_data(tmp_path, rows):
    np.save(tmp_path / "rows.npy", rows)
    assert hardplus.score(MODEL, tmp_path / "rows.npy") == hardplus.score(MODEL, ROWS)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("1,0,0\n1,1\n", 2, "found 2"),
        ("1,0,0\n1,0.5,0\n", 2, "column 2 holds '0.5'"),
        ("o,0,1\n1,1,0\n", 1, "column 1 holds 'o'"),
        ("1o0\n110\n", 1, "1o0"),
        ("1,0,0\n1,-1,1\n", 2, "both 0 and -1"),
        ("a,b,count\n1,0,1\n", 1, "'count' gives values"),
        ("x1,x2,x3,Freq\n1,0,1,1\n", 1, "'Freq' gives values"),
        ("x1,x2,x3,proportion\n1,0,1,0.5\n", 1, "'proportion' gives values"),
        ("x1,x2,x3,n\n1,0,1,1\n1,0,0,7\n", 1, "'n' gives values"),
        ("a,b,c\n", None, "no rows"),
    ],
)
def test_bad_data_names_its_line_and_cause(write, text, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        hardplus.score(MODEL, write(text))
    assert refusal.value.line == line


@pytest.mark.parametrize(
    "text", ["1,0,0\n1,,0\n", "nan,nan,nan\n1,1,0\n", "a,b,c\n#N/A,0,0\n1,1,0\n", "NA,NA,NA\n1,1,0\n"]
)
def test_a_row_with_missing_cells_is_no_title_or_header(write, text):
    assert hardplus.score(MODEL, write(text)).rows == 2


def test_an_array_is_read_as_its_file_is():
    assert_means(hardplus.load_target(np.array([0, 1.5, -np.inf, 2])), 2, oracle.table([0, 1.5, -np.inf, 2]))
    assert_means(hardplus.load_target(np.array([[0, 1, 1]])), 3, {(0, 1, 1): 0}.get)


def test_help_lists_every_format_and_name(cli):
    text = cli("compile", "--help").out
    assert [word for word in [*targets.FORMATS, *targets.NAMES] if f" {word}" not in text] == []
    assert [name for name in targets.FORMATS if f'"{name}"' not in hardplus.load_target.__doc__] == []
