"""Exact optima of targets, by each route."""

import pytest
import sources

import hardplus
from hardplus._core.errors import UnsatisfiableError
from hardplus._source.queries import best_state


@pytest.mark.parametrize("route", sources.ROUTES)
def test_the_best_state_is_that_of_brute_force(route, monkeypatch):
    for limit in sources.ROUTES[route]:
        monkeypatch.setattr(*limit)
    for seed in range(20):
        target, given, truth = sources.posed(seed)
        fixed = target._codebook.fixed_bits(given)
        if not truth:
            with pytest.raises(UnsatisfiableError):
                best_state(target, fixed, 10, threads=1)
            continue
        (values,) = sources.decoded(target, best_state(target, fixed, 10, threads=1).state)
        assert truth[values] == pytest.approx(max(truth.values()), abs=1e-11)


def test_whole_numbers_are_not_rounded_and_a_tangle_is_declined():
    pairs = {(i, j): (i * j) % 7 - 3 for i in range(1, 61) for j in range(1, i)}
    assert best_state(hardplus.Target.from_polynomial(pairs, 60), {}, 10) is None
    assert best_state(hardplus.Target.from_polynomial(pairs, 60), dict.fromkeys(range(50), 1), 10).error_bound == 0
