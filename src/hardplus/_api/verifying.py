"""Checks any model against a target."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hardplus._api.arguments import (
    NO_TARGET_OPTIONS,
    Encodings,
    Evidence,
    TargetLike,
    as_reading,
    as_target,
    carried_target,
    name_of,
)
from hardplus._checker.bounds import InvalidStepError
from hardplus._checker.verdict import Statement, Verdict
from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError, LimitError, UnsatisfiableError
from hardplus._core.network import Activation
from hardplus._formats.libraries.codec import Reading
from hardplus._formats.source import PathLike
from hardplus._hardware.designs import Problem
from hardplus._model import RBM, as_rbm
from hardplus._prover.ground_states import decide_ground_state
from hardplus._prover.rewrites import extended
from hardplus._prover.verifying import ALWAYS_VISITED, Verification, decide
from hardplus._prover.witness import find_witness
from hardplus._support.arguments import as_claim, whole_number
from hardplus._support.budget import Progress
from hardplus._targets.target import Target

_PROBES = 64


def verify(
    model: RBM | PathLike,
    target: TargetLike | None = None,
    *,
    eps: float | None = None,
    margin: float | None = None,
    ground_state: bool = False,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
    threads: int | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Prove or refute that a model represents a target: by default, the one that it carries.

    The model's certificate is tried first, or that of the model that it was converted from. A target that is a model
    is compared with it unit by unit. Failing that, every state is visited, for 24 variables at least; beyond those, a
    search may find a counterexample, and otherwise the verdict is "unknown".

    >>> import hardplus
    >>> model = hardplus.compile("parity:4", method="construct").model
    >>> hardplus.verify(model).verdict
    'proved'
    >>> hardplus.verify(model, "majority:4").verdict
    'refuted'

    Args:
        model: an `RBM` or a model file.
        target: a `Target`, a name such as "parity:64", a file, or a model. Under a margin, a model stands
            for the states where its g > 0.
        eps, margin: the claim, as in `compile`. By default it is the one that the model carries, or with a `target`
            eps = 1e-3.
        ground_state: check the claim about ground states, within `eps`.
        format: the format of the target's file, as in `load_target`. The model's is found from its content.
        beta, pla_output, evidence, encoding: as in `load_target`.
        threads: the most threads to use. It never changes the result, and the checker keeps to one at present.
        progress: called with the states visited and the states in all.
    """
    if threads is not None:
        whole_number(threads, "threads", 1)
    question = Question.of(
        model,
        target,
        eps,
        margin,
        ground_state=ground_state,
        format=format,
        beta=beta,
        pla_output=pla_output,
        evidence=evidence,
        encoding=encoding,
    )
    return question.verify(progress)


@dataclass(frozen=True)
class Question:
    """Whether a model meets a claim about a target: read once, for the checker, the report and the plots."""

    statement: Statement
    target: Target
    # Those of reading the model, and then the target's.
    warnings: tuple[str, ...]
    # Why the claim may not be the one that the caller has in mind, to be said if it is not proved.
    doubts: tuple[str, ...] = ()
    # Why the model cannot be compared with the target state by state, if its auxiliary units are not defined.
    obstacle: str | None = None

    @classmethod
    def of(
        cls,
        model: Reading | RBM | PathLike,
        target: TargetLike | None = None,
        eps: float | None = None,
        margin: float | None = None,
        *,
        ground_state: bool = False,
        **options: Any,
    ) -> Question:
        """The options are those of `load_target`. Without a target, take what the model carries."""
        reading, doubts, obstacle = as_reading(model), [], None
        own, is_stated = reading.model._carried.claim, (eps, margin) != (None, None)
        claim = as_claim(eps, margin, ground_state=ground_state)
        is_built_for_it = own is not None and own.kind == "ground state"
        is_stated |= ground_state and not is_built_for_it
        if claim.kind == "ground state" and reading.model.activation is not Activation.HARDPLUS:
            raise InputError(
                f"an annealer minimises over the hidden spins, so a ground state is claimed of hardplus models, and "
                f"this is a {reading.model.activation} model. Compile its target with --ground-state",
                name_of(model),
            )
        if target is None:
            if any(value != NO_TARGET_OPTIONS[name] for name, value in options.items()):
                raise InputError("the target options say how to read a TARGET, and none was given")
            target, claim = carried_target(reading.model, name_of(model)), claim if is_stated else own or claim
            doubts += [f"the model carries no claim, so {claim} was checked"] * (not is_stated and own is None)
        elif not is_stated and own not in (None, claim):
            doubts.append(f"with a TARGET the claim is {claim} unless you state one, but this model was made for {own}")
        if is_built_for_it and claim.kind != "ground state":
            doubts = ["this model was made for its ground states, which --ground-state checks"]
        loaded, names = as_target(target, by_sign=claim.kind == "margin", **options), reading.model.names
        if reading.model.auxiliary and names[-1] not in loaded.names:
            names = names[: -reading.model.auxiliary]
        matched = loaded._in_order_of(names, reading.model._carried.codebook)
        statement = Statement(reading.model, matched._graph, claim, reading.error)
        if len(names) < reading.model.visible and claim.kind != "ground state":
            try:
                statement = extended(statement)
                doubts.append("the auxiliary units were read as the certificate defines them, so it may be at fault")
            except InvalidStepError as error:
                obstacle = f"only a certificate says what auxiliary units mean, and this one is of no use: {error}"
        warnings = tuple(dict.fromkeys([*reading.warnings, *matched.warnings]))
        return cls(statement, matched, warnings, tuple(doubts), obstacle)

    @property
    def is_about_each_state(self) -> bool:
        return self.obstacle is None and self.statement.claim.kind != "ground state"

    @cached_property
    def witness(self) -> Bits | None:
        """An allowed state, if one is found."""
        try:
            return find_witness(self.statement.target)
        except UnsatisfiableError:
            # A margin can be met with no allowed state; a claim about probability cannot.
            if self.statement.claim.kind == "eps":
                raise
            return None

    def _best_state(self) -> Bits | None:
        return Problem(self.statement.target, self.witness).state

    def verify(self, progress: Progress | None) -> Verification:
        # The checker's products are small, and on a busy machine BLAS threads make them many times slower.
        with threadpool_limits(1):
            if self.obstacle is not None:
                verdict = Verdict("unknown", self.obstacle)
            elif self.statement.claim.kind == "ground state":
                verdict = decide_ground_state(self.statement, self._best_state)
            else:
                verdict = decide(self.statement, lambda: self.witness, progress)
        is_unvisited = self.statement.model.visible > ALWAYS_VISITED
        if verdict.verdict == "unknown" and self.statement.claim.kind == "eps" and is_unvisited:
            # Imported late, since it starts numba.
            from hardplus._source.leaking import refute_by_weighing

            verdict = refute_by_weighing(self.statement, self.target, self.witness) or verdict
        claim, warnings = self.statement.claim, self.warnings + self.doubts * (verdict.verdict != "proved")
        if verdict.verdict == "refuted" and claim.kind == "eps":
            with suppress(LimitError):
                warnings += self._pointers()
        state = verdict.counterexample
        values = None if state is None else self.target._codebook.values_at(state[: self.target.visible])
        return Verification(
            **vars(verdict), values=values, warnings=warnings, target=self.target.description, claim=str(claim)
        )

    def _pointers(self) -> tuple[str, ...]:
        """Name the command for the question that a refuted model's user may have meant."""
        model, target = self.statement.model, self.statement.target
        if not model.activation.is_soft or model.visible != target.visible:
            return ()
        states = np.random.default_rng(0).integers(2, size=(_PROBES, model.visible), dtype=np.uint8)
        with np.errstate(all="ignore"):
            errors = model.log_weight(states) - target.evaluate(states)
        allowed, errors = states[np.isfinite(errors)], errors[np.isfinite(errors)]
        if (allowed != allowed[:1]).any() and np.ptp(errors) <= 2 * self.statement.claim.size < abs(errors[0]):
            constant = f"g - f is about {errors[0]:.6g} on all the allowed states among {_PROBES} random ones"
            return (f"{constant}, and a constant changes no probability: 'hardplus compare' compares distributions",)
        if self.target._holds_sample and as_rbm(model).certificate is None:
            return (
                "the claim is that the model has this sample's very frequencies; 'hardplus score' gives its likelihood",
            )
        return ()
