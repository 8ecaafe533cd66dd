"""dimod's binary quadratic models, constrained models and polynomials, as targets."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.errors import InputError
from hardplus._support.arguments import require
from hardplus._support.names import distinct_names, natural_order
from hardplus._support.wording import counted
from hardplus._targets.codebook import SPIN
from hardplus._targets.draft import RELATIONS
from hardplus._targets.encoder import Among, Encoder
from hardplus._targets.numbers import Exact, as_exact, as_meant
from hardplus._targets.objective import Objective
from hardplus._targets.outline import Encodings, Outline
from hardplus._targets.target import Target

# Products of variables, numbered from 0, with their biases.
Biases = Sequence[tuple[Sequence[int], Any]]
_UNBOUNDED = 2**53 - 1


class Constraint(NamedTuple):
    label: Hashable
    biases: Biases
    sense: str
    bound: float
    # Of a soft constraint: its weight, and "linear" or "quadratic".
    weight: float = math.inf
    penalty: str | None = None


class EnergyModel(NamedTuple):
    """What a dimod model says, whether it came from an object or a file."""

    kind: str
    labels: Sequence[Hashable]
    vartypes: Sequence[str]
    objective: Biases
    constraints: Sequence[Constraint] = ()
    # The least and the greatest value of each variable, if some are INTEGER.
    bounds: Sequence[tuple[float, float]] = ()


def is_dimod_object(source: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "dimod" for kind in type(source).__mro__)


def from_dimod(source: Any) -> EnergyModel:
    dimod = require("dimod", "interop", "Reading a dimod model")
    if isinstance(source, dimod.BinaryPolynomial):
        # Its variables are a set, whose order would change from run to run.
        labels = sorted(source.variables, key=lambda label: (natural_order(str(label)), repr(label)))
        numbers = {label: number for number, label in enumerate(labels)}
        biases = sorted((sorted(numbers[label] for label in product), bias) for product, bias in source.items())
        return EnergyModel("polynomial", labels, [source.vartype.name] * len(labels), biases)
    if not isinstance(source, dimod.BinaryQuadraticModel | dimod.QuadraticModel | dimod.ConstrainedQuadraticModel):
        raise InputError(
            f"of dimod's models, a BQM, QM, CQM, DQM or BinaryPolynomial is read, not {type(source).__name__}"
        )
    labels = list(source.variables)
    numbers = {label: number for number, label in enumerate(labels)}

    def biases_of(model: Any) -> Biases:
        linear = (([numbers[label]], bias) for label, bias in model.iter_linear())
        return [
            ([], model.offset),
            *linear,
            *(([numbers[u], numbers[v]], bias) for u, v, bias in model.iter_quadratic()),
        ]

    if isinstance(source, dimod.BinaryQuadraticModel):
        return EnergyModel("BQM", labels, [source.vartype.name] * len(labels), biases_of(source))
    vartypes = [source.vartype(label).name for label in labels]
    bounds = [(source.lower_bound(label), source.upper_bound(label)) for label in labels]
    if isinstance(source, dimod.QuadraticModel):
        return EnergyModel("QM", labels, vartypes, biases_of(source), (), bounds)
    constraints = [
        Constraint(label, biases_of(each.lhs), each.sense.value, each.rhs, each.lhs.weight(), each.lhs.penalty())
        for label, each in source.constraints.items()
    ]
    return EnergyModel("CQM", labels, vartypes, biases_of(source.objective), constraints, bounds)


def dimod_target(source: Any, beta: float, encoding: Encodings) -> Target:
    if not isinstance(source, require("dimod", "interop", "Reading a dimod model").DiscreteQuadraticModel):
        return energy_target(from_dimod(source), beta, encoding)
    labels, energy = list(source.variables), Objective("energy", beta)
    outline = Outline(names=distinct_names(map(str, labels)), labels=labels)
    numbers = {label: number for number, label in enumerate(labels, start=1)}
    outline.add_costs(energy, [((), as_exact(source.offset, "the offset"))])
    exact = np.frompyfunc(lambda bias: as_exact(bias, "a bias"), 1, 1)
    for label, number in numbers.items():
        outline.declare(number, range(source.num_cases(label)))
        outline.later(Encoder.add_entries, [number], exact(np.asarray(source.get_linear(label))), energy)
        for other in sorted((other for other in source.adj[label] if numbers[other] < number), key=numbers.__getitem__):
            biases = source.get_quadratic(other, label, array=True)
            outline.later(Encoder.add_entries, [numbers[other], number], exact(np.asarray(biases)), energy)
    return Target._of(outline, f"dimod DQM, {outline.variables}; {energy}", encoding)


def energy_target(model: EnergyModel, beta: float, encoding: Encodings = "auto") -> Target:
    names = distinct_names(map(str, model.labels))
    outline, energy = Outline(names=names, labels=model.labels), Objective("energy", beta)
    spins = [vartype == "SPIN" for vartype in model.vartypes]
    for number, (name, vartype) in enumerate(zip(names, model.vartypes, strict=True), start=1):
        if vartype == "INTEGER":
            outline.declare(number, _whole_numbers(name, *model.bounds[number - 1]))
        elif vartype == "SPIN":
            outline.declare(number, SPIN)
        elif vartype != "BINARY":
            raise InputError(f"the variable {name} is {vartype}, but only BINARY, SPIN and INTEGER are read")
    short = []
    for product, bias in model.objective:
        # Multiplied out, a product of k spins would have 2^k terms.
        if len(product) > 2 and spins[product[0]]:
            outline.later(_add_spin_product, _numbered(product), as_exact(bias, "a bias"), energy)
        else:
            short.append((_numbered(product), as_exact(bias, "a bias")))
    outline.add_costs(energy, short)
    for constraint in model.constraints:
        with outline.constraint(label=constraint.label):
            outline.later(_add_constraint, constraint, energy)

    contents = [f"dimod {model.kind}", str(outline.variables), *["spin +1 is bit 1"] * any(spins)]
    contents += [counted(len(model.constraints), "constraint")] * (model.kind == "CQM")
    return Target._of(outline, f"{', '.join(contents)}; {energy}", encoding)


def _whole_numbers(name: str, least: float, greatest: float) -> range:
    # Without bounds, dimod gives an integer the most that its floats can hold.
    if not -_UNBOUNDED < least <= greatest < _UNBOUNDED:
        raise InputError(f"the integer {name} is unbounded; give it a lower_bound and an upper_bound")
    return range(math.ceil(least), math.floor(greatest) + 1)


def _numbered(product: Sequence[int]) -> list[int]:
    return [variable + 1 for variable in product]


def _add_spin_product(encoder: Encoder, spins: list[int], bias: Exact, energy: Objective) -> None:
    ones = encoder.in_bits(((Among(spin, (1,)),), 1) for spin in spins)
    if not encoder.draft.add_function(ones, lambda count: -bias if (len(spins) - count) % 2 else bias, energy):
        raise InputError(f"a product of {len(spins)} spins is too long")


def _add_constraint(encoder: Encoder, constraint: Constraint, energy: Objective) -> None:
    sense, power = constraint.sense, {"linear": 1, "quadratic": 2}.get(constraint.penalty or "")
    if sense not in ("<=", ">=", "==") or (power is None and constraint.weight != math.inf):
        raise InputError("its sense or its penalty is not one of dimod's")
    # The numbers are taken as meant, where dimod has a tolerance.
    biases = [*constraint.biases, ([], -constraint.bound)]
    excess = [(_numbered(product), as_meant(bias, "a bias")) for product, bias in biases]
    if power is None:
        encoder.require(excess, sense)
        return
    weight = as_exact(constraint.weight, "its weight")

    def cost(total: Exact) -> Exact:
        return 0 if RELATIONS[sense](total, 0) else weight * max(total, -total) ** power

    if not encoder.draft.add_function(encoder.in_bits(excess), cost, energy):
        raise InputError("it is soft, and has both too many variables and too many levels; round its coefficients")
