"""The commands worth running next, given what was found."""

import shlex
from collections.abc import Iterator

import numpy as np

from hardplus._report.findings import Checked, Findings
from hardplus._support.wording import shortened

# Up to here the smaller layer is surely enumerated. Asking the planner about a large model would take too long.
_ENUMERATED = 30


def next_steps(findings: Findings) -> list[tuple[str, str]]:
    """Return each purpose with its command. MODEL, TARGET and DATA stand for what has no file name."""
    return [(purpose, shlex.join(["hardplus", *words])) for purpose, words in _steps(findings)]


def as_argument(path: str) -> str:
    """Keep a file's name from being read as an option."""
    return f"./{path}" if path.startswith("-") and path != "-" else path


def _steps(findings: Findings) -> Iterator[tuple[str, list[str]]]:
    model, path = findings.model, as_argument(findings.path or "MODEL")
    if findings.checked is None:
        yield "Check it against a target", ["verify", path, "TARGET"]
    else:
        yield from _about_the_claim(findings.checked, path, model.activation)
    if model.activation != "softplus":
        yield "Make an RBM of it, for log Z and samples", ["convert", path, "--to", "softplus", "-o", "rbm.safetensors"]
        return
    if min(model.visible, model.hidden) <= _ENUMERATED:
        yield "Compute log Z exactly", ["logz", path]
    else:
        yield "Compute log Z exactly if the model's structure allows, or learn what that would cost", ["logz", path]
        yield "Failing that, estimate it", ["logz", path, "--method", "ais"]
    yield "Draw samples, exactly where that is in reach", ["sample", path, "-n", "1000", "-o", "samples.npy"]
    if findings.checked is None:
        yield "Score rows of data", ["score", path, "DATA"]


def _about_the_claim(checked: Checked, path: str, activation: str) -> Iterator[tuple[str, list[str]]]:
    question = [*checked.arguments, f"--{checked.claim.kind}", str(checked.claim.size)]
    building = ["compile", *question, *["--activation", activation] * (activation != "softplus")]
    if checked.verification.verdict == "proved":
        yield "Check the claim again, on any machine", ["verify", path, *question]
        if checked.sizes.lower.units < checked.sizes.hidden:
            yield "Search for a smaller model", [*building, "--time-limit", "60", "-o", "smaller.safetensors"]
        return
    # A file does not record its claim, so a model that was compiled for a margin is easily asked the wrong question.
    comparison = checked.comparison
    margin = float(np.where(comparison.allowed, comparison.model, -comparison.model).min(initial=np.inf))
    if checked.claim.kind == "eps" and checked.claim.size < margin < np.inf and not comparison.allowed.all():
        asking = ["verify", path, *checked.arguments, "--margin", str(shortened(0.99 * margin, upward=False))]
        yield "The signs of g look right, so try a margin claim instead", asking
    yield "Build a model that meets the claim", [*building, "-o", "compiled.safetensors"]
    yield "Get the checker's answer in full", ["verify", path, *question, "--json"]
