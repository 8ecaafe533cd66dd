"""Samples of a model's visible layer."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from hardplus._api.jobs import as_softplus
from hardplus._core.arguments import Seed, as_seed, check_choice, positive, whole_number
from hardplus._core.arrays import Bits, as_states
from hardplus._core.display import Displayed
from hardplus._core.errors import InputError, LimitError
from hardplus._core.model import RBM
from hardplus._core.progress import Progress
from hardplus._exact.conditioning import Conditioned, condition
from hardplus._exact.drawing import draw
from hardplus._exact.executors import Executor, open_executor
from hardplus._exact.given import Given
from hardplus._exact.gpu import DEVICES, require_gpu
from hardplus._exact.planning import plan
from hardplus._formats.atomic import check_distinct
from hardplus._formats.samples import check_destination, write_samples
from hardplus._formats.source import PathLike

_CHAIN_METHODS = ("gibbs", "collapsed", "tempering")
# What exact draws may take, unless the caller sets a limit.
_EXACT_SECONDS = {"auto": 600.0, "exact": 3600.0}
_MOST_BITS = 1 << 36


@dataclass(frozen=True, eq=False)
class Samples(Displayed):
    """Visible states, and how far to trust them. The fields from `r_hat` to `thin` are None for exact draws.

    Attributes:
        states: uint8, shape (count, visible). Row i is from chain i mod `chains`.
        exact: whether the rows are independent draws from the model itself.
        warnings: in plain words, such as that the chains have not mixed.
        r_hat: the largest split R-hat. Infinite for chains stuck apart, and None if nothing varies.
        effective_size: how many independent draws the rows are worth, for the quantity that mixes worst.
        burn_in, thin: the sweeps before the first draw, and between draws.
        seed: the number that draws these samples again.
    """

    states: Bits = field(repr=False)
    method: str
    exact: bool
    warnings: tuple[str, ...] = ()
    r_hat: float | None = None
    effective_size: float | None = None
    chains: int | None = None
    burn_in: int | None = None
    thin: int | None = None
    seed: int | None = None


def sample(
    model: RBM | PathLike,
    count: int,
    *,
    output: PathLike | None = None,
    method: str = "auto",
    given: Given = None,
    seed: Seed = None,
    chains: int | None = None,
    burn_in: int | None = None,
    thin: int | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Samples:
    """Draw `count` visible states of a softplus model.

    Args:
        model: an `RBM` or a model file.
        output: a .npy, .csv or .tsv file to write.
        method: "exact", "gibbs", "collapsed" or "tempering". "auto" is exact where that is in reach, and otherwise
            the first of the others whose chains mix.
        given: visible units to fix, as "x1=1,x4=0" or {"x1": 1, "x4": 0}.
        seed: a number or a NumPy generator, which decides the samples at any number of threads. Fresh by default.
        chains: 16 by default, and 4,096 on a GPU.
        burn_in: sweeps to discard. By default, as many as it takes to mix.
        thin: sweeps between draws. By default, enough to make them nearly independent.
        time_limit: in estimated seconds of one core. Chains choose `burn_in` and `thin` to fit it, 30 by default.
            Exact draws must fit it: 600 by default under "auto", and 3,600 under "exact".
        device: "cpu", or "cuda" for exact draws and "gibbs".

    Raises:
        InputError: bad input, or a model that is not softplus.
        LimitError: exact draws were asked for and are out of reach.
    """
    check_choice(method, "method", ("auto", "exact", *_CHAIN_METHODS))
    count, seed = whole_number(count, "the number of samples", 1), as_seed(seed)
    seconds = None if time_limit is None else positive(time_limit, "time_limit")
    chains = None if chains is None else whole_number(chains, "chains", 1)
    burn_in = None if burn_in is None else whole_number(burn_in, "burn_in", 0)
    thin = None if thin is None else whole_number(thin, "thin", 1)
    if method == "exact" and (chains, burn_in, thin) != (None, None, None):
        raise InputError("chains, burn_in and thin are for Markov chains, and exact draws have none")
    if device == "cuda" and method in ("collapsed", "tempering"):
        raise InputError(f"method {method} runs on the CPU only")
    _check_device(device)
    loaded = as_softplus(model)
    conditioned = condition(loaded, given)
    if max(count, chains or 0) * (1 + loaded.visible) > _MOST_BITS:
        raise LimitError("that many samples or chains would not fit in memory")
    if output is not None:
        check_destination(output, loaded.names)
        check_distinct(output, model, "the samples would overwrite their own model")

    # With no free units there is one state, and nothing for a chain to do.
    method = method if conditioned.model.visible else "exact"
    with open_executor(threads) as executor:
        result = _exact(conditioned, count, method, seed, seconds, device, executor, progress)
        if result is None:
            # Imported late, since numba takes a second to start.
            from hardplus._sampling.chains import DEFAULT_CHAINS, DEFAULT_SECONDS, Request, draw_from_chains

            request = Request(count, chains or DEFAULT_CHAINS[device], burn_in, thin, device)
            methods = [method] if method != "auto" else ["gibbs"] if device == "cuda" else list(_CHAIN_METHODS)
            drawn = draw_from_chains(
                conditioned.model, methods, request, seed, seconds or DEFAULT_SECONDS, executor, progress
            )
            result = Samples(
                conditioned.expand(drawn.states),
                drawn.method,
                exact=False,
                warnings=drawn.warnings,
                r_hat=None if math.isnan(drawn.r_hat) else drawn.r_hat,
                effective_size=drawn.effective_size,
                chains=request.chains,
                burn_in=drawn.burn_in,
                thin=drawn.thin,
            )
    result = replace(result, seed=seed)
    if output is None:
        return result
    return replace(result, warnings=result.warnings + write_samples(output, result.states, loaded.names))


def gibbs(
    model: RBM | PathLike,
    states: ArrayLike,
    sweeps: int = 1,
    *,
    seed: Seed = None,
    threads: int | None = None,
    device: str = "cpu",
) -> Bits:
    """Return new visible states, after `sweeps` of block Gibbs from each of `states`. It does not judge their mixing.

    Args:
        model: an `RBM` or a model file, softplus.
        states: bits of shape (chains, visible), or (visible,) for one chain. The result is uint8 of the same shape.
        sweeps: each draws the hidden layer and then the visible one.
        seed: fresh by default. A number and `states` decide the result, at any number of threads. To repeat a whole
            loop of calls, pass one NumPy generator to them all.
        device: "cpu" or "cuda".
    """
    sweeps, seed = whole_number(sweeps, "sweeps", 0), as_seed(seed)
    _check_device(device)
    loaded = as_softplus(model)
    bits = as_states(states, loaded.visible)
    from hardplus._sampling.gibbs import advance_chains

    with open_executor(threads) as executor:
        return advance_chains(loaded, np.atleast_2d(bits), sweeps, seed, device, executor).reshape(bits.shape)


def _check_device(device: str) -> None:
    check_choice(device, "device", DEVICES)
    if device == "cuda":
        require_gpu()


def _exact(
    conditioned: Conditioned,
    count: int,
    method: str,
    seed: int,
    seconds: float | None,
    device: str,
    executor: Executor,
    progress: Progress | None,
) -> Samples | None:
    """Return exact draws, or None if chains are to take over."""
    if method not in _EXACT_SECONDS:
        return None
    try:
        route = plan(conditioned, "draws", device=device)
        # Under "auto" the choice must not depend on the threads, or the samples would.
        route.check_reach(executor.cores if method == "exact" else 1, seconds or _EXACT_SECONDS[method])
        return Samples(draw(route, count, seed, executor, progress), "exact", exact=True)
    except LimitError:
        if method == "exact":
            raise
    return None
