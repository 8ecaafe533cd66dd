"""Draws the weights: as a matrix, or for a model of images as one filter for each hidden unit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._model import RBM
from hardplus._report.findings import LARGEST_DRAWN
from hardplus._report.plots import decade_ticks, matplotlib, say
from hardplus._support.arguments import whole_number
from hardplus._support.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ImageShape = tuple[int, int] | Literal["auto"] | None

_MOST_ROWS, _MOST_COLUMNS, _MOST_FILTERS, _MOST_NAMES = 256, 512, 128, 48
_LONGEST_NAME = 20
_MNIST_SIDE, _SMALLEST_SIDE = 28, 8
# Colours go by the logarithm if the largest weight is this many times a small one.
_WIDE_RANGE = 16


def image_shape_of(model: RBM, asked: ImageShape) -> tuple[int, int] | None:
    if asked is None or (isinstance(asked, str) and asked == "auto"):
        side = math.isqrt(model.visible)
        return (side, side) if asked and _is_of_images(model, side) else None
    if not isinstance(asked, tuple | list) or len(asked) != 2:
        raise InputError(f"image_shape must be (rows, columns), 'auto' or None, not {asked!r}")
    rows, columns = (whole_number(side, "each side of an image", 1) for side in asked)
    if rows * columns != model.visible:
        raise InputError(f"an image of {rows} x {columns} has {rows * columns} pixels, not the model's {model.visible}")
    return rows, columns


def _is_of_images(model: RBM, side: int) -> bool:
    """A square number of bits is not enough, as parity:64 shows: a pixel's weights must resemble those below it."""
    if side * side != model.visible or side < _SMALLEST_SIDE or model.certificate or not model.max_weight:
        return False
    filters = _strongest_filters(model) / model.max_weight
    filters -= filters.mean(axis=1, keepdims=True)
    return side == _MNIST_SIDE or bool((filters[:, side:] * filters[:, :-side]).sum() > 0.15 * (filters**2).sum())


def draw_weights(ax: Axes, model: RBM, shape: tuple[int, int] | None) -> None:
    if not model.max_weight:
        say(ax, "No weights: the visible units are independent")
    elif shape is None:
        _draw_matrix(ax, model)
    else:
        _draw_filters(ax, model, shape)


def weights_height(model: RBM, shape: tuple[int, int] | None, width: float) -> float:
    """Return the inches that the picture needs."""
    if not model.max_weight:
        return 0.6
    if shape is None:
        return max(0.8 + 0.11 * model.visible, 2.4) if model.visible <= _MOST_NAMES else 4.4
    rows, columns = _filter_grid(model, shape)
    return min(max(0.9 * width * rows * shape[0] / (columns * shape[1]), 2.0), 6.0)


def weights_caption(model: RBM, shape: tuple[int, int] | None) -> str:
    if not model.max_weight:
        return "Only the biases shape this model."
    colours = "Red weights are positive and blue ones negative."
    if shape is not None:
        which = f"The {_MOST_FILTERS} strongest are shown. " * (model.hidden > _MOST_FILTERS)
        return f"Each tile is one hidden unit's weights, as an image of {shape[0]} by {shape[1]}. {which}{colours}"
    is_pooled = model.visible > _MOST_ROWS or model.hidden > _MOST_COLUMNS
    pooled = "A cell stands for many weights, and shows the largest. " * is_pooled
    return f"Rows are visible units and columns are hidden units. {pooled}{colours}"


def _filter_grid(model: RBM, shape: tuple[int, int]) -> tuple[int, int]:
    """Return the rows and columns of filters that make a wide picture, with few places empty."""
    count = min(max(model.hidden, 1), _MOST_FILTERS)
    rows = min(max(round(math.sqrt(count * shape[1] / shape[0] / 2.2)), 1), count)
    return rows, -(-count // rows)


def _strongest_filters(model: RBM) -> Floats:
    """Return shape (units, visible), in the model's order."""
    weights: Any = model.weights
    units = np.sort(np.argsort(-abs(weights).sum(axis=0), kind="stable")[:_MOST_FILTERS])
    chosen = weights[:, units].T
    return np.array(chosen if isinstance(chosen, np.ndarray) else chosen.toarray())


def tiled(images: Floats, shape: tuple[int, int], grid: tuple[int, int]) -> Floats:
    """Lay flat images out in so many rows and columns, with a line of NaN between them."""
    (rows, columns), height, width = grid, shape[0] + 1, shape[1] + 1
    tiles = np.full((rows * columns, height, width), np.nan)
    tiles[: len(images), :-1, :-1] = images.reshape(-1, *shape)
    return tiles.reshape(rows, columns, height, width).swapaxes(1, 2).reshape(rows * height, -1)[:-1, :-1]


def _draw_filters(ax: Axes, model: RBM, shape: tuple[int, int]) -> None:
    filters = _strongest_filters(model)
    sheet = tiled(filters, shape, _filter_grid(model, shape))
    # A few outliers would leave every other pixel pale.
    limit = min(float(np.quantile(np.abs(filters), 0.995)) or model.max_weight, LARGEST_DRAWN)
    norm = matplotlib("colors").Normalize(-limit, limit)
    _show(ax, sheet, norm, None, extend="both" if limit < model.max_weight else "neither")
    ax.set_aspect("equal")
    ax.set_axis_off()


def _draw_matrix(ax: Axes, model: RBM) -> None:
    cells, largest, colors = _pooled(model), min(model.max_weight, LARGEST_DRAWN), matplotlib("colors")
    small = max(float(np.quantile(np.abs(cells[cells != 0]), 0.25)), largest * 1e-6, 1 / LARGEST_DRAWN)
    norm, ticks = colors.Normalize(-largest, largest), None
    if largest > _WIDE_RANGE * small:
        linear = 10.0 ** math.floor(math.log10(small))
        norm, ticks = colors.SymLogNorm(linear, vmin=-largest, vmax=largest), decade_ticks(linear, largest)
    _show(ax, cells, norm, (0.5, model.hidden + 0.5, model.visible + 0.5, 0.5), ticks=ticks)
    ax.set_aspect("auto")
    ax.set_xlabel("hidden unit")
    ax.locator_params(integer=True, min_n_ticks=1)
    if model.visible > _MOST_NAMES:
        ax.set_ylabel("visible unit")
        return
    names = [printable(name) for name in model.names]
    labels = [name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names]
    size = "small" if model.visible <= _MOST_NAMES // 2 else "x-small"
    ax.set_yticks(range(1, model.visible + 1), labels, fontsize=size, parse_math=False, usetex=False)


def _pooled(model: RBM) -> Floats:
    """Return the weights in cells that each keep their largest. A mean would wash out a sparse matrix."""
    rows, columns = min(model.visible, _MOST_ROWS), min(model.hidden, _MOST_COLUMNS)
    if isinstance(model.weights, np.ndarray):
        tops, lefts = -(-np.arange(rows) * model.visible // rows), -(-np.arange(columns) * model.hidden // columns)
        high, low = (
            extreme.reduceat(extreme.reduceat(model.weights, lefts, axis=1), tops)
            for extreme in (np.maximum, np.minimum)
        )
    else:
        entries, (high, low) = model.weights.tocoo(), np.zeros((2, rows, columns))
        variables, units = (np.asarray(places, dtype=np.int64) for places in entries.coords)
        cells = variables * rows // model.visible, units * columns // model.hidden
        np.maximum.at(high, cells, entries.data)
        np.minimum.at(low, cells, entries.data)
    return np.where(high >= -low, high, low)


def _show(ax: Axes, cells: Floats, norm: Any, extent: tuple[float, float, float, float] | None, **key: Any) -> None:
    cells = np.clip(cells, -LARGEST_DRAWN, LARGEST_DRAWN)
    image = ax.imshow(cells, cmap="RdBu_r", norm=norm, interpolation="none", origin="upper", extent=extent)
    ax.grid(visible=False)
    bar = ax.figure.colorbar(image, ax=ax, label="weight", fraction=0.03, pad=0.02, **key)
    bar.ax.spines["outline"].set_visible(False)
