"""Each row's score, missing cells and their probabilities, against sums over a table of all states."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import oracle
import pytest
from chains import probabilities
from models import random_model
from scipy import sparse
from scipy.special import softmax

import hardplus
from hardplus import InputError, LimitError, Target
from hardplus._source import missing

NAN = np.nan
MODEL = replace(random_model(3, 2), names=("a", "b", "c"))
ROWS = np.array([[NAN, 1, 0], [1, 0, NAN], [0, 1, 1], [NAN, NAN, 1]])


def brute_force(chances, rows):
    """Each row's log-likelihood, and the mean of the states that agree with it."""
    states = np.array(oracle.states(rows.shape[1]))
    weights = ((rows[:, None] == states) | np.isnan(rows)[:, None]).all(axis=2) * chances
    return np.log(weights.sum(axis=1)), weights @ states / weights.sum(axis=1, keepdims=True)


def with_gaps(states, share=0.4):
    return np.where(np.random.default_rng(0).random(states.shape) < share, NAN, states)


@pytest.fixture(params=["completions", "hidden states", "queries"])
def each_way(request, monkeypatch):
    monkeypatch.setattr(missing, "_QUERY_SECONDS", 0 if request.param == "queries" else 1e9)
    monkeypatch.setattr(missing, "_hidden_seconds", lambda whole, _: 1e-99 if may_sum(whole) else np.inf)
    monkeypatch.setattr(missing, "_BLOCK_STATES", 4)
    monkeypatch.setattr(missing, "_BLOCK_ROWS", 5)
    monkeypatch.setattr(missing, "_BLOCK_CELLS", 200)

    def may_sum(whole):
        return request.param == "hidden states" and not isinstance(whole, Target)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize(
    ("hidden", "scale", "storage"), [(4, 1, np.array), (3, 40, sparse.csc_array), (0, 1, np.array)]
)
def test_each_way_sums_out_and_fills_in_exactly(hidden, scale, storage):
    model = random_model(6, hidden, scale)
    model = replace(model, weights=storage(model.weights))
    rows = np.vstack([with_gaps(np.random.default_rng(1).integers(0, 2, (14, 6))), np.full((2, 6), NAN)])
    logs, means = brute_force(probabilities(model), rows)
    score, filled = hardplus.score(model, rows), hardplus.impute(model, rows)
    np.testing.assert_allclose(score.log_likelihoods, logs, rtol=0, atol=1e-9)
    np.testing.assert_allclose(filled, means, rtol=0, atol=1e-9)
    assert score.standard_error == pytest.approx(logs.std(ddof=1) / 4)
    assert score.missing == filled.missing == np.isnan(rows).sum()
    assert score.exact
    assert filled.exact


@pytest.mark.usefixtures("each_way")
def test_a_target_sums_out_and_names_a_row_that_it_rules_out():
    target = Target.from_expression("a + 2*b - c; a + b + c <= 1")
    rows = np.array([[NAN, 1, 0], [0, NAN, NAN], [0, 0, 1]])
    logs, means = brute_force(softmax(target.log_weight(oracle.states(3))), rows)
    np.testing.assert_allclose(hardplus.score(target, rows).log_likelihoods, logs)
    np.testing.assert_allclose(hardplus.impute(target, rows), means, atol=1e-12)
    with pytest.raises(InputError, match="row 2 has probability 0"):
        hardplus.score(target, [[0, 0, 0], [1, NAN, 1]])


def test_given_bits_fill_cells_and_condition_the_score():
    logs, _ = brute_force(probabilities(MODEL), np.array([[1, 1, 0], [1, 0, NAN], [1, NAN, NAN]]))
    found = hardplus.score(MODEL, ROWS[:2], given="a=1").log_likelihoods
    np.testing.assert_allclose(found, logs[:2] - logs[2])
    assert np.isnan(ROWS[0, 0])


def test_chains_stand_in_where_sums_are_out_of_reach(monkeypatch):
    model, rows = random_model(8, 5), with_gaps(np.random.default_rng(1).integers(0, 2, (9, 8)))
    monkeypatch.setattr(missing, "_QUERY_SECONDS", 0)
    monkeypatch.setattr("hardplus._sampling.imputing._FEWEST_SWEEPS", 400)
    result = hardplus.impute(model, rows, time_limit=1e-9, seed=0)
    errors = (result.probabilities - brute_force(probabilities(model), rows)[1])[np.isnan(rows)]
    assert (result.method, result.exact, len(result.warnings)) == ("gibbs", False, 1)
    assert 0.3 < np.sqrt(np.mean(errors**2)) / result.standard_error < 2
    assert result.standard_error < 0.02
    np.testing.assert_array_equal(result.probabilities[~np.isnan(rows)], rows[~np.isnan(rows)])
    np.testing.assert_array_equal(hardplus.impute(model, rows, time_limit=1e-9, seed=0, threads=3), result)
    with pytest.raises(LimitError, match="missing cells cannot be summed out"):
        hardplus.impute(model, rows, method="exact", time_limit=1e-9)


FORMS = {
    "masked": np.ma.array(np.nan_to_num(ROWS, nan=7), mask=np.isnan(ROWS)),
    "masked rows": list(np.ma.array(np.nan_to_num(ROWS, nan=1), mask=np.isnan(ROWS))),
    "None": np.where(np.isnan(ROWS), None, ROWS).tolist(),
    "spins": 2 * ROWS - 1,
    "empty": ",1,0\n1,0,\n0,1,1\n,,1\n",
    "tabs": "\t1\t0\n1\t0\t\n0\t1\t1\n\t\t1\n",
    "marks": "? 1 0\n1 0 nan\n0 1 1\nNA #N/A 1\n",
    "strings": "?10\n10?\n011\n??1\n",
    "reordered": "c;b;a\n0;1;\n;0;1\n1;1;0\n1;;\n",
    "pandas": ',a,b,c\n0,,1.0,0.0\n1,1.0,0.0,""\n2,0.0,1.0,1.0\n3,,,1.0\n',
    "margins": "Survey,,,,\n,,,,\n,a,b,c,\n,,1,0,\n,1,0,,\n,0,1,1,\n,,,1,\n",
    "notes": 'a,b,c,notes\n,1,0,\n1,0,,"late, again"\n0,1,1,\n,,1,\n',
    "blank rows": "a,b,c\n?,1,0\n,,\n1,0,?\n0,1,1\n?,?,1\n,,\n",
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_way_to_leave_a_cell_out_means_the_same(form, write):
    result = hardplus.score(MODEL, write(form, "rows.csv") if isinstance(form, str) else form)
    np.testing.assert_allclose(result.log_likelihoods, brute_force(probabilities(MODEL), ROWS)[0])
    assert not result.warnings


def test_a_data_frame_goes_by_its_names():
    frame = pytest.importorskip("pandas").DataFrame(ROWS, columns=[*"abc"])[[*"cab"]]
    for table in (frame, frame.astype("boolean"), frame.astype({"a": "Int8"})):
        assert hardplus.score(MODEL, table) == hardplus.score(MODEL, ROWS)
    assert hardplus.log_z(MODEL, given=frame.iloc[1]) == hardplus.log_z(MODEL, given="a=1,b=0")


def test_a_column_or_a_row_may_be_missing_whole(write):
    assert hardplus.impute(MODEL, write("0,1,\n1,1,\n")).missing == 2
    result = hardplus.score(MODEL, write("a,b,c\n,,\n1,,1\n"))
    assert (result.rows, result.log_likelihoods[0]) == (2, pytest.approx(0, abs=1e-12))
    assert "blank row, the first on line 2" in result.warnings[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a,b,c\n0,,1\n1,1\n", "line 3: expected 3 columns"),
        ("a,b,c\n0,,1\n1,x,1\n", "line 3: column 2 holds 'x'"),
        ([[0, 1, NAN], [1, 2, 0]], "row 2, column 2 holds 2"),
        ([[0, 1, 1], [1, 0, "x"]], "row 2, column 3 holds 'x'"),
        ([[-1, 1, -1], [1, 0, -1]], "row 2, column 2 holds 0"),
        ([[0, 1, np.inf]], "row 1, column 3 holds inf"),
    ],
    ids=str,
)
def test_a_bad_cell_is_not_taken_for_a_missing_one(data, message, write):
    with pytest.raises(InputError, match=message):
        hardplus.impute(MODEL, write(data) if isinstance(data, str) else data)


def test_training_names_a_missing_cell(write):
    with pytest.raises(InputError, match="row 1, column 1 is missing; only score and impute"):
        hardplus.train(FORMS["masked"])
    with pytest.raises(InputError, match="line 2: column 3 holds 'NA'; only score and impute"):
        hardplus.train(write("0,1,1\n1,0,NA\n"))


def test_a_missing_value_of_a_variable_is_summed_out(write):
    target = Target.from_expression("n in range(3); c in ('red', 'NA'); n")
    logs = hardplus.score(target, write("n,c\n2,\n?,NA\n", "rows.csv")).log_likelihoods
    np.testing.assert_allclose(np.exp(logs), [softmax([0, 1, 2])[2], 0.5])


def test_the_commands_write_each_row(cli, write):
    hardplus.save(MODEL, "m")
    write("id,c,b,a\n@x,0,1,\nBo,,0,1\nCy,1,1,0\nDi,1,,\n", "rows.csv")
    logs, means = brute_force(probabilities(MODEL), ROWS)
    for name, load in (("s.npy", np.load), ("s.csv", np.loadtxt)):
        found = cli("score", "m", "rows.csv", "-o", name, "--json").json
        assert found["standard_error"] == pytest.approx(logs.std(ddof=1) / 2)
        np.testing.assert_allclose(load(name), logs)

    found = cli("impute", "m", "rows.csv", "-o", "f.npy", "--json").json
    assert (found["rows"], found["missing"], found["exact"]) == (4, 4, True)
    np.testing.assert_allclose(np.load("f.npy"), means)
    assert cli("impute", "m", "rows.csv", "-o", "f.csv").code == 0
    assert Path("f.csv").read_text().startswith("id,c,b,a\n'@x,0,1,0.")
    np.testing.assert_allclose(np.loadtxt("f.csv", delimiter=",", skiprows=1, usecols=(3, 2, 1)), means)
    assert "overwrite their own data" in cli("impute", "m", "rows.csv", "-o", "rows.csv").err
    assert hardplus.score(MODEL, [0, 1, 1]).standard_error is None


@pytest.mark.parametrize("subject", [MODEL, Target.from_expression("a - b + a*c")], ids=["model", "target"])
def test_given_takes_an_array(subject):
    wanted = hardplus.marginals(subject, given="a=1,c=0").visible
    for given in (np.array([1, NAN, 0]), [True, None, False], np.ma.array([1, 1, 0], mask=[0, 1, 0])):
        np.testing.assert_array_equal(hardplus.marginals(subject, given=given).visible, wanted)
    assert hardplus.sample(subject, 5, given=[NAN, 1, NAN]).states[:, 1].all()
    with pytest.raises(InputError, match="an entry for each of the 3 bits"):
        hardplus.log_z(subject, given=[1, 0])
    with pytest.raises(InputError, match=r"0, 1 or NaN, but column 2 holds 0\.5"):
        hardplus.log_z(subject, given=[1, 0.5, NAN])


def test_impute_sums_out_auxiliary_units_and_leaves_them_out():
    target = hardplus.Target.from_expression("a + 2*b + 3*c + d + e + f <= 5; a*b*c*d*e*f + a")
    model = hardplus.compile(target, auxiliary=True).model
    rows = [[None, 1, None, 0, 0, 0], [1, None, 0, 1, 1, None]]
    result = hardplus.impute(model, rows)
    assert (model.auxiliary > 0, result.missing, result.names) == (True, 4, tuple("abcdef"))
    np.testing.assert_allclose(result.probabilities, hardplus.impute(target, rows).probabilities, atol=5e-3)
