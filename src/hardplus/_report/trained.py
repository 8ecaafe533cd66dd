"""The sections about a model as a distribution: its log Z, its likelihood of rows, its samples and its hidden units.

A trained model has no claim to be proved or refuted, so these are what its page is about.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import entr, expit

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.results import LogZ, Score
from hardplus._model import RBM
from hardplus._report.parts import WIDTH, picture_of, section
from hardplus._report.plots import BLUE, INK, ORANGE, PALE, matplotlib, tidy
from hardplus._report.weights import tiled
from hardplus._support.arguments import MISSING
from hardplus._support.display import Markup
from hardplus._support.wording import counted, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A unit that tells less of a row, in bits, is idle.
_IDLE = 0.01
_IMAGE_ROWS, _IMAGES_ACROSS, _SHOWN_ROWS, _SHOWN_BITS, _MOST_BARS = 3, 12, 40, 512, 64
_MOST_CELLS = 1 << 23
_BINS = 40


class Trained(NamedTuple):
    log_z: LogZ
    # With the model's auxiliary units, if it has any, left out.
    samples: Bits
    # How the samples were drawn, and the reasons to doubt them.
    method: str
    doubts: tuple[str, ...]
    # The exact probability that each hidden unit is on, if that was in reach.
    activity: Floats | None
    # The rows that were given, which may have `MISSING` cells, and their file.
    rows: Bits | None = None
    score: Score | None = None
    path: str | None = None


def lead(trained: Trained) -> tuple[str, str]:
    """Return the page's first heading, and the words below it."""
    log_z, score = trained.log_z, trained.score
    if log_z.interval is None:
        standing = f"The natural log of the partition function is {log_z.value:.10g}, summed exactly."
    else:
        span = "{:.6g} to {:.6g}".format(*log_z.interval)
        standing = f"An exact sum would take too long here, so log Z is an estimate: {span}, at {log_z.level:.0%}."
    about = "" if log_z.exact else "about "
    if score is None:
        return f"log Z is {about}{log_z.value:.6g}", standing
    words = f"That is the mean of ln p(x) over {counted(score.rows, 'row')}"
    words += f" of {PurePath(trained.path).name}" if trained.path else ""
    words += "" if score.standard_error is None else f", with a standard error of {score.standard_error:.2g}"
    words += f". Its {counted(score.missing, 'missing cell')} got summed out" * bool(score.missing)
    return f"Log-likelihood {about}{score.mean_log_likelihood:.5g} a row", f"{words}. {standing}"


def trained_figures(trained: Trained) -> Iterator[tuple[str, str]]:
    estimated = "" if trained.log_z.exact else ", estimated"
    yield f"log Z{estimated}", f"{trained.log_z.value:.6g}"
    if trained.score is not None:
        yield f"log-likelihood{estimated}", f"{trained.score.mean_log_likelihood:.5g}"


def trained_sections(model: RBM, trained: Trained, shape: tuple[int, int] | None) -> Iterator[Markup]:
    if trained.rows is not None and trained.score is not None:
        yield _likelihood(model, trained, trained.rows, trained.score)
    if trained.samples.size:
        yield _samples(trained, None if model.auxiliary else shape)
    if model.hidden and not model.auxiliary:
        yield _units(model, trained)


def _likelihood(model: RBM, trained: Trained, rows: Bits, score: Score) -> Markup:
    ones, known = np.count_nonzero(rows == 1, axis=0), np.count_nonzero(rows != MISSING, axis=0)
    independent = -math.log(2) * float(known @ _entropy(ones / np.maximum(known, 1))) / len(rows)
    logs, least = score.log_likelihoods, int(score.log_likelihoods.argmin())
    words = (
        f"Independent bits, at these rows' own rates, would score {independent:.5g}, and fair coins "
        f"{-math.log(2) * known.sum() / len(rows):.5g}. The least likely is row {least + 1:,}, at {logs[least]:.5g}."
    )
    groups = [("the rows", logs, ORANGE)]
    if not (model.auxiliary or score.missing):
        groups.append(("the model's samples", model.log_weight(trained.samples) - trained.log_z.value, BLUE))
        words += " If the rows came from this model, they would spread as its own samples do."
    shown = picture_of("The spread of the rows' log-likelihoods", 2.4, _draw_spread, groups)
    return section("likelihood", "Likelihood", words, shown)


def _draw_spread(ax: Axes, groups: list[tuple[str, Floats, str]]) -> None:
    pooled = np.concatenate([values for _, values, _ in groups])
    margin = 1e-6 * (1 + np.abs(pooled).max())
    edges = np.linspace(pooled.min() - margin, pooled.max() + margin, _BINS + 1)
    for label, values, colour in groups:
        ax.stairs(np.histogram(values, edges)[0] / len(values), edges, fill=True, color=colour, alpha=0.5, label=label)
    ax.set(xlabel="ln p(x)", ylabel="share of rows")
    tidy(ax)


def _samples(trained: Trained, shape: tuple[int, int] | None) -> Markup:
    words = "These are exact, independent draws." if trained.method == "exact" else "These come from Markov chains."
    words += "".join(f" Note that {doubt}." for doubt in trained.doubts)
    if shape is None:
        words += " Each line is a row, and its ones are dark."
        words += f" Only the first {_SHOWN_BITS} bits are shown." * (trained.samples.shape[1] > _SHOWN_BITS)
    groups = {"Samples of the model": trained.samples}
    if trained.rows is not None:
        # Evenly spaced, since data is often sorted by class.
        groups["Some of the rows"] = trained.rows[:: max(1, len(trained.rows) // _SHOWN_ROWS)]
    height = 2.0 if shape is None else min(0.3 + WIDTH * _IMAGE_ROWS * shape[0] / (_IMAGES_ACROSS * shape[1]), 4.0)
    pictures = (picture_of(title, height, _draw_rows, title, rows, shape) for title, rows in groups.items())
    return section("samples", "Samples", words, *pictures)


def _draw_rows(ax: Axes, title: str, rows: Bits, shape: tuple[int, int] | None) -> None:
    cells = np.where(rows[:_SHOWN_ROWS] == MISSING, 0.3, rows[:_SHOWN_ROWS])
    if shape is None:
        cells = cells[:, :_SHOWN_BITS]
    else:
        cells = tiled(cells[: _IMAGE_ROWS * _IMAGES_ACROSS], shape, (_IMAGE_ROWS, _IMAGES_ACROSS))
    colours = matplotlib("colors").LinearSegmentedColormap.from_list("ones", [PALE, INK])
    ax.imshow(cells, cmap=colours, vmin=0, vmax=1, interpolation="none", aspect="equal" if shape else "auto")
    ax.set_title(title, loc="left", fontsize="medium")
    ax.set_axis_off()


def _entropy(chances: Floats) -> Floats:
    return np.asarray((entr(chances) + entr(1 - chances)) / math.log(2))


def _unit_use(model: RBM, rows: Bits) -> tuple[Floats, Floats]:
    """Return how often each hidden unit is on, and its mutual information with a row, in bits."""
    chosen = rows[:: -(-len(rows) * (model.visible + model.hidden) // _MOST_CELLS)]
    chances = expit(chosen.astype(np.float64) @ model.weights + model.hidden_bias)
    activity = chances.mean(axis=0)
    return activity, np.maximum(_entropy(activity) - _entropy(chances).mean(axis=0), 0)


def _units(model: RBM, trained: Trained) -> Markup:
    activity, information = _unit_use(model, trained.samples)
    whole = () if trained.rows is None else trained.rows[(trained.rows != MISSING).all(axis=1)]
    on_rows = _unit_use(model, np.asarray(whole)) if len(whole) else (None, None)
    idle = np.flatnonzero((information if on_rows[1] is None else np.maximum(information, on_rows[1])) < _IDLE)
    words = "A hidden unit is of use as far as its state depends on the row, which it can do by one bit at most. "
    if len(idle):
        which = listed([str(unit + 1) for unit in idle.tolist()])
        words += (
            f"Of {model.hidden:,}, those that carry under {_IDLE} bits are idle, and number {len(idle):,}: {which}."
        )
    else:
        words += (
            f"None is idle: each carries at least {_IDLE} bits{', in the model or on the rows' * bool(len(whole))}."
        )
    words += f" The model's information is estimated from {len(trained.samples):,} samples, and how often a unit is on"
    words += " is too." if trained.activity is None else " is exact."
    activity = activity if trained.activity is None else trained.activity
    return section(
        "units",
        "Use of the hidden units",
        words,
        picture_of(
            "What each hidden unit tells of a row", 2.0, _draw_units, "information, bits", information, on_rows[1]
        ),
        picture_of("How often each hidden unit is on", 2.0, _draw_units, "share of time on", activity, on_rows[0]),
    )


def _draw_units(ax: Axes, label: str, of_model: Floats, of_rows: Floats | None) -> None:
    units = np.arange(1, len(of_model) + 1)
    if is_few := len(units) <= _MOST_BARS:
        ax.bar(units, of_model, color=BLUE, width=0.7, label="in the model")
    else:
        ax.plot(units, of_model, "o", color=BLUE, markersize=2, rasterized=True, label="in the model")
    if of_rows is not None:
        ax.plot(
            units, of_rows, "o", color=ORANGE, markersize=5 if is_few else 2, rasterized=not is_few, label="on the rows"
        )
    ax.set(xlim=(0.4, len(units) + 0.6), ylim=(-0.03, 1.05), xlabel="hidden unit", ylabel=label)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    tidy(ax)
