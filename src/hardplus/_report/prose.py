"""Puts the findings in plain words. Only a proof of the claim gets the word "proved", in any phrase."""

import math
from typing import NamedTuple

import numpy as np

from hardplus._analysis.relaxation import LONGEST
from hardplus._core.claim import Claim
from hardplus._report.findings import Checked, Findings
from hardplus._report.mixing import CHAINS, Mixing
from hardplus._report.weights import MOST_COLUMNS, MOST_FILTERS, MOST_ROWS
from hardplus._support.wording import counted, listed, shortened

_FORGOTTEN = 0.1


class Standing(NamedTuple):
    headline: str
    tone: str  # a class in page.css
    sentences: list[str]


def standing(findings: Findings) -> Standing:
    if (checked := findings.checked) is None:
        sentences = ["No target was given, so this page describes the model and says nothing of its accuracy."]
        if findings.model.certificate is not None:
            sentences.append("The model carries a certificate, which means nothing until it is checked.")
        return Standing("Not checked", "plain", sentences)
    result = checked.verification
    if result.verdict == "refuted":
        return Standing("Refuted", "bad", ["The model does not meet the claim.", _refutation(checked)])
    if result.verdict == "unknown":
        doubt = "The checker could neither establish the claim nor find it false, so do not rely on it."
        return Standing("Unknown", "open", [doubt, _sentence(result.reason)])
    if checked.claim.kind == "margin":
        figure = f"The margin is at least {shortened(result.margin, upward=False)}."
    else:
        figure = f"The error and the forbidden probability are at most {shortened(result.error_bound, upward=True)}."
    sentences = [f"The claim holds for the numbers as stored, proved by {result.reason}.", figure]
    if not result.conditional:
        return Standing("Proved", "good", sentences)
    condition = "The part about probability assumes that the target allows some state, and none is known."
    return Standing("Proved, on a condition", "open", [condition, *sentences])


def claim_in_words(claim: Claim) -> str:
    size = str(claim.size).removesuffix(".0")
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
    ones = [name for name, bit in zip(checked.target.names, state, strict=True) if bit]
    place = f"the state with a 1 only at {listed(ones)}" if ones else "the state of all zeros"
    for index in np.flatnonzero(comparison.is_counterexample):
        wanted = f"has f = {comparison.target[index]:.8g}" if checked.claim.kind == "eps" else "allows it"
        wanted = wanted if comparison.allowed[index] else "forbids it"
        return f"In {place}, the model has g = {comparison.model[index]:.8g} and the target {wanted}."
    return f"It fails in {place}."


def size_in_words(checked: Checked) -> str:
    (hidden, lower, paper, _), visible = checked.sizes, checked.target.visible
    if not lower.units:
        floor = "No lower bound above zero is known for this target."
    else:
        floor = f"Any model that meets the claim needs at least {counted(lower.units, 'hidden unit')}"
        floor += f" ({lower.assumptions}), because {lower.reason}."
        if lower.units > hidden:
            floor += " This model has fewer, so it cannot meet the claim."
        elif lower.units == hidden and checked.verification.verdict == "proved":
            floor += " So this model is as small as can be."
    if paper is not None:
        return f"{floor} The target is symmetric, and the construction of Martens et al. (2013) takes {paper:,}."
    return (
        f"{floor} The count of Martens et al. (2013), n² + 1 = {visible**2 + 1:,}, is only for functions of the "
        "number of ones, and this target is not known to be one."
    )


def weights_in_words(findings: Findings) -> str:
    model, shape = findings.model, findings.image_shape
    if not model.max_weight:
        return "Only the biases shape this model."
    colours = "Red weights are positive and blue ones negative."
    if shape is not None:
        which = f"The {MOST_FILTERS} strongest are shown. " * (model.hidden > MOST_FILTERS)
        return f"Each tile is one hidden unit's weights, as an image of {shape[0]} by {shape[1]}. {which}{colours}"
    pooled = "A cell stands for many weights, and shows the largest. "
    pooled *= model.visible > MOST_ROWS or model.hidden > MOST_COLUMNS
    return f"Rows are visible units and columns are hidden units. {pooled}{colours}"


def comparison_in_words(checked: Checked) -> str:
    comparison = checked.comparison
    if comparison.is_complete:
        which = "Every state that the claim is about is shown"
    else:
        which = f"These are {len(comparison.model):,} of the 2^{checked.target.visible} states, picked for variety"
    return f"{which}. The picture is in ordinary floating point, and the verdict does not rest on it."


def mixing_in_words(mixing: Mixing) -> str:
    run = (
        f"In a trial, {CHAINS} chains from scattered starts were watched for {mixing.sweeps:,} sweeps, after a warm-up."
    )
    if mixing.correlations is None:
        seen = "They all stood in one state, which is right only if it holds all the mass."
    elif not mixing.have_mixed:
        sign = "are stuck in different states" if math.isinf(mixing.r_hat) else f"disagree (R-hat {mixing.r_hat:.3g})"
        seen = f"They {sign}, so a run this short of plain Gibbs gives samples that cannot be trusted."
    else:
        forgotten = mixing.lags[mixing.correlations < _FORGOTTEN]
        when = f", and forget a state in about {counted(int(forgotten[0]), 'sweep')}" if len(forgotten) else ""
        seen = f"They agree (R-hat {mixing.r_hat:.2f}){when}. Chains can agree and still all miss a mode."
    if mixing.relaxation_time is None:
        return f"{run} {seen}"
    time = f"{mixing.relaxation_time:.3g}" if math.isfinite(mixing.relaxation_time) else f"over {LONGEST:g}"
    return f"The exact relaxation time of block Gibbs is {time} sweep{'s' * (time != '1')}. {run} {seen}"


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."
