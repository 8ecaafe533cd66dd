"""The options that the inference functions share, and the exact run that they describe."""

from dataclasses import dataclass

from hardplus._api.arguments import as_model, name_of
from hardplus._core.errors import InputError
from hardplus._exact.conditioning import Conditioned
from hardplus._exact.executors import Executor, open_executor
from hardplus._exact.gpu import DEVICES, GIBBS_CAPABILITY, relative_speed, require_gpu
from hardplus._exact.partials import Partial, Query
from hardplus._exact.planning import METHODS, Plan, plan
from hardplus._exact.queries import check_probabilities
from hardplus._exact.running import Journal, run
from hardplus._formats.checkpoint import open_checkpoint
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._support.arguments import check_choice, positive
from hardplus._support.budget import Progress

_DEFAULT_TIME_LIMIT = 3600.0


@dataclass(frozen=True)
class Job:
    """How to answer a query. The fields are the arguments of `log_z`."""

    method: str
    threads: int | None
    device: str
    workers: int | None
    scheduler: str | None
    checkpoint: PathLike | None
    time_limit: float | None
    progress: Progress | None

    def __post_init__(self) -> None:
        check_choice(self.method, "method", (*METHODS, "ais"))
        check_choice(self.device, "device", DEVICES)
        if self.time_limit is not None:
            positive(self.time_limit, "time_limit")
        if self.method == "ais" and self.checkpoint is not None:
            raise InputError("a checkpoint is for the exact methods, and ais is an estimate")
        # The workers of another cluster have cards of their own.
        if self.device == "cuda" and self.scheduler is None:
            require_gpu(GIBBS_CAPABILITY if self.method == "ais" else 0)

    def solve(self, model: RBM, conditioned: Conditioned, query: Query, name: str) -> tuple[Plan, list[Partial]]:
        """Plan an exact query and run it. A checkpoint knows the query by `name`."""
        if self.method == "ais":
            raise InputError(f"ais estimates log Z, and gives no {name}: use an exact method, or hardplus sample")
        time_limit = float(_DEFAULT_TIME_LIMIT if self.time_limit is None else self.time_limit)
        with open_executor(self.threads, self.workers, self.scheduler) as executor:
            chosen = plan(conditioned, query, self.method, self.device, time_limit)
            if query == "marginals":
                check_probabilities(chosen)
            journal = Journal() if self.checkpoint is None else open_checkpoint(self.checkpoint, model, name, chosen)
            self.check_reach(chosen, executor, time_limit, journal.share_left(chosen))
            return chosen, run(chosen, executor, journal, self.progress)

    def check_reach(self, chosen: Plan, executor: Executor, time_limit: float, share_left: float = 1.0) -> None:
        """Refuse a plan that would take too long on the executor's cores and cards."""
        cards = 1 if self.scheduler is None else executor.cores
        if self.device == "cuda" and self.workers:
            cards = min(self.workers, require_gpu().cuda.runtime.getDeviceCount())
        chosen.check_reach(executor.cores, time_limit, share_left, cards, card_speed(chosen, executor))


def card_speed(chosen: Plan, executor: Executor) -> float:
    """Ask a card that would do the work, which may be on another machine, for its speed."""
    if not any(piece.route.on_gpu for piece in chosen.pieces):
        return 1.0
    (speed,) = executor.map(relative_speed, [None])
    return speed


def as_softplus(model: RBM | PathLike) -> RBM:
    loaded = as_model(model)
    if loaded.activation != "softplus":
        raise InputError(
            f"inference needs a softplus model, and this one is {loaded.activation}: "
            "convert it with 'hardplus convert --to softplus'",
            name_of(model),
        )
    return loaded
