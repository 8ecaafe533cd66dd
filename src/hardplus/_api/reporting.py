"""Writes the report on a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hardplus._api.arguments import Evidence, TargetLike, as_reading, name_of
from hardplus._api.questions import Question
from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError, LimitError, UnsatisfiableError
from hardplus._formats.atomic import check_distinct, check_writable, write_atomically
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._prover.verifying import Verification
from hardplus._report.advice import as_argument
from hardplus._report.comparison import compare
from hardplus._report.findings import Checked, Findings
from hardplus._report.mixing import Mixing, measure_mixing
from hardplus._report.page import render
from hardplus._report.sizes import sizes_of
from hardplus._report.style import matplotlib
from hardplus._report.weights import ImageShape, image_shape_of
from hardplus._support.arguments import Seed, as_seed
from hardplus._support.budget import Progress
from hardplus._support.display import tag


@dataclass(frozen=True)
class Report:
    """A page about a model. A notebook shows it.

    Attributes:
        html: the page, complete in itself.
        verification: the checker's answer, or None without a target.
        lower_bound: as in `bound`, or None without a target.
    """

    html: str = field(repr=False)
    verification: Verification | None
    lower_bound: int | None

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
    image_shape: ImageShape = "auto",
    seed: Seed = 0,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    progress: Progress | None = None,
) -> Report:
    """Describe a model on one HTML page, and check it against a target if one is given. It needs the plot extra.

    Args:
        model: an `RBM` or a model file.
        target: as in `verify`.
        output: a file for the page.
        eps, margin: the claim, as in `verify`.
        image_shape: as in `plot_weights`.
        seed: for the chains that show the mixing.
        format, beta, pla_output, evidence: as in `load_target`.
        progress: as in `verify`.
    """
    seed = as_seed(seed)
    if target is None and (eps, margin, format, beta, pla_output, evidence) != (None, None, None, 1.0, None, None):
        raise InputError("eps, margin and the target options are about a target, and none was given")
    if output is not None:
        check_writable(output)
        check_distinct(output, model, "the report would overwrite its own model")
        check_distinct(output, target, "the report would overwrite its own target")
    matplotlib("figure")
    reading = as_reading(model)
    loaded = reading.model
    shape, checked = image_shape_of(loaded, image_shape), None
    if target is not None:
        question = Question.of(reading, target, eps, margin, format, beta, pla_output, evidence)
        verification = question.verify(progress)
        arguments = as_argument(name_of(target) or "TARGET"), *_as_options(format, beta, pla_output, evidence)
        subject = loaded, question.target._graph, question.claim, _witness(question)
        sizes, comparison = sizes_of(*subject), compare(*subject, verification.counterexample)
        checked = Checked(question.target, question.claim, verification, sizes, comparison, arguments)

    with np.errstate(all="ignore"):
        html = render(Findings(loaded, name_of(model), shape, checked, _mixing(loaded, seed)))
    if output is not None:
        write_atomically(output, html.encode())
    if checked is None:
        return Report(html, None, None)
    return Report(html, checked.verification, checked.sizes.lower.units)


def _witness(question: Question) -> Bits | None:
    try:
        return question.witness
    except UnsatisfiableError:
        # The checker has given a verdict all the same, and it deserves its page.
        return None


def _as_options(format: str | None, beta: float, pla_output: int | str | None, evidence: Evidence) -> list[str]:
    if isinstance(evidence, Mapping):
        evidence = ",".join(f"{name}={int(bit)}" for name, bit in evidence.items()) or "none"
    options = {"format": format, "beta": None if beta == 1 else beta, "pla-output": pla_output, "evidence": evidence}
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def _mixing(model: RBM, seed: int) -> Mixing | str:
    if model.activation != "softplus":
        return f"a {model.activation} model has no Gibbs sampler until it is converted to softplus"
    try:
        return measure_mixing(model, seed)
    except LimitError as error:
        return str(error)
