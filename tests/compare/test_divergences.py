"""`compare` with a model or a target, against sums from the definitions."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import oracle
import pytest
from models import random_model
from scipy import sparse, stats
from scipy.special import gammaln, rel_entr, softmax

import hardplus
from hardplus import RBM, Target

MEASURES = ("kl_divergence", "reverse_kl_divergence", "total_variation", "fidelity")


def by_definition(model_logs, other_logs):
    p, q = softmax(model_logs), softmax(other_logs)
    return [rel_entr(q, p).sum(), rel_entr(p, q).sum(), np.abs(p - q).sum() / 2, np.sqrt(p * q).sum() ** 2]


def measures(result):
    return [getattr(result, name) for name in MEASURES]


def by_count(size, weight, bias):
    """A model of many bits that depends on the number of ones, and the log-weight of each such level."""
    ones = np.arange(size + 1)
    levels = bias * ones + np.logaddexp(0, weight * (ones - size / 2)) - gammaln(ones + 1) - gammaln(size - ones + 1)
    return RBM(np.full((size, 1), weight), np.full(size, bias), [-weight * size / 2]), levels


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
def test_two_models_give_the_definitions_in_the_stated_directions(activation):
    model, other = random_model(5, 3), random_model(5, 4, 2.0, activation, seed=1)
    result = hardplus.compare(model, other)
    assert (result.kind, result.exact, result.intervals, result.p_value) == ("model", True, None, None)
    assert measures(result) == pytest.approx(by_definition(oracle.log_weights(model), oracle.log_weights(other)))


def test_a_forbidden_state_makes_only_the_reverse_divergence_infinite_and_json_null(cli):
    hardplus.save(model := random_model(3, 2), "m")
    table, logs = np.array([0, 1, -np.inf, 2, 0, 0, -np.inf, 1]), oracle.log_weights(model)
    np.save("t.npy", table)
    result, run = hardplus.compare("m", "t.npy"), cli("compare", "m", "t.npy", "--json")
    assert measures(result) == pytest.approx(by_definition(logs, table))
    assert result.forbidden_probability == pytest.approx(softmax(logs)[[2, 6]].sum())
    assert run.json == {key: getattr(result, key) for key in run.json} | {"reverse_kl_divergence": None, "warnings": []}
    assert "infinite" in cli("compare", "m", "t.npy").out


def test_a_constant_does_not_count_at_any_size():
    large = random_model(300, 200)
    stored = replace(large, weights=sparse.csc_array(large.weights), offset=1e9)
    assert measures(hardplus.compare(large, stored)) == [0, 0, 0, 1]
    model = random_model(6, 3)
    reordered = RBM(model.weights[:, ::-1], model.visible_bias, model.hidden_bias[::-1], 1e12)
    assert measures(hardplus.compare(model, reordered)) == pytest.approx([0, 0, 0, 1], abs=1e-13)


def test_a_tiny_divergence_is_not_lost_in_rounding():
    fair, tilted = (RBM(np.zeros((1, 0)), [bias], []) for bias in (0, 1e-9))
    assert hardplus.compare(fair, tilted).kl_divergence == pytest.approx(1e-18 / 8, rel=1e-5, abs=0)


def test_huge_weights_that_cancel_lose_nothing():
    model = RBM([[1e12, 1e12]], [-2e12 + 1], [0.25, 0.5])
    wanted = by_definition(oracle.log_weights(model), np.zeros(2))
    assert measures(hardplus.compare(model, "symmetric:0,0")) == pytest.approx(wanted, rel=1e-12)


def test_variables_are_matched_by_name():
    model = replace(random_model(3, 2), names=("a", "b", "c"))
    wanted = by_definition(oracle.log_weights(model), [3 * c - a * b for a, b, c in oracle.states(3)])
    assert measures(hardplus.compare(model, Target.from_expression("3*c - b*a"))) == pytest.approx(wanted)
    turned = RBM(model.weights[::-1], model.visible_bias[::-1], model.hidden_bias, names=("c", "b", "a"))
    assert hardplus.compare(model, turned).total_variation == 0
    with pytest.raises(hardplus.InputError, match="only the target has d"):
        hardplus.compare(model, Target.from_expression("a + b + d"))


@pytest.mark.parametrize("encoding", ["binary", "one-hot", "domain-wall"])
def test_integers_and_categories_take_the_models_encoding(encoding):
    declared = "x in range(3); c in ('red', 'green', 'blue'); "
    model = hardplus.compile(Target.from_expression(declared + "x * (c == 'red')"), encoding=encoding, eps=1e-7).model
    pairs = list(itertools.product(range(3), repeat=2))
    wanted = by_definition([x * (c == 0) for x, c in pairs], [0.5 * x for x, _ in pairs])
    result = hardplus.compare(model, Target.from_expression(declared + "0.5 * x"))
    assert measures(result) == pytest.approx([wanted[0], math.inf, *wanted[2:]], abs=1e-5)


@pytest.mark.parametrize("auxiliary", [2, 30])
def test_auxiliary_units_are_summed_out_on_either_side(auxiliary):
    names = ["a", "b", *(f"_aux{number + 1}" for number in range(auxiliary))]
    model = replace(random_model(2 + auxiliary, 2, 0.5), names=names)
    hidden = np.array(oracle.states(2))
    fields = model.visible_bias + hidden @ model.weights.T
    rest = hidden @ model.hidden_bias + np.logaddexp(0, fields[:, 2:]).sum(axis=1)
    logs = np.logaddexp.reduce(np.array(oracle.states(2)) @ fields[:, :2].T + rest, axis=1)
    result = hardplus.compare(model, Target.from_expression("2*b - a"))
    assert result.exact
    assert measures(result) == pytest.approx(by_definition(logs, [0, 2, -1, 1]))
    swapped = hardplus.compare(RBM(np.zeros((2, 0)), [2, -1], [], names=["b", "a"]), model)
    assert swapped.exact
    assert measures(swapped) == pytest.approx(by_definition([0, 2, -1, 1], logs))


def test_few_allowed_states_are_summed_however_many_bits_there_are():
    model, levels = by_count(60, 0.1, -3.0)
    result = hardplus.compare(model, "exactly:1:60")
    assert (result.method, result.exact) == ("list", True)
    assert measures(result) == pytest.approx(by_definition(levels, np.where(np.arange(61) == 1, 0, -np.inf)))


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr("hardplus._compare.divergences._MOST_DRAWS", 3000)


@pytest.mark.parametrize("bias", [-0.051, -0.1, 3.0])
@pytest.mark.usefixtures("few_draws")
def test_the_intervals_of_an_estimate_hold_the_truth(bias):
    (model, ours), (other, theirs) = by_count(60, 0.1, -0.05), by_count(60, 0.2, bias)
    results = [hardplus.compare(model, other, seed=seed) for seed in range(8)]
    for name, truth in zip(MEASURES, by_definition(ours, theirs), strict=True):
        for result in results:
            low, high = result.intervals[name]
            assert low <= truth <= high < low + 0.1 * (1 + truth)
        if bias < 0:
            assert stats.ttest_1samp([getattr(result, name) for result in results], truth).pvalue > 1e-3
    assert (results[0].exact, results[0].level) == (False, 0.99)
    assert results[0] == hardplus.compare(model, other, threads=1)


@pytest.mark.usefixtures("few_draws")
def test_a_forbidden_state_that_no_draw_meets_still_makes_an_estimate_infinite():
    model, soft = by_count(60, 0.1, 0.0)[0], Target.from_polynomial({(1, 2): 1.0}, 60)
    clause = Target.from_clauses([[number * (-1) ** number for number in range(1, 61)]])
    assert math.isfinite(hardplus.compare(model, soft).intervals["reverse_kl_divergence"][1])
    result = hardplus.compare(model, Target.combine([soft, clause]))
    assert (result.reverse_kl_divergence, result.forbidden_probability) == (math.inf, 0)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["large", "other"], 3, "For the model, exact sampling is out of reach"),
        (["hard", "parity:3"], 2, "convert --to softplus"),
        (["small", "parity:4"], 2, "the target has 4 variables"),
        (["small", "symmetric:-inf,-inf,-inf,-inf"], 2, "allows no state"),
        (["small", "parity:3", "--as", "rows"], 2, "auto, target, samples"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(cli, arguments, code, cause):
    sizes = {"large": (80, 70), "other": (80, 2), "small": (3, 2), "hard": (3, 2, 1.0, "hardplus")}
    for name, size in sizes.items():
        hardplus.save(random_model(*size), name)
    run = cli("compare", *arguments)
    assert (run.code, run.out) == (code, "")
    assert cause in run.err


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("0.1\n0.7\n0.5\n0.5\n", False),
        ("Ground state\nre;im\n-0,1;0\n-0,7;0\n\n-0,5;0\n-0,5;0\n", False),
        ("0,1 0,0\n0,7 0,0\n0,3 0,4\n0,5 0,0\n", True),
        ("0.1,0\n-0.7,0\n0.5,0\n0.5,0\n", True),
    ],
)
def test_amplitudes_are_a_target_of_their_squares(write, text, warns):
    target = hardplus.load_target(write(text, "psi.csv"))
    assert np.exp(target.log_weight(oracle.states(2))) == pytest.approx([0.01, 0.49, 0.25, 0.25])
    assert bool(target.warnings) == warns


def test_numbers_are_amplitudes_only_if_they_are_normalised_or_named(write):
    assert hardplus.load_target(write("x,log_weight\n0,0\n1,0.01\n")).description.startswith("table")
    with pytest.raises(hardplus.InputError, match="not normalised: give --format psi"):
        hardplus.load_target(path := write("0.5\n0\n0.25\n0.25\n"))
    assert np.exp(hardplus.load_target(path, format="psi").log_weight([[0, 0], [0, 1]])) == pytest.approx([0.25, 0])
    for text, cause in [("0.6\n0.8\n0\n", "has 3 rows"), ("0.6\n0.8j\n", "line 2: expected an amplitude")]:
        with pytest.raises(hardplus.InputError, match=cause):
            hardplus.load_target(write(text), format="psi")


@pytest.mark.parametrize(
    ("text", "options", "kind"),
    [
        ("a,b\n0,1\n1,1\n", [], "samples"),
        ("a,b\n0,1\n1,1\n", ["--as", "target"], "target"),
        ("a,b,count\n0,1,5\n1,1,2\n", [], "samples"),
        ("a,b,energy,num_occurrences\n0,1,0.5,5\n1,1,2,2\n", [], "samples"),
        ("a,b,probability\n0,1,0.5\n1,1,0.5\n", [], "target"),
        ("a,b,log_weight\n0,1,0.5\n1,1,0.5\n", [], "target"),
        ("a,b,energy\n0,1,0.5\n1,1,2\n", [], "target"),
        ("a,b,energy\n0,1,0.5\n1,1,2\n", ["--as", "samples"], "samples"),
    ],
)
def test_the_columns_tell_samples_from_a_target(cli, text, options, kind):
    hardplus.save(replace(random_model(2, 1), names=("a", "b")), "m")
    Path("other.csv").write_text(text)
    fields = cli("compare", "m", "other.csv", *options, "--json").json
    assert (fields["kind"], "p_value" in fields, "fidelity" in fields) == (kind, kind == "samples", kind == "target")
    assert any("--as samples" in each for each in fields["warnings"]) == (kind == "target" and "energy" in text)


def test_what_may_be_either_is_not_guessed_in_silence():
    assert "If it is two rows" in hardplus.compare(random_model(2, 1), np.eye(2)).warnings[0]
    with pytest.raises(hardplus.InputError, match="--as target"):
        hardplus.compare(random_model(2, 1), np.ones((5, 2)), evidence="x1=1")
