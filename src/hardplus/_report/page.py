"""Puts the findings in plain words on one HTML page, which runs no script and fetches nothing.

Only a proof of the claim gets the word "proved", in any phrase.
"""

import math
import shlex
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from hardplus._analysis.ising import footprint_of
from hardplus._analysis.relaxation import LONGEST
from hardplus._core.claim import Claim
from hardplus._core.errors import LimitError
from hardplus._model import RBM
from hardplus._prover.verifying import Verification
from hardplus._report import plots
from hardplus._report.findings import CHAINS, Comparison, Mixing, Sizes, measure_mixing
from hardplus._report.parts import WIDTH, picture_of, section
from hardplus._report.trained import Trained, lead, trained_figures, trained_sections
from hardplus._report.weights import draw_weights, weights_caption, weights_height
from hardplus._support.display import Content, Markup, table, tag
from hardplus._support.wording import as_pairs, counted, listed, shortened
from hardplus._targets.target import Target

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_BITS_SHOWN = 1024
# A chain has forgotten a state once the autocorrelation is below this.
_FORGOTTEN = 0.1
# Up to here the smaller layer is surely enumerated. Asking the planner about a large model would take too long.
_ENUMERATED = 30
# Each heading's class in page.css.
_TONES = {
    "Proved": "good",
    "Proved, on a condition": "open",
    "Unknown": "open",
    "Refuted": "bad",
}


class Checked(NamedTuple):
    """What is known of a model against a target."""

    target: Target
    claim: Claim
    verification: Verification
    # The target's name, and then its options, as they would be typed in a command. Empty for a carried target.
    arguments: tuple[str, ...]
    # These two are None unless the claim is about each state.
    sizes: Sizes | None = None
    comparison: Comparison | None = None
    # Of a model that is refuted, if they were quick to find: each divergence by its name, in words.
    distances: Mapping[str, str] | None = None

    @property
    def lower_bound(self) -> int:
        return 0 if self.sizes is None else self.sizes.lower.units


@np.errstate(all="ignore")
def render(
    model: RBM,
    path: str | None,
    checked: Checked | None,
    trained: Trained | None,
    warnings: tuple[str, ...],
    image_shape: tuple[int, int] | None,
    seed: int,
) -> str:
    title = PurePath(path).name if path else f"A {model.activation} model"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", f"{title}: hardplus report"),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))),
    )
    figures = (tag("div", tag("dt", label), tag("dd", value)) for label, value in _figures(model, checked, trained))
    steps = (
        tag("li", purpose, tag("pre", tag("code", shlex.join(["hardplus", *words]))))
        for purpose, words in _next_steps(model, as_argument(path or "MODEL"), checked, trained)
    )
    body = tag(
        "main",
        tag("header", tag("p", "hardplus report", class_="kicker"), tag("h1", title)),
        _verdict(model, checked, trained, warnings),
        tag("dl", *figures, id="figures"),
        checked and _distances(checked),
        *(trained_sections(model, trained, image_shape) if trained else ()),
        checked and checked.sizes and _size(checked, checked.sizes),
        _hardware(model, checked),
        _weights(model, image_shape),
        checked and checked.comparison and _comparison(checked, checked.comparison),
        _mixing(model, seed),
        tag("section", tag("h2", "What to run next"), tag("ul", *steps), id="next"),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en').html}\n"


def _verdict(model: RBM, checked: Checked | None, trained: Trained | None, warnings: tuple[str, ...]) -> Markup:
    rows: list[list[Content]] = []
    if checked is None and trained is not None:
        heading, words = lead(trained)
    elif checked is None:
        heading = "Not checked"
        words = "No target was given, so this page describes the model and says nothing of its accuracy."
        if model.certificate is not None:
            words += " The model carries a certificate, which means nothing until it is checked."
    else:
        heading, words = _verdict_in_words(checked)
        rows += [
            ["Claim", _claim_in_words(checked.claim)],
            ["Target" if checked.arguments else "Carried target", checked.target.description],
        ]
        if (state := checked.verification.counterexample) and len(state) <= _MOST_BITS_SHOWN:
            rows.append(["Counterexample", tag("code", "".join(map(str, state)))])
        if pairs := as_pairs(checked.verification.values):
            rows.append(["Its values", tag("code", pairs)])
    rows += [["Warning", warning] for warning in warnings]
    rows += [["Visible units", listed(model.names) or "none"], ["Activation", model.activation]]
    return tag(
        "section", tag("h2", heading), tag("p", words), table(rows), id="verdict", class_=_TONES.get(heading, "plain")
    )


def _verdict_in_words(checked: Checked) -> tuple[str, str]:
    result, is_margin = checked.verification, checked.claim.kind == "margin"
    if result.verdict == "unknown":
        doubt = "The checker could neither establish the claim nor find it false, so do not rely on it."
        return "Unknown", f"{doubt} {_sentence(result.reason)}"
    if result.verdict == "refuted":
        miss = "It falls short of the margin by" if is_margin else "The error or the forbidden probability is"
        least = shortened(result.least_error, upward=False)
        figure = f" {miss} at least {least}." * (least is not None)
        return "Refuted", f"The model does not meet the claim. {_refutation(checked)}{figure}"
    if checked.claim.kind == "ground state":
        error, gap = shortened(result.error_bound, upward=True), shortened(result.gap, upward=False)
        figure = f"A ground state's f is within {error} of the best, and the gap is at least {gap}."
    elif is_margin:
        figure = f"The margin is at least {shortened(result.margin, upward=False)}."
    else:
        figure = f"The error and the forbidden probability are at most {shortened(result.error_bound, upward=True)}."
    words = f"The claim holds for the numbers as stored, proved by {result.reason}. {figure}"
    if not result.conditional:
        return "Proved", words
    part = "the gap" if checked.claim.kind == "ground state" else "probability"
    condition = f"The part about {part} assumes that the target allows some state, and none is known."
    return "Proved, on a condition", f"{condition} {words}"


def _claim_in_words(claim: Claim) -> str:
    size = str(claim.size).removesuffix(".0")
    if claim.kind == "ground state":
        return (
            f"Each state where the model's log-weight g is greatest is allowed, and its f is within {size} of the "
            "best. Each forbidden state lies some gap below."
        )
    if claim.kind == "margin":
        return (
            f"The model's log-weight g is at least {size} on every state that the target allows, and at most "
            f"-{size} on every state that it forbids."
        )
    return (
        f"On every state that the target allows, the model's log-weight g is within {size} of the target's f. "
        f"The forbidden states together have a probability of at most {size}."
    )


def _refutation(checked: Checked) -> str:
    comparison, state = checked.comparison, checked.verification.counterexample
    if state is None:
        return _sentence(checked.verification.reason)
    ones = [name for name, bit in zip(checked.target.names, state, strict=False) if bit]
    place = f"the state with a 1 only at {listed(ones)}" if ones else "the state of all zeros"
    if comparison is None:
        return f"{_sentence(checked.verification.reason)} That is {place}."
    for index in np.flatnonzero(comparison.is_counterexample):
        wanted = f"has f = {comparison.target[index]:.8g}" if checked.claim.kind == "eps" else "allows it"
        wanted = wanted if comparison.allowed[index] else "forbids it"
        return f"In {place}, the model has g = {comparison.model[index]:.8g} and the target {wanted}."
    return f"It fails in {place}."


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def _distances(checked: Checked) -> Markup | None:
    if checked.distances is None:
        return None
    words = "The claim is about log-weights, in which a constant counts. As distributions, the two are this far apart."
    return section("distances", "Distance from the target", words, table(checked.distances.items()))


def _figures(model: RBM, checked: Checked | None, trained: Trained | None) -> Iterator[tuple[str, str]]:
    yield from trained_figures(trained) if trained else ()
    yield "visible units", f"{model.visible:,}"
    yield "hidden units", f"{model.hidden:,}"
    if checked is not None and checked.sizes is not None:
        yield "lower bound", f"{checked.sizes.lower.units:,}"
        if checked.sizes.paper is not None:
            yield "paper's count", f"{checked.sizes.paper:,}"
    yield "nonzero weights", f"{model._nonzero_weights:,}"
    yield "largest weight", f"{model.max_weight:{',.0f' if 1e3 <= model.max_weight < 1e7 else '.3g'}}"


def _hardware(model: RBM, checked: Checked | None) -> Markup | None:
    if model.activation.is_step:
        return None
    footprint, gap = footprint_of(model), checked and checked.verification.gap
    rows = [
        ["Spins", f"{footprint.spins:,}, of which {footprint.auxiliary:,} are auxiliary visible units"],
        ["Degree", f"up to {footprint.max_degree:,}"],
        ["Couplings", f"within ±{footprint.max_coupling:.6g}"],
        ["Fields", f"within ±{footprint.max_field:.6g}"],
    ]
    if gap and checked and checked.verification.verdict == "proved":
        rows.append(["Gap", f"at least {shortened(gap, upward=False)}"])
    return section("hardware", "On hardware", "This is the model's Ising form, in spins of -1 and +1.", table(rows))


def _size(checked: Checked, sizes: Sizes) -> Markup:
    hidden, lower, paper, _ = sizes
    if not lower.units:
        words = "No lower bound above zero is known for this target."
    else:
        words = f"Any model that meets the claim needs at least {counted(lower.units, 'hidden unit')}"
        words += f" ({lower.assumptions}), because {lower.reason}."
        if lower.units > hidden:
            words += " This model has fewer, so it cannot meet the claim."
        elif lower.units == hidden and checked.verification.verdict == "proved":
            words += " So this model is as small as can be."
    if paper is not None:
        words += f" The target is symmetric, and the construction of Martens et al. (2013) takes {paper:,}."
    else:
        words += (
            f" The count of Martens et al. (2013), n² + 1 = {checked.target.visible**2 + 1:,}, is only for functions "
            "of the number of ones, and this target is not known to be one."
        )
    picture = picture_of("Bars that compare counts of hidden units", 1.7, plots.draw_sizes, sizes)
    return section("size", "Size", words, picture)


def _weights(model: RBM, shape: tuple[int, int] | None) -> Markup:
    kind, height = "a matrix" if shape is None else "filters", weights_height(model, shape, WIDTH)
    picture = picture_of(f"The weights as {kind}", height, draw_weights, model, shape)
    return section("weights", "Weights", weights_caption(model, shape), picture)


def _comparison(checked: Checked, comparison: Comparison) -> Markup:
    if comparison.is_complete:
        words = "Every state that the claim is about is shown."
    else:
        words = f"These are {len(comparison.model):,} of the 2^{checked.target.visible} states, picked for variety."
    if comparison.shift:
        side = "above" if comparison.shift > 0 else "below"
        words += f" In all that are allowed, g is {side} f, by a median of {abs(comparison.shift):.6g}."
        words += " A constant changes no probability, so that much is taken off here."
    words += " The picture is in ordinary floating point, and the verdict does not rest on it."
    pictures = [picture_of("The log-weight of each state", 3.0, plots.draw_comparison, comparison)]
    if checked.claim.kind == "eps" and comparison.allowed.any():
        pictures.append(picture_of("The error in each state", 2.2, plots.draw_errors, comparison))
    return section("comparison", "Model against target", words, *pictures)


def _mixing(model: RBM, seed: int) -> Markup:
    if not model.activation.is_soft:
        cause = f"a {model.activation} model has no Gibbs sampler until it is converted to softplus"
        return section("mixing", "Mixing", f"Not measured: {cause}.")
    try:
        mixing = measure_mixing(model, seed)
    except LimitError as error:
        return section("mixing", "Mixing", f"Not measured: {error}.")
    height = 0.6 if mixing.correlations is None else 2.5
    picture = picture_of("Autocorrelation against sweeps", height, plots.draw_mixing, mixing)
    return section("mixing", "Mixing", " ".join(_mixing_in_words(mixing)), picture)


def _mixing_in_words(mixing: Mixing) -> Iterator[str]:
    if (sweeps := mixing.relaxation_time) is not None:
        time = f"{sweeps:.3g}" if math.isfinite(sweeps) else f"over {LONGEST:g}"
        yield f"The exact relaxation time of block Gibbs is {time} sweep{'s' * (time != '1')}."
    watched = f"were watched for {mixing.sweeps:,} sweeps, after a warm-up"
    yield f"In a trial, {CHAINS} chains from scattered starts {watched}."
    if mixing.correlations is None:
        yield "They all stood in one state, which is right only if it holds all the mass."
    elif not mixing.have_mixed:
        sign = "are stuck in different states" if math.isinf(mixing.r_hat) else f"disagree (R-hat {mixing.r_hat:.3g})"
        yield f"They {sign}, so a run this short of plain Gibbs gives samples that cannot be trusted."
    else:
        forgotten = mixing.lags[mixing.correlations < _FORGOTTEN]
        when = f", and forget a state in about {counted(int(forgotten[0]), 'sweep')}" if len(forgotten) else ""
        yield f"They agree (R-hat {mixing.r_hat:.2f}){when}. Chains can agree and still all miss a mode."


def _next_steps(
    model: RBM, path: str, checked: Checked | None, trained: Trained | None
) -> Iterator[tuple[str, list[str]]]:
    """Yield each purpose with its command. MODEL, TARGET and DATA stand for what has no file name."""
    if checked is None and trained is not None:
        yield "Measure its distance from another model or a target", ["compare", path, "TARGET"]
        yield "Test whether a sampler's rows are draws of it", ["compare", path, "SAMPLES"]
    elif checked is None:
        yield "Check it against a target", ["verify", path, "TARGET"]
    else:
        yield from _steps_about_the_claim(model, path, checked)
    if not model.activation.is_soft:
        yield "Make an RBM of it, for log Z and samples", ["convert", path, "--to", "softplus", "-o", "rbm.safetensors"]
        return
    if min(model.visible, model.hidden) <= _ENUMERATED:
        yield "Compute log Z exactly", ["logz", path]
    else:
        yield "Compute log Z exactly if the model's structure allows, or learn what that would cost", ["logz", path]
        yield "Failing that, estimate it", ["logz", path, "--method", "ais"]
    yield "Draw samples, exactly where that is in reach", ["sample", path, "-n", "1000", "-o", "samples.npy"]
    if checked is None:
        data = as_argument((trained and trained.path) or "DATA")
        yield "Score each row of data", ["score", path, data, "-o", "scores.csv"]


def _steps_about_the_claim(model: RBM, path: str, checked: Checked) -> Iterator[tuple[str, list[str]]]:
    flags = ["--ground-state", "--eps"] if checked.claim.kind == "ground state" else [f"--{checked.claim.kind}"]
    question = [*checked.arguments, *flags, str(checked.claim.size)]
    building = ["compile", *([] if checked.arguments else ["TARGET"]), *question]
    building += [] if model.activation.is_soft else ["--activation", model.activation]
    if checked.verification.verdict == "proved":
        yield "Check the claim again, on any machine", ["verify", path, *question]
        if checked.claim.kind == "ground state":
            yield "Export it for an annealer", ["convert", path, "--vartype", "SPIN", "-o", "model.bqm"]
            yield "Read the annealer's answers", ["decode", path, "SAMPLES"]
        elif checked.lower_bound < model.hidden:
            yield "Search for a smaller model", [*building, "--time-limit", "60", "-o", "smaller.safetensors"]
        return
    # With a TARGET the default claim is eps, so a model that was built for a margin is easily asked the wrong question.
    if (comparison := checked.comparison) is not None and checked.claim.kind == "eps":
        margin = float(np.where(comparison.allowed, comparison.model, -comparison.model).min(initial=np.inf))
        if checked.claim.size < margin < np.inf and not comparison.allowed.all():
            asking = ["verify", path, *checked.arguments, "--margin", str(shortened(0.99 * margin, upward=False))]
            yield "The signs of g look right, so try a margin claim instead", asking
    if checked.claim.kind == "eps" and checked.arguments and model.activation.is_soft:
        yield "Measure their distance as distributions", ["compare", path, *checked.arguments]
    yield "Build a model that meets the claim", [*building, "-o", "compiled.safetensors"]
    yield "Get the checker's answer in full", ["verify", path, *question, "--json"]


def as_argument(path: str) -> str:
    """Keep a file's name from being read as an option."""
    return f"./{path}" if path.startswith("-") and path != "-" else path
