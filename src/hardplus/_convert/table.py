"""The conversions, by the activations that they join and by method."""

from collections.abc import Callable, Iterator

from hardplus._convert.even_knots import even_knots
from hardplus._convert.request import Request
from hardplus._convert.swap import swap
from hardplus._convert.tangent import tangent
from hardplus._convert.threshold import thresholds
from hardplus._core.errors import LimitError
from hardplus._model import RBM

# Yields models meant to be within the request's eps, the most wanted first.
Conversion = Callable[[RBM, Request], Iterator[RBM]]


def _swap_or_tangent(model: RBM, request: Request) -> Iterator[RBM]:
    curved = tangent(model, request)
    try:
        first = next(curved)
    except LimitError:
        yield from swap(model, request)
        raise
    yield from sorted([*swap(model, request), first], key=lambda result: result.hidden)
    yield from curved


_TO_HARDPLUS: dict[str, Conversion] = {"auto": _swap_or_tangent, "tangent": tangent, "paper": even_knots, "swap": swap}
# Each entry is a chain: every conversion takes the result of the one before it.
CONVERSIONS: dict[tuple[str, str], dict[str, list[Conversion]]] = {
    ("softplus", "hardplus"): {method: [first] for method, first in _TO_HARDPLUS.items()},
    ("softplus", "threshold"): {method: [first, thresholds] for method, first in _TO_HARDPLUS.items()},
    ("hardplus", "softplus"): {method: [swap] for method in ("auto", "paper", "swap", "scale")},
    ("hardplus", "threshold"): {method: [thresholds] for method in ("auto", "paper")},
}
