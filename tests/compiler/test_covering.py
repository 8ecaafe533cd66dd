"""The star cover and its parts, and the shortcuts that only very large targets take."""

import math
from itertools import combinations

import numpy as np
import oracle
import pytest
from problems import ACTIVATIONS, construct, constructions, random_cubes

from hardplus import Target
from hardplus._compiler import parts, stars
from hardplus._compiler.clusters import find_clusters
from hardplus._compiler.polynomials import collected, products
from hardplus._compiler.set_cover import small_cover
from hardplus._core.cubes import Cubes


def holds(cube, state):
    return all(state[abs(literal) - 1] == (literal > 0) for literal in cube)


@pytest.mark.parametrize("degree", range(5))
def test_products_of_cubes_multiply_out(degree):
    rng = np.random.default_rng(degree)
    cubes, sizes = [[], *random_cubes(rng, 5, 8, 2), *random_cubes(rng, 5, 3, 1)], rng.integers(-4, 5, 12) * 1.0
    built = collected(products(Cubes.of(cubes), sizes, degree, 3.0))
    assert built.is_well_formed(5)
    assert len(set(built.cubes)) == len(built.cubes)
    for state in oracle.states(5):
        summands = [size * holds(cube, state) for cube, size in zip(cubes, sizes, strict=True)]
        value = sum(each * holds(cube, state) for cube, each in zip(built.cubes, built.coefficients, strict=True))
        assert value == 3 * sum(map(math.prod, combinations(summands, degree)))


@pytest.mark.parametrize("seed", range(10))
def test_a_set_cover_is_least_on_a_tree_without_any_search_and_on_a_small_graph_with_it(seed):
    rng = np.random.default_rng(seed)
    tree = np.array([(rng.integers(vertex), vertex) for vertex in range(1, 11)])
    graph = rng.permutation(list(combinations(range(11), 2)))[:22]
    for edges, search in ((tree, None), (graph, seed)):
        cover = small_cover(edges, np.ones(edges.shape, dtype=bool), search)
        subsets = np.array(oracle.states(11))
        assert np.isin(edges, cover).any(axis=1).all()
        assert len(cover) == subsets[subsets[:, edges].any(axis=2).all(axis=1)].sum(axis=1).min()


def test_a_gate_is_found_among_many_clauses_that_hardly_overlap():
    gate = [[1, 2, -3], [1, -2, 3], [-1, 2, 3], [-1, -2, -3], [2, 3, 4], [1, -4]]
    others = [[1 + start, 5 + start, 20 + start] for start in range(0, 300, 4)]
    terms = Target.from_clauses(gate + others, 320)._graph.terms
    assert find_clusters(terms) == [[(0, clause) for clause in range(6)]]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_parts_that_are_covered_once_for_all_add_up(activation, monkeypatch):
    monkeypatch.setattr(parts, "_MAX_REPEATED_CUBES", 0)
    rows = [[f"x{1 + 4 * row + place}" for place in range(4)] for row in range(3)]
    target = Target.from_expression(" and ".join(f"{a} + 2 * {b} - 3 * {c} * {d} == 0" for a, b, c, d in rows))
    states = np.array(oracle.states(12))
    a, b, c, d = states.reshape(-1, 3, 4).T
    for model in constructions(target, {"eps": 1e-3}, activation):
        np.testing.assert_allclose(np.exp(model.log_weight(states)), np.all(a + 2 * b == 3 * c * d, axis=0), atol=2e-3)


def test_a_long_adder_is_proved_from_one_cover_of_its_blocks(monkeypatch):
    jointly = construct("adder:80").hidden
    monkeypatch.setattr(parts, "_MAX_REPEATED_CUBES", 0)
    assert jointly < construct("adder:80").hidden < 1.2 * jointly


def test_flips_that_are_chosen_on_a_sample_serve_the_whole_formula(monkeypatch):
    monkeypatch.setattr(stars, "_MAX_TRIED", 20)
    monkeypatch.setattr(stars, "_SAMPLE", 10)
    clauses = random_cubes(np.random.default_rng(0), 10, 40, 4)
    allowed = [oracle.formula(clauses)(state) is not None for state in oracle.states(10)]
    for model in constructions(Target.from_clauses(clauses, 10), {"eps": 1e-3}, "softplus"):
        np.testing.assert_allclose(np.exp(model.log_weight(oracle.states(10))), allowed, atol=1.1e-3)


def test_thousands_of_copies_of_a_unit_do_not_pile_up_rounding():
    result = construct(Target.from_polynomial({(1, 2): 9000.1}, 2), max_weight=3, eps=1e-10)
    assert result.hidden > 5000


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
def test_a_wide_penalty_that_several_units_share_is_proved(activation):
    (cube,) = random_cubes(np.random.default_rng(0), 30, 1, 12)
    result = construct(Target.from_polynomial({tuple(cube): -100.0}, 30), max_weight=45, activation=activation)
    assert result.max_weight <= 45
    assert result.model.log_weight(np.isin(np.arange(1, 31), cube)) == pytest.approx(-100, abs=1e-3)
