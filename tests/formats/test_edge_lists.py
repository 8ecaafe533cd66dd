"""QUBO, Ising and max-cut problems, in files and in Python."""

from itertools import product

import dimod
import numpy as np
import pytest
from scipy import sparse

from hardplus import InputError, Target, load_target

STATES = np.array(list(product((0, 1), repeat=4)))
UPPER = np.triu(np.random.default_rng(0).integers(-9, 9, (4, 4)) / 4)
QUBO = "c a comment\np qubo 0 4 1 1\n0 0 1.5\n1 3 -2\n"


def lines(matrix, first):
    return [f"{i + first} {j + first} {matrix[i, j]}\n" for i, j in np.argwhere(matrix)]


def energies(matrix, states=STATES):
    return np.einsum("si,ij,sj->s", states, matrix, states)


@pytest.mark.parametrize("beta", [1, -1, 0.5])
def test_qbsolv_counts_each_line_once(write, beta):
    entries = lines(UPPER, 0)
    target = load_target(write(f"p qubo 0 4 0 {len(entries)}\n{''.join(entries)}"), beta=beta)
    np.testing.assert_array_equal(target.log_weight(STATES), -beta * energies(UPPER))
    assert ("lower is likelier" if beta > 0 else "higher is likelier") in target.description


@pytest.mark.parametrize("name", ["q.sparse", "q.txt"])
def test_biqmac_counts_a_line_off_the_diagonal_twice(write, name):
    entries = lines(UPPER, 1)
    target = load_target(write(f"4 {len(entries)}\n{''.join(entries)}", name))
    np.testing.assert_array_equal(target.log_weight(STATES), -energies(UPPER + np.triu(UPPER, 1).T))


@pytest.mark.parametrize(
    "text",
    [
        "4 3 \r\n1 2 1\r\n4 2 2.5\r\n3 4 1\r\n",
        "My graph\n\n# nodes, edges\n4,3\n1,2,1\n2,4,2.5\n3,4,1",
        "4;3;\n1;2;1\n2;4;2,5\n;;\n3;4;1\n",
    ],
)
def test_max_cut_is_the_weight_between_the_sides(write, text):
    a, b, c, d = STATES.T
    np.testing.assert_array_equal(load_target(write(text)).log_weight(STATES), (a ^ b) + 2.5 * (b ^ d) + (c ^ d))


def test_a_file_that_may_be_either_asks_for_its_format(write):
    path = write("3 2\n1 2 -3\n2 3 5\n", "either.txt")
    with pytest.raises(InputError, match="--format maxcut or --format biqmac"):
        load_target(path)
    assert [load_target(path, format=each).log_weight([1, 1, 0]) for each in ("maxcut", "biqmac")] == [5, 6]


@pytest.mark.parametrize(
    ("text", "format", "warning"),
    [
        ("2 2\n1 1 4\n1 2 1\n", "maxcut", "loop"),
        ("2 2\n1 2 1\n2 1 1\n", "maxcut", "added"),
        ("c scale : 1.0\nc offset : 0.5\n" + QUBO, "qubo", "offset"),
    ],
)
def test_a_doubtful_file_draws_a_warning(write, text, format, warning):
    assert warning in load_target(write(text), format=format).warnings[0]


@pytest.mark.parametrize(
    ("text", "format", "line", "cause"),
    [
        (QUBO.replace("1 3", "1 4"), "qubo", 4, "no node 4"),
        (QUBO + "2 2 1\n", "qubo", 5, "there are more"),
        (QUBO.replace("1 3 -2\n", ""), "qubo", 3, "truncated"),
        (QUBO.replace("-2", "nan"), "qubo", 4, "a weight"),
        (QUBO.replace("0 4 1", "4 1"), "qubo", 2, "header"),
        ("0 0 1\n" + QUBO, "qubo", 1, "header"),
        ("2 1\n0 1 1\n", "maxcut", 2, "numbered from 1"),
        ("2 1\n1 2\n", "maxcut", 2, "two nodes and a weight"),
        ("2 2\n1 2 3\n2 1 3\n", "biqmac", 3, "one triangle"),
    ],
)
def test_a_bad_file_names_its_line_and_cause(write, text, format, line, cause):
    with pytest.raises(InputError, match=f"line {line}: .*{cause}"):
        load_target(write(text), format=format)


@pytest.mark.parametrize("matrix", [UPPER, UPPER + UPPER.T, sparse.csr_array(UPPER), UPPER.tolist()])
def test_a_matrix_gives_its_quadratic_form(matrix):
    full = sparse.csr_array(matrix).toarray()
    np.testing.assert_array_equal(Target.from_qubo(matrix, 2, beta=3).log_weight(STATES), -3 * (energies(full) + 2))
    spins, h = 2 * STATES - 1, [1, 0, -0.5, 0]
    np.testing.assert_array_equal(Target.from_ising(h, matrix).log_weight(STATES), -energies(full, spins) - spins @ h)


def test_mappings_agree_with_dimod_and_keep_their_labels():
    pairs, fields = {(3, "a"): 1.5, ("a", 3): -0.25, ((0, 1), "a"): 2}, {"3": 0.5, 3: -1}
    for target, bqm, values in [
        (Target.from_qubo(pairs | {("3", "3"): 4}), dimod.BQM.from_qubo(pairs | {("3", "3"): 4}), STATES),
        (Target.from_ising(fields, pairs, 1), dimod.BQM.from_ising(fields, pairs, 1), 2 * STATES - 1),
    ]:
        labels = [variable.label for variable in target.variables]
        np.testing.assert_array_equal(target.log_weight(STATES), -bqm.energies((values, labels)))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Target.from_qubo([[1, 2, 3]]), "square"),
        (lambda: Target.from_qubo({"ab": 1}), "pairs of labels"),
        (lambda: Target.from_qubo({(0, 1): np.nan}), "finite"),
        (lambda: Target.from_qubo({(0, 1): 1}, names=["a", "b"]), "names are for arrays"),
        (lambda: Target.from_ising([1, 2, 3], np.eye(2)), "h has 3"),
    ],
)
def test_bad_coefficients_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
