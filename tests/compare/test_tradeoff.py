"""The error against a model's size: each model holds what is said of it, and none beats a lower bound."""

from pathlib import Path

import numpy as np
import oracle
import pytest
from matplotlib.figure import Figure

import hardplus

TABLE = np.random.default_rng(0).normal(0, 2, 16)


@pytest.fixture(scope="module")
def result():
    return hardplus.tradeoff(TABLE, eps=[0.01, 10, 1], time_limit=1.5)


def test_each_model_has_its_stated_size_and_error_and_does_better_than_the_last(result):
    for front, size in [(result.by_units, "hidden"), (result.by_weight, "max_weight")]:
        for each in front:
            assert np.abs(oracle.log_weights(each.model) - TABLE).max() <= each.error_bound
            assert (each.hidden, each.max_weight) == (each.model.hidden, each.model.max_weight)
        assert np.all(np.diff([getattr(each, size) for each in front]) > 0)
        assert np.all(np.diff([each.error_bound for each in front]) < 0)
        assert front[-1].error_bound <= 0.01
    assert max(each.hidden for each in result.by_weight) <= result.max_units


def test_the_floors_are_those_of_bound_and_lie_below_every_model(result):
    for floor in result.lower_bounds:
        assert floor.hidden == hardplus.bound(TABLE, eps=floor.eps).lower_bound
        assert all(each.hidden >= floor.hidden for each in result.by_units if each.error_bound <= floor.eps)
        if floor.max_weight:
            below, above = (hardplus.bound(TABLE, eps=floor.eps, max_weight=floor.max_weight * by) for by in (1, 1.02))
            assert below.lower_bound > result.max_units >= above.lower_bound
            assert all(each.max_weight > floor.max_weight for each in result.by_weight if each.error_bound <= floor.eps)


def test_the_plot_shows_the_models_and_the_floors(result):
    left, right = hardplus.plot_tradeoff(result, Figure()).axes
    lines = {line.get_label(): line for line in left.lines}
    assert list(lines["models found"].get_xdata()) == [each.hidden for each in result.by_units]
    assert list(lines["lower bound"].get_xdata()[:-1]) == [floor.hidden for floor in result.lower_bounds]
    assert list(right.lines[-1].get_xdata()) == [each.max_weight for each in result.by_weight]
    with pytest.raises(hardplus.InputError, match="takes a matplotlib figure"):
        hardplus.plot_tradeoff(result, left)


def test_the_command_writes_the_plot_and_its_numbers(cli):
    fields = cli("tradeoff", "parity:3", "--eps", "0.01", "--time-limit", "0.2", "-o", "plot.svg", "--json").json
    assert "hidden units" in Path(fields["path"]).read_text(encoding="utf-8")
    assert (fields["lower_bounds"][0]["hidden"], fields["by_units"][-1]["hidden"]) == (2, fields["max_units"])


def test_ctrl_c_ends_the_whole_search_and_keeps_what_was_found(monkeypatch):
    calls = []

    def interrupt(*_):
        calls.append(None)
        raise KeyboardInterrupt

    monkeypatch.setattr("hardplus._compiler.portfolio.whole_fits", interrupt)
    result = hardplus.tradeoff("parity:4", time_limit=100)
    assert (len(calls), len(result.by_units)) == (1, 1)
    assert result.warnings == ("the search ended before every error was tried",)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["parity:4", "-o", "plot.doc"], 2, ".svg, .png, .pdf"),
        (["parity:4", "--eps", "0"], 2, "eps must be a positive"),
        (["symmetric:-inf,-inf"], 2, "allows no state"),
        (["parity:8", "--eps", "0.001", "--max-units", "2"], 3, "impossible"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(cli, arguments, code, cause):
    run = cli("tradeoff", *arguments)
    assert (run.code, run.out) == (code, "")
    assert cause in run.err
