"""Draws what was measured of a model. Each `draw_` function fills one matplotlib axis."""

from __future__ import annotations

import base64
import io
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._report.findings import CHAINS, Comparison, Mixing, Sizes
from hardplus._support.arguments import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, GREY, PALE = "#1f2733", "#6b7686", "#eef1f5"
BLUE, ORANGE, GREEN, RED = "#2166ac", "#d9730d", "#1b7f5a", "#b2182b"
_PAGE_SETTINGS = {
    "font.size": 10,
    "axes.edgecolor": "#c3cad4",
    "axes.labelcolor": INK,
    "text.color": INK,
    "xtick.color": GREY,
    "ytick.color": GREY,
    # The same page gives the same bytes.
    "svg.hashsalt": "hardplus",
    # The browser has fonts for more scripts than matplotlib has.
    "svg.fonttype": "none",
}
# Beyond this ratio of the largest value to the interesting ones, a linear axis would hide those.
_WIDE_RANGE = 30
_SHORTEST_BAR = 100
_MOST_VECTOR_DOTS = 300


def draw_sizes(ax: Axes, sizes: Sizes) -> None:
    rows = [
        ("lower bound", sizes.lower.units, GREEN),
        ("this model", sizes.hidden, BLUE),
        ("Martens et al., n² + 1", sizes.paper, GREY),
        ("a unit per allowed state", None if sizes.paper else sizes.allowed_states, GREY),
    ]
    labels, counts, colours = zip(*(row for row in rows if row[1] is not None), strict=True)
    bars = ax.barh(labels, [float(count) for count in counts], color=colours, height=0.62)
    ax.bar_label(bars, [f"{count:,}" for count in counts], padding=4)
    if max(counts) > _SHORTEST_BAR * max(sizes.hidden, 1):
        ax.set_xscale("symlog", linthresh=1, linscale=0.6)
        ax.set(xlim=(0, float(max(counts)) ** 1.15), xlabel="hidden units, logarithmic")
    else:
        ax.set(xlim=(0, 1.15 * max(*counts, 1)), xlabel="hidden units")
        ax.locator_params("x", integer=True, nbins="auto")
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params("y", length=0, labelcolor=INK)
    tidy(ax)


def draw_comparison(ax: Axes, comparison: Comparison) -> None:
    """Rank the allowed states and then the forbidden ones, giving each kind half the width however rare it is."""
    claim, values, wanted, marked, is_complete, shift = comparison
    values, model = values - shift, f"model g{_less(shift)}"
    if not len(values):
        say(ax, "No state to show")
        return
    allowed, forbidden = _ranked(comparison)
    middle = 0.5 if len(allowed) and len(forbidden) else float(len(allowed) > 0)
    places = np.empty(len(values))
    places[allowed], places[forbidden] = _spread(len(allowed), 0, middle), _spread(len(forbidden), middle, 1)

    if claim.kind == "margin":
        levels = [claim.size, -claim.size]
        ax.hlines(levels, [0, middle], [middle, 1], colors=INK, linewidth=1, zorder=3, label="margin")
    elif len(allowed):
        edges = np.linspace(0, middle, len(allowed) + 1)
        ax.stairs(wanted[allowed], edges, baseline=None, color=INK, linewidth=1, zorder=3, label="target f")
    _dots(ax, places[allowed], values[allowed], BLUE, model)
    _dots(ax, places[forbidden], values[forbidden], ORANGE, None if len(allowed) else model)
    _ring(ax, places[marked], values[marked])
    ax.axvspan(middle, 1, color=PALE, zorder=0, linewidth=0)

    groups = [(middle / 2, len(allowed), "allowed"), ((1 + middle) / 2, len(forbidden), "forbidden")]
    extent = "" if is_complete else " shown"
    shown = [(place, f"{kind} states: {count:,}{extent}") for place, count, kind in groups if count]
    ax.set_xticks([place for place, _ in shown], [label for _, label in shown])
    ax.tick_params("x", length=0, labelcolor=INK)
    ax.set(xlim=(0, 1), ylabel="log-weight")
    near = claim.size if claim.kind == "margin" else float(np.abs(wanted[allowed]).max(initial=1.0))
    _fit_scale(ax, values, near)
    tidy(ax)


def draw_errors(ax: Axes, comparison: Comparison) -> None:
    claim, values, wanted, marked, _, shift = comparison
    allowed, _ = _ranked(comparison)
    if not len(allowed):
        say(ax, "No allowed state to show")
        return
    places, errors = np.arange(1.0, len(allowed) + 1), values[allowed] - wanted[allowed] - shift
    ax.axhspan(-claim.size, claim.size, color=GREEN, alpha=0.12, linewidth=0, label=f"within {claim}")
    within = np.abs(errors) <= claim.size
    _dots(ax, places[within], errors[within], BLUE, None)
    _dots(ax, places[~within], errors[~within], RED, "outside")
    _ring(ax, places[marked[allowed]], errors[marked[allowed]])
    ax.set(
        xlim=(0, len(allowed) + 1), xlabel="allowed states, likeliest first", ylabel=f"g \N{MINUS SIGN} f{_less(shift)}"
    )
    ax.locator_params("x", integer=True)
    if not _fit_scale(ax, errors, claim.size):
        reach = 1.3 * max(claim.size, float(np.abs(errors).max()))
        ax.set_ylim(-reach, reach)
    tidy(ax)


def draw_mixing(ax: Axes, mixing: Mixing) -> None:
    if mixing.correlations is None:
        say(ax, f"All {CHAINS} chains stood in one state")
        return
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.fill_between(mixing.lags, mixing.correlations, color=BLUE, alpha=0.1, linewidth=0)
    ax.plot(mixing.lags, mixing.correlations, "o-", color=BLUE, markersize=3.5, label=f"{CHAINS} chains of block Gibbs")
    if mixing.relaxation_time is not None:
        slowest = (1 - 1 / mixing.relaxation_time) ** mixing.lags
        ax.plot(mixing.lags, slowest, "--", color=INK, linewidth=1, label="slowest mode, exact")
    ax.set(xscale="log", ylim=(-0.1, 1.08), xlabel="sweeps apart", ylabel="autocorrelation")
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.tick_params("x", which="minor", labelbottom=False)
    tidy(ax)


def _less(shift: float) -> str:
    sign = "+" if shift < 0 else "\N{MINUS SIGN}"
    return f" {sign} {abs(shift):.6g}" * bool(shift)


def _ranked(comparison: Comparison) -> tuple[Ints, Ints]:
    """Return the allowed states and the forbidden ones, by falling f and then by falling g."""
    keys = (-comparison.model,) if comparison.claim.kind == "margin" else (-comparison.model, -comparison.target)
    order = np.lexsort(keys)
    return order[comparison.allowed[order]], order[~comparison.allowed[order]]


def _spread(count: int, start: float, stop: float) -> Floats:
    return start + (stop - start) * (np.arange(count) + 0.5) / max(count, 1)


def _dots(ax: Axes, places: Floats, values: Floats, colour: str, label: str | None) -> None:
    if len(places):
        is_crowd = len(places) > _MOST_VECTOR_DOTS
        ax.plot(places, values, "o", color=colour, markersize=4 if is_crowd else 5, label=label, rasterized=is_crowd)


def _ring(ax: Axes, places: Floats, values: Floats) -> None:
    if len(places):
        style = {"markersize": 12, "markerfacecolor": "none", "markeredgewidth": 1.8, "clip_on": False, "zorder": 4}
        ax.plot(places, values, "o", color=RED, label="counterexample")[0].set(**style)


def _fit_scale(ax: Axes, values: Floats, near: float) -> bool:
    """Go logarithmic beyond `near` if the values reach much further, and say whether they do."""
    largest = float(np.abs(values).max())
    if largest <= _WIDE_RANGE * near:
        return False
    linear = 10.0 ** math.ceil(math.log10(max(near, largest * 1e-12)))
    ax.set_yscale("symlog", linthresh=linear)
    ax.set_yticks(decade_ticks(linear, largest))
    ax.set_ylim(min(2 * float(values.min()), -1.5 * linear), max(2 * float(values.max()), 1.5 * linear))
    return True


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "plot", "drawing")


def as_picture(draw: Callable[[Figure], object], size: tuple[float, float], format: str) -> bytes:
    """Draw a file of this many inches, whatever the user's matplotlib settings and backend are."""
    with matplotlib("style").context(["default", _PAGE_SETTINGS]), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, buffer = matplotlib("figure").Figure(figsize=size, layout="constrained"), io.BytesIO()
        draw(figure)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) if format == "svg" else None
        figure.savefig(buffer, format=format, dpi=144, metadata=metadata)
    return buffer.getvalue()


def as_data_url(draw: Callable[[Axes], object], size: tuple[float, float]) -> str:
    picture = as_picture(lambda figure: draw(figure.add_subplot()), size, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(picture).decode()


def decade_ticks(linear: float, largest: float) -> list[float]:
    """Return a few ticks for a scale that is logarithmic beyond `linear`. Matplotlib's own crowd around zero."""
    first, last = round(math.log10(linear)), math.floor(math.log10(largest))
    stride = 1 + max(last - first, 0) // 4
    # Where decades are skipped they are narrow, and the first would touch the zero.
    powers = [10.0**power for power in range(first if stride == 1 else first + stride, last + 1, stride)]
    return [*(-power for power in reversed(powers)), 0.0, *powers]


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0, handletextpad=0.4)


def say(ax: Axes, message: str) -> None:
    """Fill a plot that has nothing to show."""
    ax.text(0.5, 0.5, message, color=GREY, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
