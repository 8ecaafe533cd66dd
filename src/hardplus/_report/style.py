"""The look that the plots share, and their way into a page."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hardplus._support.arguments import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, GREY, PALE = "#1f2733", "#6b7686", "#eef1f5"
BLUE, ORANGE, GREEN, RED = "#2166ac", "#d9730d", "#1b7f5a", "#b2182b"
# What an axis can span without overflowing.
LARGEST_DRAWN = 1e300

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


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "plot", "drawing")


def as_data_url(draw: Callable[["Axes"], object], size: tuple[float, float]) -> str:
    """Draw an SVG of this many inches, whatever the user's matplotlib settings and backend are."""
    with matplotlib("style").context(["default", _PAGE_SETTINGS]), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, buffer = matplotlib("figure").Figure(figsize=size, layout="constrained"), io.BytesIO()
        draw(figure.add_subplot())
        figure.savefig(buffer, format="svg", dpi=144, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def decade_ticks(linear: float, largest: float) -> list[float]:
    """Return a few ticks for a scale that is logarithmic beyond `linear`. Matplotlib's own crowd around zero."""
    first, last = round(math.log10(linear)), math.floor(math.log10(largest))
    stride = 1 + max(last - first, 0) // 4
    # Where decades are skipped they are narrow, and the first would touch the zero.
    powers = [10.0**power for power in range(first if stride == 1 else first + stride, last + 1, stride)]
    return [*(-power for power in reversed(powers)), 0.0, *powers]


def tidy(ax: "Axes", *, legend: bool = True) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    if legend and ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0, handletextpad=0.4)


def say(ax: "Axes", message: str) -> None:
    """Fill a plot that has nothing to show."""
    ax.text(0.5, 0.5, message, color=GREY, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
