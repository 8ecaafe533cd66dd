"""What a target knows of its source: variables, the objective and the labels, also after being stored."""

import itertools
import json
import math
import pickle
import random
from fractions import Fraction

import dimod
import numpy as np
import pytest
from helpers import meanings

import hardplus
from hardplus import InputError, Target, load_target
from hardplus._core.arrays import numbered_states
from hardplus._core.variables import ENCODINGS, Variable, width_of
from hardplus._targets.encoder import Among
from hardplus._targets.numbers import logarithms
from hardplus._targets.objective import Objective
from hardplus._targets.outline import Outline
from hardplus._targets.storage import can_pack, pack, unpack


def every_state(target):
    return numbered_states(0, 1 << target.visible, target.visible)


def stored(target):
    header, arrays = pack(target)
    return unpack(json.loads(json.dumps(header)), arrays, target.names)


def copies(target):
    return [target, stored(target), pickle.loads(pickle.dumps(target))]


def objective(target, state):
    return target._objective.at(np.array([state], dtype=np.uint8))[0]


def broken(target, state):
    return target._first_broken(np.array([state], dtype=np.uint8))[0]


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text)
        return load_target(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("size", range(1, 12))
def test_each_value_has_one_code_and_every_other_is_forbidden(encoding, size):
    width = width_of(size, encoding)
    variable = Variable("v", "v", range(size), encoding, tuple(range(width))[::-1])
    states = numbered_states(0, 1 << width, width)
    spelled = {
        "binary": lambda k: [k // 2**place % 2 for place in range(width)],
        "one-hot": lambda k: [0] * k + [1] + [0] * (size - k - 1),
        "domain-wall": lambda k: [1] * k + [0] * (size - k - 1),
    }[encoding]
    codes = [spelled(k) for k in range(size)]
    expected = [codes.index(row[::-1]) if row[::-1] in codes else -1 for row in states.tolist()]
    assert variable._codes(range(size)).tolist() == codes
    assert variable._indices(states).tolist() == expected
    allowed = variable._forbidding().evaluate(2 * states.T.astype(np.int8) - 1) == 0
    assert allowed.tolist() == [index >= 0 for index in expected]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_outline_means_the_same_in_every_encoding(encoding):
    outline, potentials = (
        Outline(names=["7", "('c', 1)", "b", "one"], labels=[7, ("c", 1), "b", "one"]),
        [1, 2, 0, 4, 5, 6],
    )
    outline.declare(1, range(-2, 3))
    outline.declare(2, ["red", "green", "blue"])
    outline.declare(4, [3])
    outline.add([((1, 1), Fraction(1, 10)), ((1, -3, 4), -1), ((Among(2, (0, 2)), 1), 2)])
    with outline.constraint(label="room"):
        outline.require([((1,), 1), ((Among(2, (1,)),), 2), ((), -2)], "<=")
    outline.add_table([2, 3], *logarithms(potentials))
    expected = {}
    for x, (k, c), b in itertools.product(range(-2, 3), enumerate(["red", "green", "blue"]), (0, 1)):
        if x + 2 * (k == 1) <= 2 and potentials[2 * k + b]:
            expected[x, c, b, 3] = x * x / 10 - 3 * x * (1 - b) + 2 * x * (k != 1) + math.log(potentials[2 * k + b])
    for target in copies(Target._of(outline, "test", encoding)):
        states = every_state(target)
        f = target.log_weight(states)
        values, is_valid = target._codebook.decode(states[f > -np.inf])
        assert is_valid.all()
        assert len(values) == len(expected)
        assert dict(zip(map(tuple, values), f[f > -np.inf], strict=True)) == pytest.approx(expected)
        assert list(map(float, target._objective.at(states[f > -np.inf]))) == pytest.approx(f[f > -np.inf])
        state = np.zeros(target.visible, dtype=np.uint8)
        for unit, bit in target._codebook.fixed_bits({7: 2, ("c", 1): "green", "b": 1}).items():
            state[unit] = bit
        assert target._codebook.values_at(state) == {7: 2, ("c", 1): "green", "b": 1, "one": 3}
        assert broken(target, state) == "room"


@pytest.mark.parametrize("beta", [1, 0.3, 0, -2])
def test_the_objective_is_exact_and_in_the_source_s_units(read, beta):
    big = 2**80 + 1
    wcnf = read("a.wcnf", f"h 1 2 0\n{big} 1 0\n3 -2 0\n", beta=beta)
    opb = read("a.opb", "max: 0.1 x1 +0.2 x2;\n", beta=beta)
    csv = read("a.csv", "a,b,energy\n0,1,0.1\n1,1,-7\n", beta=beta)
    model = dimod.ConstrainedQuadraticModel()
    a, s = dimod.Binary("a"), dimod.Spin(3)
    model.set_objective(a - 2 * s)
    model.add_constraint(a + s >= 2, label="soft", weight=5)
    cases = [(wcnf, big + 3, -1), (opb, Fraction(1, 5), 1), (csv, Fraction(1, 10), -1)]
    for source, value, sign in [*cases, (load_target(model, beta=beta), 3, -1)]:
        for target in copies(source):
            assert objective(target, [0, 1]) == value
            assert target._objective.sign == (-sign if beta < 0 else sign)
            assert target.log_weight([0, 1]) == pytest.approx(sign * beta * float(value))
        assert objective(source._in_order_of(source.names[::-1]), [1, 0]) == value
    assert objective(csv, [0, 0]) is None
    assert objective(Target.combine([wcnf, wcnf, Target.from_clauses([[1, 2]])]), [0, 1]) == 2 * big + 6


def test_for_log_weights_the_objective_is_f():
    target = Target.from_expression("0.1*a + 0.2*b + max(a, 3*c, b) / 3 + abs(a + b + c - 1) / 7")
    for each in copies(target):
        assert objective(each, [1, 1, 0]) == Fraction(3, 10) + Fraction(1, 3) + Fraction(1, 7)
    assert objective(target._in_order_of(("c", "a", "b")), [1, 0, 0]) == 1
    mixed = Target.combine([target, Target.from_clauses([["c"]], weights=[2])])
    assert objective(mixed, [1, 0, 0]) == Fraction(1, 10) + Fraction(1, 3) - 2


def test_a_projection_keeps_the_objective_and_the_labels(read):
    target = read("a.opb", "min: 0.1 x2;\n+1 x1 +1 x3 >= 1;\n+1 x2 +1 x3 >= 1;\nproject: x2 x3;\n", beta=3)
    assert (objective(target, [1, 0]), broken(target, [0, 0])) == (Fraction(1, 10), "constraint 2 (line 3)")


@pytest.mark.parametrize("tail", ["", "%\n0\n"])
def test_clauses_are_known_by_number_and_line(read, tail):
    text = "c a\np cnf 10 4\n1 -1 0\nc b\n\n1 10\n 2 0 -2 0\n-1 0\n" + tail
    for target in copies(read("a.cnf", text, evidence="x3=0")):
        rest = [0] * 7
        assert broken(target, [0, 0, 0, *rest]) == "clause 2 (line 7)"
        assert broken(target, [1, 1, 1, *rest]) == "clause 3 (line 7)"
        assert broken(target, [1, 0, 0, *rest]) == "clause 4 (line 8)"
        assert broken(target, [0, 0, 1, *rest[1:], 1]) == "the evidence x3=0"
        assert broken(target, [0, 0, 0, *rest[1:], 1]) is None


def test_the_first_broken_constraint_is_first_in_the_source():
    target = Target.from_expression("a + b + c == 1; a or b")
    assert broken(target, [0, 0, 0]) == "a + b + c == 1"
    assert broken(Target.from_expression("a or b;  # one\n a+b\n  ==1"), [1, 1]) == "a+b ==1 (line 2)"
    both = Target.combine([target, Target.from_clauses([["a", "b"], ["~a"]])])
    assert [broken(both, state) for state in ([0, 0, 1], [1, 0, 0])] == ["a or b", "part 2, clause 2"]


def test_the_integers_of_a_multiplier_are_read_off_its_bits():
    for target in copies(load_target("multiplier:2", evidence="product=6,x1=0")):
        states = every_state(target)
        [state] = states[target.log_weight(states) == 0]
        assert target._codebook.values_at(state) == {"a": 2, "b": 3, "product": 6}
        assert target.names == tuple(f"x{number}" for number in range(1, 9))
    wide = stored(load_target("adder:70"))._codebook
    state = np.zeros(wide.visible, dtype=np.uint8)
    state[[unit for unit, bit in wide.fixed_bits(f"sum={2**70 + 1}").items() if bit]] = 1
    assert wide.values_at(state) == {"a": 0, "b": 0, "carry": 0, "sum": 2**70 + 1}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("product=16", "its values are 0 to 15"),
        ("a=1,a=2", "both 1 and 2"),
        ("a=1,x1=0", "x1 to both"),
        ("q=1", "a, b"),
    ],
)
def test_a_bad_value_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        load_target("multiplier:2", evidence=given)


@pytest.mark.parametrize("writer", [meanings.random_wcnf, meanings.random_opb, meanings.random_pla])
def test_a_stored_target_is_the_same(read, writer):
    rng = np.random.default_rng(0)
    for _ in range(5):
        target = read(f"a.{writer.__name__.removeprefix('random_')}", writer(rng, 1.0)[0])
        copy, states = stored(target), every_state(target)
        assert np.array_equal(copy.log_weight(states), target.log_weight(states))
        assert copy._objective.at(states) == target._objective.at(states)
        assert copy._first_broken(states) == target._first_broken(states)
        assert (copy.description, copy._graph.rounding) == (target.description, target._graph.rounding)


def test_a_model_and_dont_cares_are_stored():
    model = Target.from_model(hardplus.RBM([[1, 2, 0], [-1, 0, 3]], [0, 1], [0, 1, 2], 0.5))
    assert np.array_equal(stored(model).log_weight(every_state(model)), model.log_weight(every_state(model)))
    cubes = stored(Target.from_cubes(["1-"], free=["01"]))
    assert cubes._graph.is_free(every_state(cubes)).tolist() == [False, True, False, False]


def test_the_rows_of_a_sample_are_never_stored():
    sample = Target.from_rows([[0, 1], [1, 1]])
    for target in sample, Target.combine([sample, Target.from_clauses([[1]])]), load_target(sample, evidence="x1=1"):
        assert not can_pack(target)
        with pytest.raises(InputError, match="never stored"):
            pack(target)


def test_damage_to_a_stored_target_is_an_input_error_or_leaves_a_sound_target():
    outline = Outline(names=["x", "c", "b"])
    outline.declare(1, range(3))
    outline.declare(2, ["p", "q", "r"])
    outline.add_costs(Objective("cost"), [((1, 3), Fraction(1, 3))])
    outline.require([((1,), 1), ((3,), -1)], ">=")
    outline.add_table([2], *logarithms([1, 0, 2]))
    target = Target._of(outline, "test", {"c": "one-hot"})
    header, arrays = pack(target)
    text, rng, trials = arrays["text"].tobytes().decode(), random.Random(0), []
    for place, number in itertools.product(range(len(arrays["integers"])), (-1, 0, 3, 2**62, -(2**63))):
        trials.append((header, {"integers": arrays["integers"].astype(np.int64)}))
        trials[-1][1]["integers"][place] = number
    for _ in range(400):
        at = rng.randrange(len(text))
        changed = text[:at] + rng.choice(["", "9", "-1", "null", "[]", "1e999"]) + text[at + rng.randrange(3) :]
        trials.append((header, {"text": np.frombuffer(changed.encode(), dtype=np.uint8)}))
    trials += [(header | {key: bad}, {}) for key in header for bad in (None, -1, 10**400, "a", [], [10**12] * 3)]
    refused, states = 0, every_state(target)
    for changed_header, changed in trials:
        try:
            copy = unpack(changed_header, arrays | changed, target.names)
        except InputError:
            refused += 1
            continue
        bits = states[:, : copy.visible]
        is_allowed = copy.log_weight(bits) > -np.inf
        assert copy._codebook.decode(bits)[1][is_allowed].all()
        assert [label is None for label in copy._first_broken(bits)] == is_allowed.tolist()
        assert len(copy._objective.at(bits)) == len(bits)
    assert refused > len(trials) / 2
    with pytest.raises(InputError, match="named for another code"):
        unpack(
            header, arrays | {"text": np.frombuffer(text.replace('"p", "q"', '"q", "p"').encode(), "u1")}, target.names
        )
