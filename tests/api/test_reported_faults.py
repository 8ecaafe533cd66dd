"""Kinds of fault that users have met in similar tools, each with its right answer."""

import math
from itertools import combinations

import dimod
import numpy as np
import oracle
import pytest

import hardplus
from hardplus import Target

FORMULA = "c two of three\np cnf 3  3 \n 1 2 0\n1 3 0\n2 3 0\n"
OUTPUT = ("-o", "model.safetensors")


def proved(target, function, **options):
    result = hardplus.compile(target, **options)
    claim = {"margin": options["margin"]} if "margin" in options else {"eps": 1e-3}
    oracle.assert_proof_holds(result, result.model, function, **claim)
    return result.model


def test_the_trailer_of_satlib_is_no_clause(write):
    proved(write(FORMULA + "%\n0\n\n"), oracle.allowed_if(lambda state: sum(state) >= 2))


@pytest.mark.parametrize(("text", "line"), [(FORMULA + "0\n", 6), ("p wcnf 1 1 9\n9 1 0\n0\n", 3), ("h 1 0\n0\n", 2)])
def test_a_stray_zero_is_never_taken_for_unsatisfiability(cli, write, text, line):
    run = cli("compile", write(text), *OUTPUT, "--json")
    assert (run.code, run.json["line"]) == (2, line)
    assert "unsatisfiable" not in run.err


def test_another_format_does_not_load_as_empty_clauses(cli, write):
    for arguments in (
        [write(".i 1\n.o 1\n1 1\n", "gate.cnf")],
        [write(".i 1\n.o 1\n1 1\n", "gate.pla"), "--format", "cnf"],
    ):
        run = cli("compile", *arguments, *OUTPUT)
        assert run.code == 2
        assert "line 1: expected the header" in run.err


@pytest.mark.parametrize(
    "text",
    [
        "p cnf 3 1\n1 0\n",
        "p wcnf 3 1 5\n5 1 0\n",
        "h 1 0\n0 3 0\n",
        "* #variable= 3 #constraint= 1\n+1 x1 >= 1;\n",
        "MARKOV\n3\n2 2 2\n1\n1 0\n2\n0 1\n",
        ".i 2\n.o 1\n1- -\n0- -\n",
    ],
)
def test_unused_variables_stay(write, text):
    model = proved(write(text), oracle.allowed_if(lambda state: state[0]), evidence="x1=1" if ".i" in text else None)
    assert model.visible == 3
    assert hardplus.log_z(model).value == pytest.approx(math.log(4), abs=2e-3)


def test_factoring_needs_no_penalty_strength():
    model = hardplus.compile("multiplier:4", method="construct").model
    factors = oracle.states(8)
    weights = np.exp(model.log_weight([[*state, 1, 1, 1, 1, 0, 0, 0, 0] for state in factors]))
    pairs = [(oracle.number(state[:4]), oracle.number(state[4:])) for state in factors]
    assert weights / weights.sum() == pytest.approx([0.25 * (a * b == 15) for a, b in pairs], abs=2e-3)


def test_an_expression_is_maximised_and_an_energy_minimised(cli, write):
    with dimod.BQM({"a": 2, "b": -1}, {"ab": 0.5}, 0, "BINARY").to_file() as file:
        energy = write(file.read(), "energy.bqm")
    for target, best, phrase in (["-e", "2*a - b + 0.5*a*b"], (1, 0), "higher"), ([energy], (0, 1), "lower"):
        assert f"{phrase} is likelier" in cli("compile", *target, *OUTPUT).out
        model = hardplus.load(OUTPUT[1])
        assert max(oracle.states(2), key=lambda state: oracle.log_weight(model, state)) == best


def test_giving_up_is_not_called_impossible(cli):
    run = cli("compile", "exactly:2:7", "--max-units", "5", "--method", "construct", *OUTPUT)
    assert run.code == 3
    assert "not found" in run.err


def test_symmetry_is_seen_in_cubes_of_more_than_eight_variables(write):
    cubes = ["".join("1" if index in chosen else "-" for index in range(10)) for chosen in combinations(range(10), 4)]
    path = write(".i 10\n.o 1\n" + "".join(f"{cube} 1\n" for cube in cubes))
    model, states = hardplus.compile(path, pla_output=0, method="construct").model, np.array(oracle.states(10))
    assert model.hidden <= 13
    assert np.exp(model.log_weight(states)) == pytest.approx(1.0 * (states.sum(axis=1) >= 4), abs=2e-3)


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("p cnf 0 0\n", [0]),
        ("p cnf 1 1\n1 -1 0\n", [0, 0]),
        ("p wcnf 0 1\n3 0\n", [-3]),
        ("2 -1 0\nh 1 -1 0\n", [0, -2]),
        ("* #variable= 0 #constraint= 0\n", [0]),
        ("+1 x1 >= 0;\n", [0, 0]),
        (".i 0\n.o 1\n1\n", [-math.inf, 0]),
        ("MARKOV 0 1 0 1 2", [math.log(2)]),
        ("MARKOV 1 2 0", [0, 0]),
        ("a\n0\n", [0, -math.inf]),
        (dimod.BQM({}, {}, 1.5, "SPIN"), [-1.5]),
        (Target.from_expression("a or not a"), [0, 0]),
        (Target.from_expression("True"), [0]),
        (Target.from_expression("2.5"), [2.5]),
        (Target.combine([]), [0]),
    ],
    ids=range(15),
)
def test_one_variable_or_none(write, source, values):
    assert proved(write(source) if isinstance(source, str) else source, oracle.table(values)).hidden == 0


def test_states_keep_their_order_in_every_format(write, tmp_path):
    np.save(tmp_path / "table.npy", np.log([1, 2, 8, 16]))
    texts = ["MARKOV 2 2 2 1 2 1 0 4 1 8 2 16", "a,b,weight\n1,1,16\n0,1,2\n0,0,1\n1,0,8\n"]
    for source in tmp_path / "table.npy", *(write(text, str(index)) for index, text in enumerate(texts)):
        model = hardplus.compile(source).model
        assert np.exp(model.log_weight([[1, 0], [0, 1]])) == pytest.approx([8, 2], rel=2e-3)


def test_dont_cares_are_not_lost(write):
    path = write(".i 3\n.o 1\n.type fr\n000 0\n111 1\n")
    proved(path, oracle.allowed_if(any), pla_output=0)
    model = hardplus.compile(path, pla_output=0, margin=1).model
    assert model.hidden == 0
    assert oracle.log_weight(model, (0, 0, 0)) <= -1 <= 1 <= oracle.log_weight(model, (1, 1, 1))
    # Were the other rows forbidden or required, this model would be refuted.
    assert (
        hardplus.verify(hardplus.RBM(np.zeros((3, 0)), [4, 0, 0], [], -2), path, pla_output=0, margin=1).verdict
        == "proved"
    )


def test_potentials_beyond_float64_are_neither_zero_nor_infinite(write):
    path = write("MARKOV 2 2 2 1 2 0 1 4 1e-1000 1e-1001 1e1000 1")
    proved(path, oracle.table(np.array([-1000, -1001, 1000, 0]) * math.log(10)))
