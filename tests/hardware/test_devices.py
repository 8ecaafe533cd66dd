"""The path from a problem to a device and back, as a user takes it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from problems import construct

import hardplus
from hardplus._source.guarantee import guarantee_of

dimod = pytest.importorskip("dimod")

PLAN = """
n in range(1, 7); c in ('red', 'green', 'blue');
n + 3*(c == 'red') <= 6; not (u and v and w);
2*n + 8*(c == 'red') + (c == 'blue') + u + v
"""
ONE_OF_THREE = "a + b + c == 1; 5*a + 4*b + 3*c"
SIZES = ("spins", "auxiliary", "max_degree", "max_coupling", "max_field", "gap")


def test_a_model_goes_through_every_command(cli):
    made = cli("compile", "-e", PLAN, "--bits", 5, "--max-degree", 5, "-o", "m", "--json").json
    assert (made["verdict"], made["activation"], made["gap"] > 0) == ("proved", "hardplus", True)
    assert made["auxiliary"] > 0
    seen = cli("inspect", "m", "--json").json
    assert [seen[key] for key in SIZES] == [made[key] for key in SIZES]
    assert cli("verify", "m").code == cli("verify", "m", "-e", PLAN, "--ground-state").code == 0
    unstated = cli("verify", "m", "-e", PLAN)
    assert (unstated.code, "--ground-state" in unstated.err) == (3, True)

    assert cli("convert", "m", "--vartype", "SPIN", "-o", "m.bqm").code == 0
    bqm = dimod.BQM.from_file(Path("m.bqm").read_bytes())
    assert (len(bqm), max(map(bqm.degree, bqm.variables))) == (made["spins"], made["max_degree"])
    assert max(map(abs, bqm.quadratic.values())) == made["max_coupling"] <= 15
    assert max(map(abs, bqm.linear.values())) == made["max_field"] <= 15

    best = {"n": 3, "c": "red", "u": 1, "v": 1, "w": 0}
    assert cli("solve", "m", "--method", "exact", "--json").json["values"] == best
    mode = cli("mode", "m", "--json").json
    assert mode["values"] == best
    assert "_aux" not in cli("mode", "m").out
    np.save("reads.npy", [mode["state"], [1] * made["visible"]])
    read = cli("decode", "m", "reads.npy", "--json").json
    assert (read["feasible"], read["best"]["values"], read["best"]["objective"]) == (1, best, 16)


def test_the_report_shows_what_a_device_needs():
    result = construct("multiplier:2", bits=4)
    page = hardplus.report(result.model)
    assert page.verdict == "proved"
    assert f"{result.spins}, of which {result.auxiliary} are auxiliary" in page.html
    assert f"within ±{result.max_field:g}" in page.html


def test_a_bare_or_converted_model_is_still_proved():
    knapsack = hardplus.Target.from_expression(
        " + ".join(f"{size}*x{size}" for size in range(3, 12)) + " <= 20; x3 + 2*x5 + 4*x8 + 5*x11"
    )
    model = construct(knapsack, bits=7).model
    bare = construct(knapsack, bits=7, bare=True).model
    assert (model.visible > 26, json.loads(bare.certificate)["witness"], bare.target) == (True, None, None)
    for result in (
        hardplus.verify(bare, knapsack, ground_state=True),
        hardplus.verify(hardplus.convert(model, dtype="float32").model),
    ):
        assert (result.verdict, result.conditional, result.claim) == ("proved", False, "ground state, eps = 0.001")


def test_a_penalty_is_what_a_violation_costs_or_else_is_refused():
    target = hardplus.Target.from_expression(ONE_OF_THREE)
    result = construct(target, penalty=7)
    model, rest = result.model, [0] * result.auxiliary
    assert (result.penalty, result.scale) == (7, 1)
    assert model.log_weight([1, 1, 0, *rest]) - model.log_weight([1, 0, 0, *rest]) == 4 - 7
    with pytest.raises(hardplus.LimitError, match="too small: the forbidden state with only a") as refusal:
        construct(target, penalty=3)
    least = float(re.search(r"--penalty (\S+)", str(refusal.value))[1])
    assert 4 < least <= 4.25
    barely = construct(target, penalty=least)
    assert barely.gap / barely.scale == pytest.approx(least - 4)


def test_what_is_not_found_names_the_nearest_options_that_do():
    target = hardplus.Target.from_expression("0.3141*a*b - 1.4142*b*c + 2.7183*a - c")
    with pytest.raises(hardplus.PrecisionError, match="not found") as refusal:
        construct(target, bits=4)
    bits = int(re.search(r"(\d+) bits would do", str(refusal.value))[1])
    assert construct(target, bits=bits).error_bound <= 1e-3
    assert construct(target, bits=4, eps=refusal.value.achievable_eps).max_coupling <= 7
    with pytest.raises(hardplus.LimitError):
        construct(target, bits=bits - 1)
    with pytest.raises(hardplus.LimitError, match="a degree of 3 would do"):
        construct("exactly:1:4", max_degree=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bits": 1}, "at least 2"),
        ({"bits": 65}, "from 2 to 64"),
        ({"max_degree": 0}, "at least 1"),
        ({"penalty": -1}, "positive"),
        ({"bits": 4, "margin": 1}, "not with a margin"),
        ({"bits": 4, "activation": "softplus"}, "hardplus units"),
        ({"bits": 4, "optimize": "weights"}, "chosen by how well it anneals"),
        ({"auxiliary": True, "margin": 1}, "no room"),
    ],
)
def test_options_that_make_no_sense_are_bad_input(options, cause):
    with pytest.raises(hardplus.InputError, match=cause):
        hardplus.compile("parity:3", **options)


def test_users_of_auxiliary_units_under_eps_never_see_them():
    model = construct("multiplier:2", auxiliary=True).model
    assert model.auxiliary > 0
    assert hardplus.score(model, [[1, 1, 0, 1, 0, 1, 1, 0]]).mean_log_likelihood == pytest.approx(-np.log(16), 1e-3)
    assert list(hardplus.mode(model).values) == ["a", "b", "product"]


def test_auxiliary_units_keep_weights_small_and_the_way_through_the_target():
    model = construct("multiplier:8", auxiliary=True).model
    assert model.max_weight < 1e4
    assert guarantee_of(model, model.target).size < 1e-3
