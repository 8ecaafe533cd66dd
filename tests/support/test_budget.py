"""The budget that searches and samplers count their work against."""

import pytest

from hardplus._support.budget import Budget, SpentError


def test_a_part_spends_of_the_whole_and_stops_at_its_share():
    whole = Budget(8.0, patience=5)
    part = whole.part(0.5, patience=9)
    part.spend(3.0)
    with pytest.raises(SpentError):
        part.spend(2.0)
    assert (part.left, whole.left, part.patience) == (1.0, 5.0, 5)


def test_recorded_work_may_overrun_and_is_reported_short_of_the_end():
    ticks = []
    budget = Budget(4.0, progress=lambda done, total: ticks.append(done / total))
    budget.record(1.0)
    budget.record(9.0)
    budget.finish()
    assert (ticks, budget.left) == ([0.25, 0.999, 1.0], 0.0)
