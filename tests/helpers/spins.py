"""An exact solver for exported models, which shares no code with the package."""

import numpy as np
import oracle

import hardplus


def least_energies(bqm, names):
    """Return the least energy for each state of the named spins, by eliminating all the others. None if too wide."""
    spin = np.array([-1.0, 1.0])
    tables = [((name,), bias * spin) for name, bias in bqm.linear.items()]
    tables += [(pair, bias * np.outer(spin, spin)) for pair, bias in bqm.quadratic.items()]
    near = {name: set(bqm.adj[name]) for name in bqm.variables}

    def total(chosen, scope):
        result = np.zeros((2,) * len(scope))
        for own, table in chosen:
            order = sorted(range(len(own)), key=lambda axis: scope.index(own[axis]))
            result = result + table.transpose(order).reshape([2 if name in own else 1 for name in scope])
        return result

    left = [name for name in bqm.variables if name not in names]
    while left:
        left.remove(name := min(left, key=lambda each: len(near[each])))
        if len(scope := sorted(near.pop(name))) > 19:
            return None
        message = total([each for each in tables if name in each[0]], [name, *scope]).min(axis=0)
        tables = [each for each in tables if name not in each[0]] + [(tuple(scope), message)]
        for other in scope:
            near[other] = (near[other] | set(scope)) - {name, other}
    return total(tables, list(names)).reshape(-1) + bqm.offset


def check_on_hardware(result, function, eps=1e-3, bits=None, field_bits=None, max_degree=None, **_):
    """Test what `compile` said against the exported model. Return whether its ground states could be found."""
    bqm = hardplus.export(result.model, "dimod", vartype="SPIN").value
    fields, couplings = (np.abs([0.0, *biases.values()]) for biases in (bqm.linear, bqm.quadratic))
    assert (result.spins, result.max_field, result.max_coupling) == (len(bqm), fields.max(), couplings.max())
    assert result.max_degree == max(map(bqm.degree, bqm.variables), default=0) <= (max_degree or np.inf)
    for numbers, width in ((couplings, bits), (fields, field_bits or bits)):
        assert width is None or (numbers.max() < 2 ** (width - 1) and not (numbers % 1).any())

    assert result.error_bound <= eps
    holds = holds_on_hardware(result.model, function, result.target.visible, result)
    assert holds is not False
    return bool(holds)


def holds_on_hardware(model, function, visible, verdict):
    """Whether a verdict's gap and error are true of the exported model, or None if that is too wide to solve."""
    bqm = hardplus.export(model, "dimod", vartype="SPIN").value
    if (energies := least_energies(bqm, model.names[:visible])) is None:
        return None
    values = list(map(function, oracle.states(visible)))
    best = max(value for value in values if value is not None)
    return all(
        excess >= verdict.gap > 0 if value is None else excess > 0 or best - value <= verdict.error_bound
        for value, excess in zip(values, energies - energies.min(), strict=True)
    )
