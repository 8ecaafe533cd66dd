"""One suite for every route, backend and executor: each answers every query as brute force does."""

import functools
import importlib.util
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cuda_host
import numpy as np
import pytest
import structures
from clusters import cluster  # noqa: F401 (a fixture)
from scipy import stats
from structures import counting, dense, number_of, repeated, side_by_side, symmetric, thinned, transposed

import hardplus
from hardplus._exact import branch_and_bound, buckets, cuda, enumeration, ordering, planning, submodel
from hardplus._exact.conditioning import condition
from hardplus._exact.executors import open_executor
from hardplus._exact.running import draw


@dataclass(eq=False)
class Case:
    build: Callable
    method: str
    # Words that the route's description must hold, so that the case tests what it says.
    route: str
    # Limits, lowered so that a small model takes the paths of a large one.
    limits: list = field(default_factory=list)
    device: str = "cpu"
    mode_method: str | None = None


def three_parts(scale):
    return side_by_side(dense(3, 4, scale), dense(2, 0, scale), symmetric(3, scale), dense(0, 2, scale), dense(2, 1, 1))


def many_parts(scale):
    return side_by_side(*(dense(1 + seed % 2, 2, scale, seed) for seed in range(7)))


NUMBA = [(enumeration, "_NUMPY_TERMS", 0), (enumeration, "_RANGE_TERM_BITS", 0)]
SLICED = [(ordering, "_CACHED_TABLE", 2), (ordering, "_LARGEST_TABLE", 2)]
SEARCH = [
    (branch_and_bound, "_SECONDS_AN_ENTRY", 0),
    (branch_and_bound, "_LEAST_SECONDS", 1e-9),
    (branch_and_bound, "_UNITS_A_TASK", 5),
]
SMALL_RANGES = [(cuda, "_MAX_RANGE_BITS", 13)]
CASES = {
    "numpy": Case(functools.partial(dense, 7, 9), "enumerate", "visible"),
    "numpy-hidden": Case(functools.partial(dense, 10, 7), "enumerate", "hidden", SEARCH),
    "numba": Case(functools.partial(dense, 11, 14), "enumerate", "visible", NUMBA),
    "numba-hidden": Case(functools.partial(dense, 13, 9), "enumerate", "hidden", NUMBA + SEARCH),
    "equal-units": Case(
        lambda scale: transposed(repeated(9, [3, 1, 2, 4], scale)),
        "enumerate",
        "units in the visible",
        [(planning, "_INSTANT_SECONDS", 0)],
    ),
    "equal-units-numba": Case(
        functools.partial(repeated, 13, [2, 2, 1, 4, 2, 1, 2]),
        "enumerate",
        "units in the hidden",
        [*NUMBA, (planning, "_INSTANT_SECONDS", 0)],
    ),
    "cuda-on-host": Case(functools.partial(dense, 15, 35), "enumerate", "visible", SMALL_RANGES, "cuda"),
    "cuda": Case(functools.partial(dense, 15, 35), "enumerate", "visible", SMALL_RANGES, "cuda"),
    "eliminate": Case(functools.partial(thinned, 11, 12), "eliminate", "tables"),
    "eliminate-sliced": Case(functools.partial(thinned, 11, 12, share=0.4), "eliminate", "times over", SLICED),
    "eliminate-again": Case(functools.partial(thinned, 11, 12), "eliminate", "tables", [(buckets, "_KEPT_ENTRIES", 1)]),
    "levels": Case(functools.partial(symmetric, 8), "symmetric", "symmetric visible"),
    "levels-hidden": Case(
        lambda scale: transposed(symmetric(4, scale)), "symmetric", "symmetric hidden", mode_method="auto"
    ),
    "counts": Case(functools.partial(counting, 9), "symmetric", "running count"),
    "components": Case(three_parts, "auto", "3 independent parts"),
    "many-components": Case(
        many_parts,
        "auto",
        "tables",
        [(submodel, "_MANY_COMPONENTS", 2), (enumeration, "_TERMS_A_SECOND", {"numpy": 1e3})],
    ),
}
GIVEN = {"x2": 1, "x5": 0}


def has_gpu():
    try:
        return bool(importlib.util.find_spec("cupy")) and bool(cuda.require_gpu())
    except hardplus.InputError:
        return False


@pytest.fixture(params=CASES)
def case(request, monkeypatch):
    if request.param == "cuda" and not has_gpu():
        pytest.skip("there is no GPU, or CuPy is not installed")
    if request.param == "cuda-on-host":
        cuda_host.install(monkeypatch)
    for limit in CASES[request.param].limits:
        monkeypatch.setattr(*limit)
    return CASES[request.param]


@functools.cache
def problem(build, scale, is_given):
    """Return a model whose log Z is near zero, which is the hardest case for its accuracy, and the answers."""
    given = GIVEN if is_given else None
    model = build(scale)
    truth = structures.truth(model, given)
    centred = replace(model, offset=model.offset - float(truth.log_z))
    return centred, given, replace(truth, log_z=truth.log_z - model.offset + centred.offset)


def options(case, query="log_z"):
    return {"method": (query == "mode" and case.mode_method) or case.method, "device": case.device}


def draws(model, given, case, count, **where):
    with open_executor(**where) as executor:
        conditioned = condition(model, given)
        blocks = draw(planning.plan(conditioned, "draws", **options(case)), count, 5, executor)
        return conditioned.expand(np.concatenate(list(blocks)))


def test_the_case_takes_its_route(case):
    result = hardplus.log_z(case.build(1.0), **options(case))
    assert case.route in result.route
    assert result.exact
    assert case.method in (result.method, "auto")


# At these scales the kernels' units are all factored, mixed, and all direct.
@pytest.fixture(params=[(0.7, False), (150, False), (0.7, True), (1e9, True)], ids=str)
def posed(request, case):
    scale, is_given = request.param
    # Fixing visible units would end the hidden layer's symmetry.
    return problem(case.build, scale, is_given and case.route != "symmetric hidden")


def test_log_z_and_marginals(case, posed):
    model, given, truth = posed
    assert abs(hardplus.log_z(model, given=given, **options(case)).value - truth.log_z) <= 1e-10
    result = hardplus.marginals(model, given=given, **options(case))
    assert abs(result.log_z.value - truth.log_z) <= 1e-10
    np.testing.assert_allclose(result.visible, truth.visible, rtol=0, atol=1e-11)
    np.testing.assert_allclose(result.hidden, truth.hidden, rtol=0, atol=1e-11)


def test_pairs(case, posed):
    model, given, truth = posed
    result = hardplus.marginals(model, pairs=True, given=given, **options(case))
    assert abs(result.log_z.value - truth.log_z) <= 1e-10
    for name in ("visible", "hidden", "pairs"):
        np.testing.assert_allclose(getattr(result, name), getattr(truth, name), rtol=0, atol=1e-11)


def test_the_mode_of_hardplus(case, posed):
    model, given = replace(posed[0], activation="hardplus"), posed[1]
    result, truth = hardplus.mode(model, given=given, **options(case)), structures.truth(model, given)
    best = truth.log_probabilities.max()
    assert result.exact
    assert truth.log_probabilities[number_of(result.state)] >= best - 1e-10
    assert result.log_weight == pytest.approx(float(truth.log_z + best), rel=1e-14, abs=1e-10)


def test_mode(case, posed):
    model, given, truth = posed
    result = hardplus.mode(model, given=given, **options(case, "mode"))
    best = truth.log_probabilities.max()
    assert truth.log_probabilities[number_of(result.state)] >= best - 1e-10
    assert abs(result.log_weight - truth.log_z - best) <= 1e-10
    # The search over the hidden layer works in plain floats, and owns up where those are too coarse.
    assert result.exact or ("search" in result.route and model.max_weight > 1e6)


def test_score(case, posed):
    model, given, truth = posed
    numbers = np.flatnonzero(np.isfinite(truth.log_probabilities))[::7]
    rows = numbers[:, None] >> np.arange(model.visible)[::-1] & 1
    result = hardplus.score(model, rows, given=given, **options(case))
    assert result.mean_log_likelihood == pytest.approx(truth.log_probabilities[numbers].mean(), rel=1e-11)


def test_draws_follow_the_distribution(case, posed):
    model, given, truth = posed
    count = 20_000
    numbers = number_of(draws(model, given, case, count))
    assert np.all(truth.log_probabilities[numbers] > -25)
    expected, seen = count * np.exp(truth.log_probabilities), np.bincount(numbers, minlength=1 << model.visible)
    # Rare states share a cell with their neighbours in the order.
    cells = np.where(expected > 10, np.arange(len(seen)), len(seen) + (expected * (expected <= 10)).cumsum() // 20)
    expected, seen = (np.bincount(cells.astype(int), values) for values in (expected, seen))
    kept = expected > 5
    assert stats.chi2.sf(((seen - expected)[kept] ** 2 / expected[kept]).sum(), max(1, kept.sum() - 1)) > 1e-5
    if len(set(numbers)) > 10:
        assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 5 / math.sqrt(count)


@pytest.mark.parametrize("executor", ["threads", "cluster"])
def test_every_executor_gives_the_same_bits(case, executor, request):
    where = {"threads": 3} if executor == "threads" else {"scheduler": request.getfixturevalue("cluster").address}
    if executor == "cluster" and case.device == "cuda" and cuda.require_gpu() is cuda_host:
        request.getfixturevalue("cluster").give_cards()
    model = case.build(2.0)

    def answers(**where):
        marginals = hardplus.marginals(model, **options(case), **where)
        mode = hardplus.mode(model, **options(case, "mode"), **where)
        drawn = draws(model, None, case, 50, **where)
        arrays = marginals.visible, marginals.hidden, mode.state, drawn
        return hardplus.log_z(model, **options(case), **where), mode.log_weight, [array.tobytes() for array in arrays]

    assert answers(**where) == answers(threads=1)


def test_samples_on_a_clusters_cards_need_none_here(cluster, cli, monkeypatch):  # noqa: F811
    model = dense(15, 35, 0.7)
    hardplus.save(model, "m")
    cuda_host.install(monkeypatch)
    cluster.give_cards()
    local = hardplus.sample(model, 20, seed=1, device="cuda").states
    monkeypatch.setitem(sys.modules, "cupy", None)
    run = cli("sample", "m", "-n", 20, "-o", "s.npy", "--seed", 1, "--device", "cuda", "--scheduler", cluster.address)
    assert (run.code, run.err) == (0, "")
    assert np.array_equal(np.load("s.npy"), local)
