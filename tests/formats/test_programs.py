"""LP and MPS files: what they mean, and that nothing in them is passed over."""

import math
from itertools import product

import dimod
import highspy
import numpy as np
import pytest
from meanings import log_weights_by_value

import hardplus
from hardplus import InputError, load_target

NO = -math.inf


def lp(rows="c: x + y <= 1", objective="Minimize\n x + 2 y", rest="Binary\n x y"):
    return f"{objective}\nSubject To\n {rows}\n{rest}\nEnd\n", "p.lp"


def mps(head="", rows="", columns="", rhs=" R c 1", rest="", end="ENDATA\n"):
    entries = f" M 'MARKER' 'INTORG'\n x obj 1 c 1\n y obj 2 c 1\n{columns}"
    return f"NAME p\n{head}ROWS\n N obj\n L c\n{rows}COLUMNS\n{entries}RHS\n{rhs}\n{rest}{end}", "p.mps"


@pytest.mark.parametrize("seed", range(12))
def test_what_dimod_writes_means_what_dimod_computes(write, seed):
    rng, cqm = np.random.default_rng(seed), dimod.CQM()
    x = [dimod.Binary("b#1"), dimod.Integer("i.2", lower_bound=-1, upper_bound=2), dimod.Integer("k", upper_bound=2)]

    def polynomial():
        pairs = [(0, 1), (1, 1), (1, 2)]
        quadratic = sum(rng.integers(-4, 5) / 4 * x[i] * x[j] for i, j in pairs if rng.random() < 0.5)
        return quadratic + sum(rng.integers(1, 9) / 2 * each for each in x) + int(rng.integers(-3, 3))

    cqm.set_objective(polynomial())
    cqm.add_constraint(polynomial() <= 7.5, label="most")
    cqm.add_constraint(polynomial() >= 0.25, label="least")
    target = load_target(write(dimod.lp.dumps(cqm), "p.lp"), beta=2)
    for values, found in log_weights_by_value(target).items():
        sample = dict(zip((each.name for each in target.variables), values, strict=True))
        assert found == (-2 * cqm.objective.energy(sample) if cqm.check_feasible(sample) else NO)


@pytest.mark.parametrize(("seed", "name"), list(product(range(6), ["p.lp", "p.mps"])))
def test_what_highs_writes_keeps_its_rows_ranges_and_sense(tmp_path, seed, name):
    rng, highs = np.random.default_rng(seed), highspy.Highs()
    highs.silent()
    costs, matrix, lows = rng.integers(1, 20, 3), rng.integers(-9, 10, (2, 3)), rng.integers(-9, 0, 2)
    x = [highs.addIntegral(-1, 2, obj=cost / 10, name=f"v{number}") for number, cost in enumerate(costs)]
    for row, low in zip(matrix, lows, strict=True):
        highs.addRow(low / 10, (low + 11) / 10, len(x), np.arange(3), row / 10)
    highs.changeObjectiveSense(highspy.ObjSense.kMaximize if seed % 2 else highspy.ObjSense.kMinimize)
    highs.writeModel(str(tmp_path / name))
    for values, found in log_weights_by_value(load_target(tmp_path / name)).items():
        is_allowed = np.all((lows <= matrix @ values) & (matrix @ values <= lows + 11))
        assert found == pytest.approx((1 if seed % 2 else -1) * (costs @ values) / 10 if is_allowed else NO)


@pytest.mark.parametrize(
    ("file", "wanted"),
    [
        (lp(), [0, -2, -1, NO]),
        (lp(objective="My plan\n\n\\ a comment\nMAXIMISE\n obj: x + 2 y + 4"), [4, 6, 5, NO]),
        (lp("c: 0.1 x + 0.2 y <= 0.3"), [0, -2, -1, -3]),
        (lp("c: 0.10000000000000001 x + 0.20000000000000001 y <= 0.29999999999999999"), [0, -2, -1, -3]),
        (lp("c: x + y + x <= 1"), [0, -2, NO, NO]),
        (lp("c: x >= 0\nLazy Constraints\n d: x + y <= 1"), [0, -2, -1, NO]),
        (lp("c: x - [ x * y\n + y ^ 2 ] >= 0"), [0, NO, -1, NO]),
        (lp(objective="Min\n 0 x - [ 4 x * x + x * y + y * x ] / 2"), [0, 0, 2, NO]),
        (lp(rest="Bounds\n -1 <= y <= 5\nBinary\n x y"), [0, -2, -1, NO]),
        (lp("c: x + y - one <= 0\n fixed: one = 1"), [0, -2, -1, NO]),
        (mps(), [0, -2, -1, NO]),
        (mps("OBJSENSE MAXIMIZE\n"), [0, 2, 1, NO]),
        (mps("OBJSENSE\n    MAX\n"), [0, 2, 1, NO]),
        (mps(rhs=" R c 1 obj 5"), [5, 3, 4, NO]),
        (mps(rhs=" R c 1001.3", rest="RANGES\n R c 1000.3\n"), [NO, -2, -1, -3]),
        (mps(rows="LAZYCONS\n G d\n", columns=" y d 1\n", rhs=" R c 1 d 1"), [NO, -2, NO, NO]),
        (mps(rhs=" R c 2", rest="QUADOBJ\n x y 3\n x x 2\n"), [0, -2, -2, -7]),
        (mps(rhs=" R c 3", rest="QCMATRIX c\n x y 1\n y x 1\n"), [0, -2, -1, NO]),
    ],
)
def test_a_file_as_it_is_met(write, file, wanted):
    for name in file[1], "without_an_extension":
        assert list(log_weights_by_value(load_target(write(file[0], name))).values()) == wanted


def test_names_and_labels_are_the_files(write):
    text, name = lp("größe[1]: x[a-1,b] + y(2) <= 1", "Min\n x[a-1,b] + _q0", "Binary\n x[a-1,b] y(2) _q0")
    target = load_target(write(text, name))
    assert target.names == ("x[a-1,b]", "_q0", "y(2)")
    assert target._first_broken(np.ones((1, 3), dtype=np.uint8)) == ["größe[1]"]


@pytest.mark.parametrize(
    ("rows", "bounds", "allows"),
    [
        ("c: 2 x + 3 y <= 12", "", lambda x, y: min(x, y) >= 0 and 2 * x + 3 * y <= 12),
        ("c: x - y <= -2\n d: y <= 4\n e: x + y >= -1", "x free", lambda x, y: 0 <= y <= 4 and -1 - y <= x <= y - 2),
        ("c: [ x ^ 2 + 2 y ^ 2 ] <= 9", "x free\n y free", lambda x, y: x * x + 2 * y * y <= 9),
        ("c: x + y <= 4", "2 <= x <= 3\nSemi-continuous\n x", lambda x, y: x in (0, 2, 3) and 0 <= y <= 4 - x),
        ("c: x + y <= -1", "", lambda x, y: False),
    ],
)
def test_rows_bound_integers_and_lose_no_solution(write, rows, bounds, allows):
    target = load_target(write(*lp(rows, rest=f"Bounds\n {bounds}\nGeneral\n x y")))
    allowed = {values for values, f in log_weights_by_value(target).items() if f > NO}
    assert allowed == {values for values in product(range(-20, 20), repeat=2) if allows(*values)}


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (lp(rest="Bounds\n y <= 1\nBinary\n x"), r"\(y\) is continuous"),
        (lp("c: x - y <= 1", rest="General\n x y"), r"\(x, y\) are unbounded"),
        (lp("c: x + [ x * z ] <= 1"), r"\(z\) is continuous"),
        (lp("c: x + y + 3 <= 4"), "line 4: .*constant on the left"),
        (lp("c: x <= 2 y\n y >= 0"), "line 4"),
        (lp("c: x >= 0\n d: [ x * ] <= 1"), "line 5"),
        (lp("c: x + y <= 1.99999999999999999999"), "line 4: .*more digits"),
        (lp("c: 9007199254740993 x <= 1"), "more digits"),
        (lp("c: 1e-13 x + y <= 1"), "misread"),
        (lp("c: x = 1 -> y <= 0"), "indicator"),
        (lp(rest="Binary\n x y\nSOS\n s: S1:: x:1 y:2"), "SOS"),
        (lp(rest="Bounds\n x <= -1\nGeneral\n x y"), "no value of x"),
        (mps(columns=" y c 5\n"), "duplicate"),
        (mps(columns=" y d 5\n"), "misread"),
        (mps(columns=" z obj 1 c\n"), "line 9: .*missing"),
        (mps(rest="SOS\n S1 SOS s 1\n x 1\n"), "line 11: the section 'SOS'"),
        (mps(rest="QCMATRIX d\n x y 1\n"), "'d'"),
        (mps("OBJNAME other\n", rows=" N other\n"), "OBJNAME"),
        (mps("OBJSENSE\n    UP\n"), "MIN or MAX"),
        (mps(end="ENDATA\nQUADOBJ\n x y 1\nENDATA\n"), "follows ENDATA"),
    ],
)
def test_what_would_be_misread_is_refused(write, file, cause):
    with pytest.raises(InputError, match=cause):
        load_target(write(*file))


@pytest.mark.parametrize("file", [lp(), mps()])
def test_a_file_cut_anywhere_is_refused(write, file):
    for length in range(len(file[0]) - 1):
        with pytest.raises(InputError):
            load_target(write(file[0][:length], file[1]))


def test_a_maximum_in_a_comment_draws_a_warning(write):
    text, name = mps()
    assert "--beta -1" in load_target(write("*SENSE:Maximize\n" + text, name)).warnings[0]


@pytest.mark.parametrize(("file", "visible"), [("MANN_a9.clq.lp", 45), ("p0033.mps", 33), ("nw460.mps", 9)])
def test_public_files_compile(corpus, file, visible):
    result = hardplus.compile(corpus / "lp" / file)
    assert (result.verdict, result.conditional, result.visible) == ("proved", False, visible)


def test_public_files_are_refused_with_their_cause(corpus):
    with pytest.raises(InputError, match=r"7 variables \(STM1, .*\) are continuous"):
        load_target(corpus / "lp/flugpl.mps")
    with pytest.raises(InputError, match="unsatisfiable"):
        hardplus.compile(corpus / "lp/stein27_inf.lp")
