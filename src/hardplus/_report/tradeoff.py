"""Draws the error that was reached against a model's size, above the region that the lower bounds rule out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hardplus._compare.tradeoff import Floor, Reached
from hardplus._report.plots import BLUE, GREEN, tidy
from hardplus._support.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SIZE = (9.6, 3.8)
# The axis ends so many times below the least error that was asked for. Models that do better lie on its edge.
_DEPTH = 30
# Beyond this ratio of the largest size to the least, a linear axis would crowd the small ones.
_WIDE_RANGE = 30

# A size, and an error.
_Point = tuple[float, float]


def draw_tradeoff(
    figure: Figure, by_units: Sequence[Reached], by_weight: Sequence[Reached], floors: Sequence[Floor], max_units: int
) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    bottom = floors[-1].eps / _DEPTH
    left.set(yscale="log", ylim=(bottom, 2 * floors[0].eps), ylabel="proven error")
    reached = [(float(each.hidden), each.error_bound) for each in by_units]
    _draw_side(left, reached, [(floor.hidden, floor.eps) for floor in floors], bottom)
    left.set_xlabel("hidden units")
    if left.get_xscale() == "linear":
        left.locator_params("x", integer=True)
    reached = [(each.max_weight, each.error_bound) for each in by_weight]
    _draw_side(right, reached, [(floor.max_weight, floor.eps) for floor in floors if floor.max_weight], bottom)
    right.set_xlabel(f"largest weight, with at most {counted(max_units, 'hidden unit')}")


def _draw_side(ax: Axes, reached: list[_Point], floors: list[_Point], bottom: float) -> None:
    sizes = [size for size, _ in reached + floors if size] or [1.0]
    least = 10.0 ** math.floor(math.log10(min(sizes)))
    if is_wide := max(sizes) > _WIDE_RANGE * min(sizes):
        ax.set_xscale("symlog", linthresh=least, linscale=0.5)
    end = max(sizes) * (1.5 if is_wide else 1.1)
    ax.set_xlim(-0.1 * least if is_wide else -0.02 * end, end)

    if any(size for size, _ in floors):
        needs, errors = zip(*floors, (floors[-1][0], bottom), strict=True)
        ax.fill_betweenx(errors, 0, needs, step="post", color=GREEN, alpha=0.13, linewidth=0)
        ax.plot(needs, errors, drawstyle="steps-pre", color=GREEN, linewidth=1.2, label="lower bound")
    places, errors = zip(*((size, max(error, bottom)) for size, error in reached), strict=True)
    ax.plot([*places, end], [*errors, errors[-1]], drawstyle="steps-post", color=BLUE, linewidth=1.2)
    ax.plot(places, errors, "o", color=BLUE, markersize=5, clip_on=False, label="models found")
    if (lowest := reached[-1][1]) < bottom:
        ax.annotate(f"{lowest:.1g}", (places[-1], bottom), (4, 5), textcoords="offset points", color=BLUE)
    tidy(ax)
