"""The options that several commands share."""

from collections.abc import Callable

import click

_Decorator = Callable[[Callable[..., int | None]], Callable[..., int | None]]


def together(*options: _Decorator) -> _Decorator:
    def decorate(command: Callable[..., int | None]) -> Callable[..., int | None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
claim_options = together(
    click.option("--eps", type=float, help="Claim |g - f| <= EPS, and forbidden probability <= EPS.  [default: 1e-3]"),
    click.option("--margin", type=float, help="Claim g >= MARGIN on allowed states and g <= -MARGIN on the rest."),
)
bare_option = click.option("--bare", is_flag=True, help="Leave the target out of the model file.")
ground_state_option = click.option(
    "--ground-state", is_flag=True, help="Claim that each state of greatest g is allowed, and within EPS of the best f."
)
given_option = click.option(
    "--given",
    multiple=True,
    callback=lambda _context, _option, texts: ",".join(texts) or None,
    metavar="NAME=VALUE,...",
    help="Fix variables, as in x1=1,colour=red. It may be repeated.",
)
tolerance_option = click.option(
    "--tolerance",
    type=float,
    metavar="T",
    help="Allow a proven error of T, in nats or in probability. A compiled model is then answered through its target.",
)
seed_option = click.option("--seed", type=int, help="Give one to repeat a run.  [default: fresh randomness]")
threads_option = click.option("--threads", type=int, help="Any number gives the same bits.  [default: all cores]")
device_option = click.option("--device", default="cpu", metavar="cpu|cuda", help="cuda needs the gpu extra.")
cluster_options = together(
    click.option("--workers", type=int, metavar="N", help="Start a Dask cluster of N processes on this machine."),
    click.option("--scheduler", metavar="ADDRESS", help="Join the Dask cluster at this address."),
)
