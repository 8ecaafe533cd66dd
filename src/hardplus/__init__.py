"""A compiler, proof checker and exact-inference engine for restricted Boltzmann machines.

The names in `__all__` are the public interface. Every module that starts with an underscore is private.
"""

import importlib
from typing import TYPE_CHECKING

# Each name is imported on first use, so that `hardplus --help` does not wait for NumPy.
_HOMES = {
    "_api.bounding": ("LowerBounds", "bound"),
    "_api.comparing": ("Comparison", "compare"),
    "_compare.goodness": ("Misfit",),
    "_api.compiling": ("Compilation", "compile"),
    "_api.converting": ("Conversion", "convert", "export"),
    "_api.decoding": ("BestRead", "Decoding", "decode"),
    "_api.inference": ("log_z", "marginals", "mode", "score"),
    "_exact.results": ("LogZ", "Marginals", "Mode", "Score"),
    "_api.inspecting": ("Inspection", "inspect"),
    "_api.learning": ("Training", "train"),
    "_api.imputing": ("Imputation", "impute"),
    "_api.estimator": ("RBMEstimator",),
    "_api.reporting": (
        "Report",
        "plot_comparison",
        "plot_errors",
        "plot_mixing",
        "plot_size",
        "plot_weights",
        "report",
    ),
    "_api.sampling": ("Samples", "gibbs", "sample"),
    "_api.solving": ("Solution", "solve"),
    "_api.tradeoffs": ("Tradeoff", "plot_tradeoff", "tradeoff"),
    "_compare.tradeoff": ("Floor", "Reached"),
    "_api.verifying": ("verify",),
    "_bounds.table": ("Bound",),
    "_prover.verifying": ("Verification",),
    "_core.errors": ("ConventionWarning", "HardplusError", "InputError", "LimitError", "PrecisionError"),
    "_model": ("RBM",),
    "_targets.target": ("Target",),
    "_formats.models": ("Export", "load", "save"),
    "_formats.targets": ("load_target",),
}

__version__ = "0.1.0"
__all__ = [
    "RBM",
    "BestRead",
    "Bound",
    "Comparison",
    "Compilation",
    "ConventionWarning",
    "Conversion",
    "Decoding",
    "Export",
    "Floor",
    "HardplusError",
    "Imputation",
    "InputError",
    "Inspection",
    "LimitError",
    "LogZ",
    "LowerBounds",
    "Marginals",
    "Misfit",
    "Mode",
    "PrecisionError",
    "RBMEstimator",
    "Reached",
    "Report",
    "Samples",
    "Score",
    "Solution",
    "Target",
    "Tradeoff",
    "Training",
    "Verification",
    "bound",
    "compare",
    "compile",
    "convert",
    "decode",
    "export",
    "gibbs",
    "impute",
    "inspect",
    "load",
    "load_target",
    "log_z",
    "marginals",
    "mode",
    "plot_comparison",
    "plot_errors",
    "plot_mixing",
    "plot_size",
    "plot_tradeoff",
    "plot_weights",
    "report",
    "sample",
    "save",
    "score",
    "solve",
    "tradeoff",
    "train",
    "verify",
]

if TYPE_CHECKING:
    from hardplus._api.bounding import LowerBounds, bound
    from hardplus._api.comparing import Comparison, compare
    from hardplus._api.compiling import Compilation, compile
    from hardplus._api.converting import Conversion, convert, export
    from hardplus._api.decoding import BestRead, Decoding, decode
    from hardplus._api.estimator import RBMEstimator
    from hardplus._api.imputing import Imputation, impute
    from hardplus._api.inference import log_z, marginals, mode, score
    from hardplus._api.inspecting import Inspection, inspect
    from hardplus._api.learning import Training, train
    from hardplus._api.reporting import (
        Report,
        plot_comparison,
        plot_errors,
        plot_mixing,
        plot_size,
        plot_weights,
        report,
    )
    from hardplus._api.sampling import Samples, gibbs, sample
    from hardplus._api.solving import Solution, solve
    from hardplus._api.tradeoffs import Tradeoff, plot_tradeoff, tradeoff
    from hardplus._api.verifying import verify
    from hardplus._bounds.table import Bound
    from hardplus._compare.goodness import Misfit
    from hardplus._compare.tradeoff import Floor, Reached
    from hardplus._core.errors import ConventionWarning, HardplusError, InputError, LimitError, PrecisionError
    from hardplus._exact.results import LogZ, Marginals, Mode, Score
    from hardplus._formats.models import Export, load, save
    from hardplus._formats.targets import load_target
    from hardplus._model import RBM
    from hardplus._prover.verifying import Verification
    from hardplus._targets.target import Target
else:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
