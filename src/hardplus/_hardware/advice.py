"""Where no design fits, finds the nearest options at which one is built and proved."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from functools import cache, partial
from typing import Any

from hardplus._core.errors import LimitError, PrecisionError
from hardplus._hardware.circuit import WHOLE
from hardplus._hardware.designs import Designer
from hardplus._support.wording import listed

# Options by their names in `HardwareOptions`.
_Changes = dict[str, Any]
# Each limit of a device, with the most that is tried, and its words.
_LIMITS = {"bits": (46, "{} bits"), "field_bits": (46, "fields of {} bits"), "max_degree": (256, "a degree of {}")}
_UNLIMITED = {"penalty": None, "max_units": math.inf, "max_weight": math.inf}
# After about five seconds of building, one piece of advice is enough.
_ENOUGH_EFFORT = 80_000
_NOT_FOUND = "not found within the limits, though such a model may exist"


def failure(designer: Designer, names: Sequence[str]) -> LimitError:
    if (refusal := next(_penalty_refusals(designer, names), None)) is not None:
        return LimitError(refusal)
    advice, effort = list[str](), designer.problem.effort

    def is_wanted() -> bool:
        return not advice or designer.problem.effort < effort + _ENOUGH_EFFORT

    for name, (most, words) in _LIMITS.items():
        given = getattr(designer.options, name)
        if given and is_wanted() and (found := _nearest(designer, partial(_raised, {name: given}), most - given)):
            advice.append(f"{words.format(found[name])} would do ({_as_flags(found)})")
    if eps := _nearest_eps(designer) if is_wanted() else None:
        advice.append(f"rounding the objective would do, with --eps {eps:g}")
    advice = advice or _several_changes(designer)
    message = _NOT_FOUND + f": {', or '.join(advice)}" * bool(advice)
    return LimitError(message) if eps is None else PrecisionError(message, eps)


def _penalty_refusals(designer: Designer, names: Sequence[str]) -> Iterator[str]:
    given, target = designer.options.penalty, designer.problem.target
    for least, winner in sorted(designer.refusals, key=lambda each: each[0]):
        if not _changed(designer, {"penalty": (penalty := _rounded_up(least, 3))}).first_proved():
            continue
        cause = "is not proved to suffice"
        if winner is not None and target.evaluate(winner[None, : len(names)])[0] == -math.inf:
            ones = [name for name, bit in zip(names, winner.tolist(), strict=False) if bit]
            state = f"only {listed(ones)} at 1" if ones else "every bit at 0"
            cause = f"is too small: the forbidden state with {state} would be as good as any"
        yield f"a penalty of {given:g} {cause}; --penalty {penalty:g} would do"


def _nearest_eps(designer: Designer) -> float | None:
    """Double eps, up to where all of the objective may be rounded away."""
    given, scales = designer.options.eps, designer.scales(WHOLE)
    coarsest = 2 * scales.error(0.5 / (scales.largest or 1.0))
    steps = math.ceil(math.log2(coarsest) - math.log2(given)) if coarsest > given else 0
    found = _nearest(designer, lambda step: {"eps": _rounded_up(math.ldexp(given, step), 2)}, steps)
    return float(found["eps"]) if found else None


def _several_changes(designer: Designer) -> list[str]:
    """Where no one option is to blame, raise the device's limits together, and failing that drop the other options."""
    given = {name: value for name in _LIMITS if (value := getattr(designer.options, name))}
    others = {name: value for name, value in _UNLIMITED.items() if getattr(designer.options, name) != value}
    freed, without = _changed(designer, others), f" without {listed(list(map(_flag, others)))}"
    if others and freed.first_proved():
        return [f"one is found{without}"]
    for start, words in [(designer, ""), (freed, without)][: bool(given) + bool(given and others)]:
        if found := _nearest(start, partial(_raised, given), _LIMITS["bits"][0]):
            return [f"{_as_flags(found)} would do{words}"]
    return []


def _nearest(designer: Designer, changes: Callable[[int], _Changes], most: int) -> _Changes | None:
    """Return the changes of a step, from 1 to `most`, that gives a proved model, while the one before does not fit."""
    at = cache(lambda step: _changed(designer, changes(step)))
    low, stride = 0, 1
    if most < 1 or not any(at(most).fitting()):
        return None
    while not any(at(high := min(low + stride, most)).fitting()):
        low, stride = high, 2 * stride
    while high - low > 1:
        low, high = (low, middle) if any(at(middle := (low + high) // 2).fitting()) else (middle, high)
    return changes(high) if at(high).first_proved() else None


def _changed(designer: Designer, changes: _Changes) -> Designer:
    return Designer(designer.problem, replace(designer.options, **changes))


def _raised(limits: _Changes, step: int) -> _Changes:
    return {name: value + step for name, value in limits.items()}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _as_flags(changes: _Changes) -> str:
    return " ".join(f"{_flag(name)} {value}" for name, value in changes.items())


def _rounded_up(number: float, digits: int) -> float:
    return float(Context(prec=digits, rounding=ROUND_CEILING).create_decimal(f"{number:.12g}"))
