"""Public files with published answers."""

import csv
import json
import math
import re
from collections import Counter
from functools import cache

import meanings
import numpy as np
import oracle
import pytest
from pysat.examples.rc2 import RC2Stratified
from pysat.formula import WCNF
from pysat.solvers import Minisat22

import hardplus
from hardplus._targets.tables import free_states, tabulate

SOLUTIONS = {
    "cnf/uf20-01.cnf": 8,
    "cnf/uf20-02.cnf": 29,
    "cnf/uf20-03.cnf": 1,
    "cnf/uf20-04.cnf": 3,
    "cnf/uf20-05.cnf": 2,
    "cnf/xor_longer.cnf": 1,
    "opb/normalized-mds_10_4_3.opb": 925,
    "opb/small.opb": 4,
    "opb/tiny-opt.opb": 1,
}
# Weighted and projected counts.
COUNTS = {
    "cnf/cachet_tiny.cnf": 0.3,
    "cnf/50-10-1-q.cachet.cnf": 0.530157912686,
    "cnf/minic2d_tiny.cnf": 2.2,
    "cnf/monty_minic2d.cnf": 1,
    "cnf/track2_000.mcc2020_wcnf": 1.37728887793756e-05,
    "cnf/weights_fractions.cnf": 0.5,
    "cnf/s27_3_2.cnf": 0.550264672341187,
    "cnf/mc2024_track3_131.cnf": 34,
    "cnf/ind_toy_1.cnf": 704,
}
# Too large to sum as a model, but a SAT solver lists their solutions quickly.
LISTED_SOLUTIONS = {
    "cnf/uf50-01.cnf": 24,
    "cnf/uf50-02.cnf": 6,
    "cnf/uf100-01.cnf": 314,
    "cnf/zebra.cnf": 1,
    "cnf/flat30-2.cnf": 3636,
}
UNSATISFIABLE = ["cnf/hole6.cnf", "cnf/uuf50-01.cnf", "opb/tiny-unsat.opb"]
# The least cost and, where it is known, how many states have it.
OPTIMA = {
    "opb/normalized-mds_10_4_3.opb": (2, 8),
    "opb/tiny-opt.opb": (1, 1),
    "wcnf/8.wcsp.log.wcnf": (2, 6),
    "wcnf/small.wcnf": (5, 1),
    "wcnf/t3g3-5555.spn.wcnf": (1100610, None),
}
LARGE_OPTIMA = {"wcnf/54.wcsp.log.wcnf": 37, "wcnf/auctions_wt-cat_sched_60_70_0003.txt.wcnf": 61169}
PLAS = [
    f"pla/{name}.pla" for name in ["9sym", "bw", "con1", "dekoder", "mytest", "rd53", "rd84", "t481", "tms", "xor5"]
]
NETWORKS = {"uai/DBN_11.uai": 134.771832332, "uai/DBN_14.uai": 348.048169494, "uai/Grids_12.uai": 697.881205530}
LARGE_NETWORKS = ["uai/Alchemy_11.uai", "uai/CSP_12.uai", "uai/ObjectDetection_74.uai", "uai/Pedigree_11.uai"]
SAMPLES = ["samples/nltcs.train.data", "samples/nltcs.test.data"]
BEYOND_COUNTING = {"cnf/par8-1-c.cnf": 64, "uai/2bitcomp_5.cnf.uai": 125}


@cache
def compiled(path, **options):
    result = hardplus.compile(path, method="construct", **options)
    assert (result.verdict, result.conditional) == ("proved", False)
    assert result.model.names == result.target.names
    return result.model


def known_answers(corpus):
    with (corpus / "MANIFEST.tsv").open(encoding="utf-8") as manifest:
        return {row["file"]: row["known answer"] for row in csv.DictReader(manifest, delimiter="\t")}


def test_every_target_file_is_tested(corpus):
    targets = {file for file in known_answers(corpus) if file.endswith(("cnf", ".opb", ".pla", ".uai", ".data"))}
    formulas = {*SOLUTIONS, *COUNTS, *LISTED_SOLUTIONS, *UNSATISFIABLE, *OPTIMA, *LARGE_OPTIMA, *BEYOND_COUNTING}
    assert targets == {*formulas, *PLAS, *NETWORKS, *LARGE_NETWORKS, *SAMPLES}


@pytest.mark.parametrize("file", LISTED_SOLUTIONS)
def test_a_sat_solver_finds_the_published_count_in_what_was_read(corpus, file):
    target = hardplus.load_target(corpus / file)
    (forbidden,) = target._graph.terms
    with Minisat22(bootstrap_with=[[-literal for literal in cube] for cube in forbidden.cubes]) as solver:
        assert Counter(map(len, solver.enum_models())) == {target.visible: LISTED_SOLUTIONS[file]}


@pytest.mark.parametrize("file", LARGE_NETWORKS)
def test_a_large_network_is_the_product_of_its_tables(corpus, file):
    words = iter((corpus / file).read_text().split()[1:])

    def take(kind):
        return [kind(next(words)) for _ in range(int(next(words)))]

    sizes, result = np.array(take(int)), hardplus.compile(corpus / file, method="construct")
    assert (result.verdict, result.conditional) == ("proved", False)
    scopes = [take(int) for _ in range(int(next(words)))]
    # Few states at random are allowed, so begin with one that is.
    witness = np.array(list(json.loads(result.model.certificate)["witness"]), dtype=np.uint8)
    values = np.tile([each._indices(witness[None])[0] for each in result.target.variables], (200, 1))
    changed = np.random.default_rng(0).integers(len(sizes), size=199)
    values[np.arange(1, 200), changed] = np.random.default_rng(1).integers(sizes[changed])
    with np.errstate(divide="ignore"):
        logs = sum(np.log(take(float)).reshape(sizes[scope])[tuple(values[:, scope].T)] for scope in scopes)
    target = hardplus.load_target(corpus / file, evidence="none")
    assert target.log_weight(meanings.encode(target, values.tolist())) == pytest.approx(logs, abs=1e-9)


@pytest.mark.parametrize("file", SOLUTIONS)
def test_counting_solutions(corpus, file):
    model = compiled(corpus / file, beta=0)
    assert model.hidden <= 62
    assert hardplus.log_z(model).value == pytest.approx(math.log(SOLUTIONS[file]), abs=2e-3)


@pytest.mark.parametrize("file", COUNTS)
def test_weighted_and_projected_counts(corpus, file):
    assert hardplus.log_z(compiled(corpus / file, eps=1e-6)).value == pytest.approx(math.log(COUNTS[file]), abs=2e-6)


@pytest.mark.parametrize("file", BEYOND_COUNTING)
def test_a_formula_too_large_to_visit_is_proved_outright(corpus, file):
    assert compiled(corpus / file).visible == BEYOND_COUNTING[file]


@pytest.mark.parametrize("file", UNSATISFIABLE)
def test_an_unsatisfiable_file_exits_2(corpus, cli, file):
    run = cli("compile", corpus / file, "-o", "model.safetensors")
    assert run.code == 2
    assert f"{file}: the target is unsatisfiable" in run.err


@pytest.mark.parametrize("file", [*OPTIMA, "wcnf/54.wcsp.log.wcnf"])
def test_the_likeliest_state_is_the_optimum(corpus, file):
    (cost, optima), model = OPTIMA.get(file) or (LARGE_OPTIMA[file], None), compiled(corpus / file)
    result = hardplus.mode(model)
    assert [result.log_weight, model.log_weight(result.state)] == pytest.approx([-cost, -cost], abs=1e-3)
    assert result.error_bound < 1e-3
    if optima is not None:
        assert np.count_nonzero(model.log_weight(oracle.states(model.visible)) > -cost - 0.5) == optima


@pytest.mark.parametrize("file", LARGE_OPTIMA)
def test_a_maxsat_solver_finds_the_published_optimum_in_what_was_read(corpus, file):
    target, formula = hardplus.load_target(corpus / file), WCNF()
    hard, soft = target._graph.terms
    for cube, weight in [*zip(soft.cubes, -soft.coefficients, strict=True), *((cube, None) for cube in hard.cubes)]:
        formula.append([-literal for literal in cube], weight=weight and int(weight))
    with RC2Stratified(formula, adapt=True, exhaust=True, minz=True) as solver:
        state = np.array(solver.compute()) > 0
        assert solver.cost == LARGE_OPTIMA[file]
    assert compiled(corpus / file).log_weight(state) == pytest.approx(-LARGE_OPTIMA[file], abs=1e-3)


@pytest.mark.parametrize("file", PLAS)
def test_a_pla_by_its_outputs_and_as_a_relation(corpus, file):
    answer = known_answers(corpus)[file]
    sizes, dont_cares = re.search(r"sizes (\[.*?\]); DC entries (\d+)", answer).groups()
    outputs = [hardplus.load_target(corpus / file, pla_output=index) for index in range(len(json.loads(sizes)))]
    free = np.array([free_states(output._graph) for output in outputs])
    on = np.array([np.isfinite(tabulate(output._graph)) for output in outputs]) & ~free
    assert (on.sum(axis=1).tolist(), free.sum()) == (json.loads(sizes), int(dont_cares))

    model = compiled(corpus / file)
    assert model.visible == outputs[0].visible + len(outputs)
    assert hardplus.log_z(model).value == pytest.approx(math.log(np.sum(2 ** free.sum(axis=0))), abs=2e-3)


def test_9sym_is_seen_to_be_symmetric(corpus):
    model = compiled(corpus / "pla/9sym.pla", pla_output=0)
    assert model.hidden <= 13
    assert oracle.error(model, oracle.allowed_if(lambda state: 3 <= sum(state) <= 6)) <= 1e-3


@pytest.mark.parametrize("file", NETWORKS)
@pytest.mark.parametrize(("eps", "log_z_error", "marginal_error"), [(1e-6, 2e-6, 5e-6), (1e-3, 1e-5, 1e-5)])
def test_log_z_and_marginals_of_a_network(corpus, file, eps, log_z_error, marginal_error):
    model = compiled(corpus / file, eps=eps)
    assert hardplus.log_z(model).value == pytest.approx(NETWORKS[file], abs=log_z_error)
    published = np.array((corpus / f"{file}.MAR").read_text().split()[2:], dtype=float).reshape(-1, 3)[:, 2]
    assert hardplus.marginals(model).visible == pytest.approx(published, abs=marginal_error)


@pytest.mark.parametrize("file", SAMPLES)
def test_a_sample_keeps_its_frequencies(corpus, file):
    counts = Counter(map(tuple, np.loadtxt(corpus / file, delimiter=",", dtype=int).tolist()))
    model = compiled(corpus / file)
    assert model.log_weight(list(counts)) == pytest.approx(
        np.log(list(counts.values())) - math.log(counts.total()), abs=1e-3
    )
    assert hardplus.log_z(model).value == pytest.approx(0, abs=2e-3)


def test_a_bqm_file_has_the_log_z_of_its_model(corpus):
    assert hardplus.log_z(compiled(corpus / "peers/tiny.bqm")).value == pytest.approx(3.397238954417, abs=1e-3)


def test_a_published_wave_function_has_its_published_fidelity(corpus):
    result = hardplus.compare(corpus / "rbm/qucumber_tfim10.npz", corpus / "samples/tfim1d_psi.txt")
    assert (result.exact, result.warnings) == (True, ())
    assert result.fidelity == pytest.approx(0.988650, abs=1e-6)


@pytest.mark.parametrize(
    ("file", "log_z", "decimals"),
    [
        ("rbm/mnist_h25.npz", 204.788722986435, 11),
        ("rbm/mnist_h20.npz", 189.564898740205, 11),
        ("rbm/mnistvh.mat", 215.138405525, 9),
        ("peers/tiny.npz", 3.397238954417, 12),
    ],
)
def test_log_z_of_trained_models(corpus, file, log_z, decimals):
    assert hardplus.log_z(corpus / file).value == pytest.approx(log_z, abs=10**-decimals)


@pytest.mark.parametrize(("hidden", "expected"), [(20, -159.966991), (25, -163.328305)])
def test_log_likelihood_of_mnist(corpus, hidden, expected):
    result = hardplus.score(corpus / "rbm" / f"mnist_h{hidden}.npz", corpus / "samples" / "mnist_test.npy")
    assert result.mean_log_likelihood == pytest.approx(expected, abs=1e-6)
