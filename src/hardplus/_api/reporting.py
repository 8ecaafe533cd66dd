"""The report on a model, and its plots one by one."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from hardplus._api.arguments import NO_TARGET_OPTIONS, Encodings, Evidence, TargetLike, as_model, as_reading, name_of
from hardplus._api.describing import described, distance, rows_to_score
from hardplus._api.jobs import as_softplus
from hardplus._api.verifying import Question
from hardplus._checker.verdict import Statement
from hardplus._core.arrays import Bits
from hardplus._core.errors import ConventionWarning, InputError, LimitError, UnsatisfiableError
from hardplus._formats.atomic import check_distinct, check_writable, write_atomically
from hardplus._formats.source import PathLike
from hardplus._formats.targets import opened_once
from hardplus._model import RBM, as_rbm
from hardplus._prover.verifying import Verification
from hardplus._report.findings import compare, measure_mixing, sizes_of
from hardplus._report.page import Checked, as_argument, render
from hardplus._report.plots import draw_comparison, draw_errors, draw_mixing, draw_sizes, matplotlib
from hardplus._report.weights import ImageShape, draw_weights, image_shape_of
from hardplus._support.arguments import Seed, as_seed
from hardplus._support.budget import Progress
from hardplus._support.display import tag

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Report:
    """A page about a model. A notebook shows it.

    Attributes:
        html: the page, complete in itself.
        verification: the checker's answer, or None without a target. Each of its attributes is the report's too.
        lower_bound: as in `bound`, or None without a target.
        path: the file that the page was written to, if any.
        warnings: where the model or the target may not have been read as it was meant.
        log_z, mean_log_likelihood: for a trained model, its ln Z, and its score of the rows if there are any.
        exact: whether those two are sums, and not estimates.
    """

    html: str = field(repr=False)
    verification: Verification | None
    lower_bound: int | None
    path: str | None = None
    warnings: tuple[str, ...] = ()
    log_z: float | None = None
    mean_log_likelihood: float | None = None
    exact: bool | None = None

    def __getattr__(self, name: str) -> Any:
        if name in Verification.__dataclass_fields__:
            return getattr(self.verification, name, None)
        raise AttributeError(f"'Report' object has no attribute {name!r}")

    @property
    def verdict(self) -> str | None:
        return None if self.verification is None else self.verification.verdict

    def _repr_html_(self) -> str:
        # In a frame, the page's style and the notebook's leave each other alone.
        page, style = " ".join(self.html.splitlines()), "width:100%;height:720px;border:0"
        return tag("iframe", srcdoc=page, sandbox="", title="hardplus report", style=style).html


def report(
    model: RBM | PathLike,
    target: TargetLike | None = None,
    *,
    output: PathLike | None = None,
    eps: float | None = None,
    margin: float | None = None,
    ground_state: bool = False,
    image_shape: ImageShape = "auto",
    seed: Seed = 0,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
    progress: Progress | None = None,
) -> Report:
    """Describe a model on one HTML page, and check it against the target, if it has one. It needs the plot extra.

    The page of a trained model has its log Z, its likelihood of any rows, samples, and the use of its hidden units.

    >>> import hardplus
    >>> model = hardplus.compile("parity:3", margin=1, activation="hardplus", method="construct").model
    >>> hardplus.report(model, "parity:3", margin=1, output="parity.html").verdict
    'proved'

    Args:
        model: an `RBM` or a model file.
        target: as in `verify`; or rows of data, which are scored unless a claim is stated.
        output: a file for the page.
        eps, margin, ground_state: the claim, as in `verify`.
        image_shape: as in `plot_weights`.
        seed: for the samples, any estimate, and the chains that show the mixing.
        format: the format of the target's file, as in `load_target`. The page is always HTML.
        beta, pla_output, evidence, encoding: as in `load_target`.
        progress: as in `verify`.
    """
    seed = as_seed(seed)
    options = {"format": format, "beta": beta, "pla_output": pla_output, "evidence": evidence, "encoding": encoding}
    if output is not None:
        check_writable(output)
        check_distinct(output, model, "the report would overwrite its own model")
        check_distinct(output, target, "the report would overwrite its own target")
    matplotlib("figure")
    reading = as_reading(model)
    loaded, source = reading.model, None if target is None else opened_once(target)
    shape, checked, trained, cautions = image_shape_of(loaded, image_shape), None, None, reading.warnings
    is_stated = (eps, margin, ground_state, options | {"format": None}) != (None, None, False, NO_TARGET_OPTIONS)
    data = None if source is None or is_stated else rows_to_score(loaded, source, format)
    if data is not None:
        trained = described(loaded, data[0], name_of(target), seed)
        source, options, cautions = None, dict(NO_TARGET_OPTIONS), cautions + data[1]
    if source is not None or loaded.target is not None:
        question = Question.of(reading, source, eps, margin, ground_state=ground_state, **options)
        checked = _checked(question, _as_typed(target, options) if source is not None else (), seed, progress)
        cautions += checked.verification.warnings
    elif is_stated or options["format"] is not None:
        raise InputError("eps, margin and the target options are about a target, and none was given or is carried")
    elif trained is None and loaded.activation.is_soft and loaded.certificate is None:
        try:
            trained = described(loaded, None, None, seed)
        except LimitError as error:
            cautions += (f"log Z is not shown: {error}",)

    cautions = tuple(dict.fromkeys(cautions + (trained.log_z.warnings if trained else ())))
    html = render(loaded, name_of(model), checked, trained, cautions, shape, seed)
    if output is not None:
        write_atomically(output, html.encode())
    result = Report(html, checked and checked.verification, checked and checked.lower_bound, name_of(output), cautions)
    if trained is None:
        return result
    likelihood = trained.score.mean_log_likelihood if trained.score else None
    return replace(result, log_z=trained.log_z.value, mean_log_likelihood=likelihood, exact=trained.log_z.exact)


def _checked(question: Question, arguments: tuple[str, ...], seed: int, progress: Progress | None) -> Checked:
    verification = question.verify(progress)
    checked = Checked(question.target, question.statement.claim, verification, arguments)
    if verification.verdict == "refuted" and checked.claim.kind == "eps":
        found = distance(as_rbm(question.statement.model), question.target, seed)
        checked = checked._replace(distances=found._in_words() if found else None)
    if not question.is_about_each_state:
        return checked
    try:
        witness = question.witness
    except UnsatisfiableError:
        # The checker has given a verdict all the same, and it deserves its page.
        witness = None
    comparison = compare(question.statement, witness, verification.counterexample)
    return checked._replace(sizes=sizes_of(question.statement, witness), comparison=comparison)


def _as_typed(target: object, options: Mapping[str, object]) -> tuple[str, ...]:
    stated = {name: value for name, value in options.items() if value != NO_TARGET_OPTIONS[name]}
    if isinstance(evidence := stated.get("evidence"), Mapping):
        pairs = (f"{name}={int(value) if value in (0, 1) else value}" for name, value in evidence.items())
        stated["evidence"] = ",".join(pairs) or "none"
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in stated.items())
    return as_argument(name_of(target) or "TARGET"), *flags


def plot_weights(model: RBM | PathLike, ax: Axes | None = None, *, image_shape: ImageShape = "auto") -> Axes:
    """Draw the weights, with a colour bar, and return the axis.

    >>> import hardplus
    >>> model = hardplus.RBM([[1, -2], [3, 0]], [0, 0], [0, 0])
    >>> hardplus.plot_weights(model).figure.savefig("weights.svg")

    Args:
        model: an `RBM` or a model file.
        ax: the matplotlib axis to draw on. By default, that of a new pyplot figure. Every plot takes it.
        image_shape: (rows, columns) draws each hidden unit as an image, and None draws the matrix. "auto" draws
            images if the model seems to have been trained on square ones.
    """
    loaded = as_model(model)
    return _drawn(ax, draw_weights, loaded, image_shape_of(loaded, image_shape))


def plot_size(
    model: RBM | PathLike,
    target: TargetLike | None = None,
    ax: Axes | None = None,
    *,
    eps: float | None = None,
    margin: float | None = None,
) -> Axes:
    """Draw the hidden units beside the lower bound for the claim, and the paper's count. It checks no claim.

    >>> import hardplus
    >>> model = hardplus.compile("parity:4", method="construct").model
    >>> hardplus.plot_size(model, "parity:4").get_xlabel()
    'hidden units'
    """
    return _drawn(ax, draw_sizes, sizes_of(*_with_witness(model, target, eps, margin)))


def plot_comparison(
    model: RBM | PathLike,
    target: TargetLike | None = None,
    ax: Axes | None = None,
    *,
    eps: float | None = None,
    margin: float | None = None,
) -> Axes:
    """Draw the model's log-weight against the target's, or against a margin, on every state or a few thousand.

    >>> import hardplus
    >>> model = hardplus.compile("parity:4", method="construct").model
    >>> hardplus.plot_comparison(model, "parity:4").get_ylabel()
    'log-weight'
    """
    return _drawn(ax, draw_comparison, compare(*_with_witness(model, target, eps, margin)))


def plot_errors(
    model: RBM | PathLike, target: TargetLike | None = None, ax: Axes | None = None, *, eps: float | None = None
) -> Axes:
    """Draw g - f, and the band of `eps`, on the allowed states of `plot_comparison`.

    >>> import hardplus
    >>> model = hardplus.compile("parity:4", method="construct").model
    >>> hardplus.plot_errors(model, "parity:4").get_xlabel()
    'allowed states, likeliest first'
    """
    return _drawn(ax, draw_errors, compare(*_with_witness(model, target, eps, None)))


def plot_mixing(model: RBM | PathLike, ax: Axes | None = None, *, seed: Seed = 0) -> Axes:
    """Draw the autocorrelation of block Gibbs on a softplus model, and for a small one its exact slowest mode.

    >>> import hardplus
    >>> hardplus.plot_mixing(hardplus.RBM([[4]], [-2], [-2])).get_ylabel()
    'autocorrelation'
    """
    return _drawn(ax, draw_mixing, measure_mixing(as_softplus(model), as_seed(seed)))


def _with_witness(
    model: RBM | PathLike, target: TargetLike | None, eps: float | None, margin: float | None
) -> tuple[Statement, Bits | None]:
    question = Question.of(model, target, eps, margin)
    if not question.is_about_each_state:
        raise InputError(question.obstacle or "a claim about ground states has no such plot; see `report` or `inspect`")
    # An axis has no place for warnings. Those of the model were given when it was read.
    for warning in question.target.warnings:
        warnings.warn(warning, ConventionWarning, stacklevel=3)
    return question.statement, question.witness


def _drawn(ax: Axes | None, draw: Callable[..., None], *subjects: Any) -> Axes:
    axis: Axes = matplotlib("pyplot").subplots(layout="constrained")[1] if ax is None else ax
    if not issubclass(type(axis), matplotlib("axes").Axes):
        raise InputError(f"ax must be one matplotlib axis, not a {type(ax).__name__}")
    draw(axis, *subjects)
    return axis
