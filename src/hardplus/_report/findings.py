"""Everything that a page says."""

from dataclasses import dataclass

from hardplus._core.claim import Claim
from hardplus._model import RBM
from hardplus._prover.verifying import Verification
from hardplus._report.comparison import Comparison
from hardplus._report.mixing import Mixing
from hardplus._report.sizes import Sizes
from hardplus._targets.target import Target


@dataclass(frozen=True)
class Checked:
    """What is known of a model against a target."""

    target: Target
    claim: Claim
    verification: Verification
    sizes: Sizes
    comparison: Comparison
    # The target and its options, as they would be typed in a command.
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Findings:
    model: RBM
    path: str | None
    image_shape: tuple[int, int] | None
    checked: Checked | None
    # Or why it was not measured.
    mixing: Mixing | str
