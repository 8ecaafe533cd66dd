"""Brute force in exact fractions and mpmath. It shares no code with the package.

A function here takes a tuple of bits and returns its log-weight, or None if the state is forbidden.
"""

from fractions import Fraction
from itertools import product

import mpmath
import numpy as np

mpmath.mp.dps = 120


def states(size):
    return list(product((0, 1), repeat=size))


def real(number):
    number = Fraction(number)
    return mpmath.mpf(number.numerator) / number.denominator


def dot(constant, numbers, bits):
    return Fraction(constant) + sum(Fraction(number) for number, bit in zip(numbers, bits, strict=True) if bit)


def softplus_tail(y):
    return mpmath.log1p(mpmath.exp(-abs(real(y))))


def matrix(model):
    return model.weights if isinstance(model.weights, np.ndarray) else model.weights.toarray()


def log_weight(model, state):
    linear, tails = dot(model.offset, model.visible_bias.tolist(), state), 0
    for unit, (bias, column) in enumerate(zip(model.hidden_bias.tolist(), matrix(model).T.tolist(), strict=True)):
        y = dot(bias, column, state)
        if y > 0:
            linear += Fraction(model.output_weights[unit]) if model.activation == "threshold" else y
        if model.activation == "softplus":
            tails += softplus_tail(y)
    return real(linear) + tails


def log_weights(model):
    """g in every state, rounded to floats."""
    return np.array([float(log_weight(model, state)) for state in states(model.visible)])


def log_sum(values):
    peak = max(values)
    return peak + mpmath.log(mpmath.fsum(mpmath.exp(value - peak) for value in values))


def log_z(model):
    return log_sum([log_weight(model, state) for state in states(model.visible)])


def error(model, function):
    """The larger of the worst error on an allowed state and the probability of the forbidden ones."""
    pairs = [(log_weight(model, state), function(state)) for state in states(model.visible)]
    forbidden = [value for value, wanted in pairs if wanted is None]
    mass = mpmath.exp(log_sum(forbidden) - log_sum([value for value, _ in pairs])) if forbidden else 0
    return max([mass, *(abs(value - real(wanted)) for value, wanted in pairs if wanted is not None)])


def least_margin(model, function):
    return min(log_weight(model, state) * (-1 if function(state) is None else 1) for state in states(model.visible))


def breaks_claim(model, function, state, eps=None, margin=None):
    value, wanted = log_weight(model, state), function(state)
    if margin is not None:
        return value > -margin if wanted is None else value < margin
    return wanted is not None and abs(value - real(wanted)) > eps


def assert_proof_holds(result, model, function, eps=None, margin=None):
    assert result.verdict == "proved"
    if margin is None:
        assert error(model, function) <= result.error_bound <= eps
    else:
        assert least_margin(model, function) >= result.margin >= margin


def number(bits):
    return sum(bit << position for position, bit in enumerate(bits))


def allowed_if(condition):
    return lambda state: 0 if condition(state) else None


def named(text):
    """The function that a name such as "adder:2" stands for."""
    name, _, arguments = text.partition(":")
    if name == "symmetric":
        values = [None if value == "-inf" else Fraction(value) for value in arguments.split(",")]
        return lambda state: values[sum(state)]
    k = int(arguments.split(":")[0])
    conditions = {
        "parity": lambda x: sum(x) % 2 == 1,
        "majority": lambda x: 2 * sum(x) > k,
        "exactly": lambda x: sum(x) == k,
        "ip": lambda x: sum(a * b for a, b in zip(x[:k], x[k:], strict=True)) % 2 == 1,
        "adder": lambda x: number(x[:k]) + number(x[k : 2 * k]) + x[2 * k] == number(x[2 * k + 1 :]),
        "multiplier": lambda x: number(x[:k]) * number(x[k : 2 * k]) == number(x[2 * k :]),
    }
    return allowed_if(conditions[name])


def holds(literal, state):
    return state[abs(literal) - 1] == (literal > 0)


def formula(clauses, xors=()):
    return allowed_if(
        lambda state: (
            all(any(holds(literal, state) for literal in clause) for clause in clauses)
            and all(sum(holds(literal, state) for literal in xor) % 2 for xor in xors)
        )
    )


def polynomial(coefficients):
    return lambda state: sum(
        Fraction(value) for cube, value in coefficients.items() if all(holds(literal, state) for literal in cube)
    )


def table(values):
    def function(state):
        value = values[number(state[::-1])]
        return None if value == -np.inf else float(value)

    return function
