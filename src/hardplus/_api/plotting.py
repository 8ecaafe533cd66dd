"""The report's plots, one by one. Each draws on `ax`, or else on a new pyplot figure, and returns the axis."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hardplus._api.arguments import TargetLike, as_model
from hardplus._api.jobs import as_softplus
from hardplus._api.questions import Question
from hardplus._core.errors import ConventionWarning, InputError
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._report.comparison import Comparison, compare
from hardplus._report.mixing import measure_mixing
from hardplus._report.plots import draw_comparison, draw_errors, draw_mixing, draw_sizes
from hardplus._report.sizes import sizes_of
from hardplus._report.style import matplotlib
from hardplus._report.weights import ImageShape, draw_weights, image_shape_of
from hardplus._support.arguments import Seed, as_seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_weights(model: RBM | PathLike, ax: "Axes | None" = None, *, image_shape: ImageShape = "auto") -> "Axes":
    """Draw the weights, with a colour bar.

    Args:
        model: an `RBM` or a model file.
        ax: the matplotlib axis to draw on. By default, that of a new figure.
        image_shape: (rows, columns) draws each hidden unit as an image, and None draws the matrix. "auto" draws
            images if the model seems to have been trained on square ones.
    """
    loaded = as_model(model)
    return _drawn(ax, draw_weights, loaded, image_shape_of(loaded, image_shape))


def plot_size(
    model: RBM | PathLike,
    target: TargetLike,
    ax: "Axes | None" = None,
    *,
    eps: float | None = None,
    margin: float | None = None,
) -> "Axes":
    """Draw the hidden units beside the lower bound for the claim, and the paper's count. It checks no claim."""
    question = _question(model, target, eps, margin)
    return _drawn(ax, draw_sizes, sizes_of(question.model, question.target._graph, question.claim, question.witness))


def plot_comparison(
    model: RBM | PathLike,
    target: TargetLike,
    ax: "Axes | None" = None,
    *,
    eps: float | None = None,
    margin: float | None = None,
) -> "Axes":
    """Draw the model's log-weight against the target's, or against a margin, on every state or a few thousand."""
    return _drawn(ax, draw_comparison, _compared(_question(model, target, eps, margin)))


def plot_errors(
    model: RBM | PathLike, target: TargetLike, ax: "Axes | None" = None, *, eps: float | None = None
) -> "Axes":
    """Draw g - f, and the band of `eps`, on the allowed states of `plot_comparison`."""
    return _drawn(ax, draw_errors, _compared(_question(model, target, eps, None)))


def plot_mixing(model: RBM | PathLike, ax: "Axes | None" = None, *, seed: Seed = 0) -> "Axes":
    """Draw the autocorrelation of block Gibbs on a softplus model, and for a small one its exact slowest mode."""
    return _drawn(ax, draw_mixing, measure_mixing(as_softplus(model), as_seed(seed)))


def _question(model: RBM | PathLike, target: TargetLike, eps: float | None, margin: float | None) -> Question:
    question = Question.of(model, target, eps, margin)
    for warning in question.target.warnings:
        warnings.warn(warning, ConventionWarning, stacklevel=3)
    return question


def _compared(question: Question) -> Comparison:
    return compare(question.model, question.target._graph, question.claim, question.witness, None)


def _drawn(ax: "Axes | None", draw: Callable[..., None], *subjects: Any) -> "Axes":
    axis: Axes = matplotlib("pyplot").subplots(layout="constrained")[1] if ax is None else ax
    if not issubclass(type(axis), matplotlib("axes").Axes):
        raise InputError(f"ax must be one matplotlib axis, not a {type(ax).__name__}")
    draw(axis, *subjects)
    return axis
