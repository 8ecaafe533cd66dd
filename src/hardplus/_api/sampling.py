"""Samples of a model's visible layer."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from hardplus._api.arguments import name_of
from hardplus._api.jobs import as_conditioned, as_job, as_softplus
from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError, LimitError
from hardplus._exact.executors import open_executor
from hardplus._exact.gpu import DEVICES, GIBBS_CAPABILITY, require_gpu
from hardplus._exact.queries import exact_draws
from hardplus._formats.atomic import check_distinct, open_atomically
from hardplus._formats.data import SampleWriter, check_destination
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._support.arguments import Seed, as_seed, as_states, check_choice, whole_number
from hardplus._support.assignments import Given
from hardplus._support.budget import Progress
from hardplus._support.display import Displayed

_CHAIN_METHODS = ("gibbs", "collapsed", "tempering")
_MOST_BITS = 1 << 36


@dataclass(frozen=True, eq=False)
class Samples(Displayed):
    """Visible states, and how far to trust them. The fields from `r_hat` to `thin` are None for exact draws.

    Attributes:
        states: uint8, shape (count, visible), or no rows without `keep_states`. Row i is from chain i mod `chains`.
        exact: whether the rows are independent draws from the model itself.
        warnings: in plain words, such as that the chains have not mixed.
        r_hat: the largest split R-hat. Infinite for chains stuck apart, and None if nothing varies.
        effective_size: how many independent draws the rows are worth, for the quantity that mixes worst.
        burn_in, thin: the sweeps before the first draw, and between draws.
        seed: the number that draws these samples again.
        samples, path: how many rows were drawn, and the file that they went to, if any.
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
    samples: int | None = None
    path: str | None = None


def sample(
    model: RBM | PathLike,
    count: int,
    *,
    output: PathLike | None = None,
    keep_states: bool = True,
    method: str = "auto",
    given: Given = None,
    seed: Seed = None,
    chains: int | None = None,
    burn_in: int | None = None,
    thin: int | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Samples:
    """Draw `count` visible states of a softplus model.

    Args:
        model: an `RBM` or a model file.
        output: a .npy, .csv or .tsv file to write.
        keep_states: if false, the rows go only to `output`, so that memory does not grow with `count`.
        method: "exact", "gibbs", "collapsed" or "tempering". "auto" is exact where that is in reach, and otherwise
            the first of the others whose chains mix.
        given: visible units to fix, as "x1=1,x4=0" or {"x1": 1, "x4": 0}.
        seed: a number or a NumPy generator, which decides the samples at any number of threads. Fresh by default.
        chains: 16 by default, and 4,096 on a GPU.
        burn_in: sweeps to discard. By default, as many as it takes to mix.
        thin: sweeps between draws. By default, enough to make them nearly independent.
        time_limit: in estimated seconds, and not a deadline. For chains it is the work of one core to spend, 30 by
            default. Exact draws that would take longer are not begun: 600 by default, and 3,600 under "exact".
        device: "cpu", or "cuda" for exact draws and "gibbs".
        workers, scheduler: a cluster for exact draws, as in `log_z`. Chains always run on this machine.

    Raises:
        InputError: bad input, or a model that is not softplus.
        LimitError: exact draws were asked for and are out of reach.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> result = hardplus.sample(model, 1000, given="x2=1", seed=0)
        >>> result.exact, result.states.shape, int(result.states[:, 1].sum())
        (True, (1000, 2), 1000)
    """
    check_choice(method, "method", ("auto", "exact", *_CHAIN_METHODS))
    count, seed = whole_number(count, "the number of samples", 1), as_seed(seed)
    chains = None if chains is None else whole_number(chains, "chains", 1)
    burn_in = None if burn_in is None else whole_number(burn_in, "burn_in", 0)
    thin = None if thin is None else whole_number(thin, "thin", 1)
    if method == "exact" and (chains, burn_in, thin) != (None, None, None):
        raise InputError("chains, burn_in and thin are for Markov chains, and exact draws have none")
    if device == "cuda" and method in ("collapsed", "tempering"):
        raise InputError(f"method {method} runs on the CPU only")
    if (workers, scheduler) != (None, None) and method in _CHAIN_METHODS:
        raise InputError(f"method {method} runs on this machine: workers and scheduler are for exact draws")
    job = as_job("auto", threads, device, workers, scheduler, None, time_limit, progress)
    conditioned = as_conditioned(model, given)
    loaded = conditioned.whole
    if max(count, chains or 0) * (1 + loaded.visible) > _MOST_BITS:
        raise LimitError("that many samples or chains would fill the memory or the disk: the limit is 2^36 bits")
    if output is not None:
        check_destination(output, loaded.names)
        check_distinct(output, model, "the samples would overwrite their own model")
    elif not keep_states:
        raise InputError("with keep_states=False the samples need an output")

    states, done = np.empty((count if keep_states else 0, loaded.visible), dtype=np.uint8), 0
    with ExitStack() as stack:
        writer = None
        if output is not None:
            writer = SampleWriter(stack.enter_context(open_atomically(output)), output, loaded.names, count)

        def take(block: Bits) -> None:
            nonlocal done
            rows = conditioned.expand(block)
            if keep_states:
                states[done : done + len(rows)] = rows
            if writer is not None:
                writer.write(rows)
            done += len(rows)

        # With no free units there is one state, and nothing for a chain to do.
        method = method if conditioned.model.visible else "exact"
        if method not in _CHAIN_METHODS and exact_draws(conditioned, job, count, seed, take, optional=method == "auto"):
            result = Samples(states, "exact", exact=True)
        else:
            # Imported late, since it starts numba.
            from hardplus._sampling.mcmc import ChainOptions, draw_from_chains

            options = ChainOptions(method, count, seed, chains, burn_in, thin)
            result = Samples(states, exact=False, **draw_from_chains(conditioned.model, job, options, take)._asdict())
    warnings = conditioned.warnings + result.warnings + (writer.warnings if writer else ())
    return replace(result, warnings=warnings, seed=seed, samples=count, path=name_of(output))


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

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> hardplus.gibbs(model, [[0, 0], [1, 1], [0, 1]], sweeps=10, seed=0).shape
        (3, 2)
    """
    sweeps, seed = whole_number(sweeps, "sweeps", 0), as_seed(seed)
    check_choice(device, "device", DEVICES)
    if device == "cuda":
        require_gpu(GIBBS_CAPABILITY)
    loaded = as_softplus(model)
    bits = as_states(states, loaded.visible)
    from hardplus._sampling.chains import advance_chains

    with open_executor(threads) as executor:
        return advance_chains(loaded, np.atleast_2d(bits), sweeps, seed, device, executor).reshape(bits.shape)
