"""The annealer: its kernels against the model's own g, and its answers against brute force."""

import itertools

import numpy as np
import oracle
import pytest
from problems import ACTIVATIONS, constructed, random_model

import hardplus
from hardplus import Target
from hardplus._model import Carried
from hardplus._solve.annealing import Annealer
from hardplus._solve.annealing_kernel import LANES


def bits_of(signs):
    return (signs.reshape(-1, LANES).T < 0).astype(np.uint8)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_kernels_keep_track_of_g(activation):
    model = random_model(rng := np.random.default_rng(0), 12, 7, 2.0, activation)
    annealer, tolerance = Annealer(model, {}, needs_kicks=True), 5e-3 if activation == "softplus" else 1e-9
    chains = annealer._cooled(rng, np.full(3, 2.0), 2)
    states = bits_of(chains.signs)
    flipped = [model.log_weight(states ^ flip) for flip in np.eye(12, dtype=np.uint8)]
    assert chains.gains.reshape(12, LANES) == pytest.approx(flipped - model.log_weight(states), abs=tolerance)

    at_start = model.log_weight(states) - chains.totals[:LANES]
    annealer._kick(chains, rng, np.full(2, 3.0), 20)
    assert not np.array_equal(states, bits_of(chains.signs))
    for signs, totals in zip((chains.signs, chains.best_signs), chains.totals.reshape(-1, LANES), strict=False):
        assert at_start + totals == pytest.approx(model.log_weight(bits_of(signs)), abs=tolerance)
    assert pytest.approx(bits_of(chains.signs) @ model.weights + model.hidden_bias) == chains.inputs.reshape(7, LANES).T


def tour(cities):
    """Return a target whose allowed states no single flip connects, and the length of its best tour."""
    lengths = np.random.default_rng(0).integers(1, 30, (cities, cities)).tolist()
    at = np.arange(1, cities**2 + 1).reshape(cities, cities)
    pairs = itertools.permutations(range(cities), 2)
    legs = {(int(at[a, t - 1]), int(at[b, t])): -lengths[a][b] for a, b in pairs for t in range(cities)}
    rules = [Target.from_constraint(dict.fromkeys(row.tolist(), 1), "==", 1, cities**2) for row in (*at, *at.T)]
    orders = itertools.permutations(range(cities))
    best = min(sum(lengths[order[t - 1]][order[t]] for t in range(cities)) for order in orders)
    return Target.combine([Target.from_polynomial(legs), *rules]), best


def test_kicks_find_the_best_tour_and_a_seed_repeats_on_any_threads():
    target, best = tour(7)
    model = constructed(target)
    one, two = (hardplus.solve(model, method="anneal", seed=3, threads=threads) for threads in (1, 2))
    assert (one.objective, one.optimal, one.method, one.seed) == (-best, False, "anneal", 3)
    assert one.values == two.values


def test_given_values_are_held():
    result = hardplus.solve(constructed("multiplier:5"), method="anneal", given="product=667", seed=0)
    assert sorted(result.values.values()) == [23, 29, 667]
    assert hardplus.solve(constructed("adder:1"), method="anneal", given="a=1,b=1,carry=0,sum=2").feasible


def test_it_moves_by_the_model_and_is_judged_by_the_target(cli):
    target = Target.from_polynomial(dict.fromkeys(range(1, 41), 1))
    opposite = hardplus.RBM(np.zeros((40, 0)), -np.ones(40), [])._carrying(Carried(target))
    assert hardplus.solve(opposite, method="anneal", time_limit=0.05).objective == 0

    hardplus.save(constructed("multiplier:3"), "m")
    ended = cli("solve", "m", "--method", "anneal", "--given", "product=11", "--time-limit", 0.1, "--json")
    assert (ended.code, ended.json["feasible"], ended.json["method"]) == (3, False, "anneal")


def test_a_target_is_compiled_first_whatever_its_beta(write):
    path = write("h 1 2 0\n3 -1 0\n2 -2 0\n", "small.wcnf")
    result = hardplus.solve(path, method="anneal", beta=0, seed=0)
    assert (result.values, result.objective) == ({"x1": 0, "x2": 1}, 2)


@pytest.mark.parametrize("name", ["uf50-01", "uf50-02"])
def test_random_formulas_are_satisfied(corpus, name):
    lines = (corpus / "cnf" / f"{name}.cnf").read_text().splitlines()
    clauses = [list(map(int, line.split()[:-1])) for line in lines if len(line.split()) == 4 and line[0] not in "cp"]
    result = hardplus.solve(constructed(corpus / "cnf" / f"{name}.cnf"), method="anneal", seed=0)
    assert (len(clauses), oracle.formula(clauses)(result.state.tolist())) == (218, 0)
