"""Each sampler against exact probabilities, what it says of itself, and the files that it writes."""

import csv
import tracemalloc

import numpy as np
import oracle
import pytest
from chains import chi_square, probabilities, random_model
from problems import constructed
from scipy import signal, sparse

import hardplus
from hardplus._formats.data import read_data
from hardplus._sampling.diagnostics import judge

CHAIN_METHODS = ["gibbs", "collapsed", "tempering"]
METHODS = ["exact", *CHAIN_METHODS]


def ring(size, closed=True):
    """Sparse: each hidden unit ties one visible unit to the next."""
    weights = sparse.csc_array(3 * (np.eye(size) + np.eye(size, k=-1) + closed * np.eye(size, k=size - 1)))
    return hardplus.RBM(weights, np.full(size, -2.8), np.full(size, -3.0))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("given", [{}, {0: 1, 3: 0}])
def test_samples_pass_chi_square(method, given):
    model = random_model(6, 5, seed=3)
    result = hardplus.sample(model, 12_000, method=method, given={f"x{i + 1}": bit for i, bit in given.items()}, seed=0)
    assert (result.method, result.exact, result.warnings) == (method, method == "exact", ())
    assert (result.states.dtype, result.states.shape) == (np.uint8, (12_000, 6))
    assert chi_square(result.states, probabilities(model, given)) > 1e-3


def test_chi_square_notices_a_slightly_wrong_model():
    model = random_model(6, 5, seed=3)
    other = hardplus.RBM(model.weights * 1.1, model.visible_bias, model.hidden_bias)
    assert chi_square(hardplus.sample(other, 12_000, method="gibbs", seed=0).states, probabilities(model)) < 1e-3


@pytest.mark.parametrize("method", CHAIN_METHODS)
def test_sparse_chains_match_a_transfer_matrix(method):
    size = 160
    link = 1 + np.exp(3.0 * np.add.outer([0, 1], [0, 1]) - 3)
    half = np.exp([0, -1.4])
    values, vectors = np.linalg.eigh(half[:, None] * link * half)
    pairs = np.outer(vectors[:, 1], vectors[:, 1]) * half[:, None] * link * half / values[1]
    states = hardplus.sample(ring(size), 200, method=method, chains=4, time_limit=3, seed=0).states
    # Pairs this far apart are as good as independent.
    assert chi_square(states.reshape(-1, 16)[:, :2], pairs.ravel()) > 1e-3


@pytest.mark.parametrize("method", ["collapsed", "tempering"])
@pytest.mark.parametrize("target", ["parity:7", "exactly:3:8", "adder:1", "symmetric:0,-inf,1,-inf,-1,-inf,2"])
def test_compiled_models_do_not_trap_these_chains(method, target):
    model = constructed(target)
    result = hardplus.sample(model, 3000, method=method, seed=0)
    assert not result.warnings
    assert chi_square(result.states, probabilities(model)) > 1e-3


@pytest.mark.parametrize("method", ["collapsed", "tempering"])
def test_weights_of_billions_that_cancel(method):
    """softplus(y) - softplus(-y) = y, so a huge unit and its mirror image leave only what the biases take back."""
    small, huge = random_model(5, 3), 2.0**30 * np.array([1, -2, 3, 1, -1.0])
    model = hardplus.RBM(np.c_[small.weights, huge], small.visible_bias - huge, np.r_[small.hidden_bias, 2.0**32])
    assert chi_square(hardplus.sample(model, 5000, method=method, seed=0).states, probabilities(small)) > 1e-3


def test_block_gibbs_on_parity_warns():
    result = hardplus.sample(constructed("parity:8"), 200, method="gibbs", time_limit=0.2, seed=0)
    assert result.r_hat > 2
    assert result.effective_size < 40
    assert "have not mixed" in result.warnings[0]
    assert "--method collapsed" in result.warnings[0]


def test_chains_from_noise_that_agree_on_the_wrong_peak_warn():
    """Nearly all the mass is where all bits are on, and from noise they all go off."""
    model = hardplus.RBM(np.full((100, 1), 10.0), np.full(100, -2.0), [-720.0])
    assert hardplus.marginals(model).hidden[0] > 0.99
    assert "not mixed" in hardplus.sample(model, 50, method="gibbs", time_limit=0.2, seed=0).warnings[0]


def test_chains_that_all_stand_still_warn():
    model = hardplus.RBM(np.zeros((3, 1)), [50, -50, 50], [0])
    result = hardplus.sample(model, 10, method="gibbs", time_limit=0.1, seed=0)
    assert result.r_hat is None
    assert "one state" in result.warnings[0]
    assert not hardplus.sample(model, 10, method="tempering", seed=0).warnings


def test_correlated_samples_warn():
    model = hardplus.RBM(np.full((4, 1), 3.0), np.full(4, -1.5), [-6.0])
    result = hardplus.sample(model, 50_000, method="gibbs", thin=1, burn_in=500, seed=0)
    assert (result.thin, result.burn_in) == (1, 500)
    assert "correlated" in result.warnings[0]


def test_tempering_finds_both_orders_of_the_factors():
    model = constructed("multiplier:4")
    given = {name: 143 >> place & 1 for place, name in enumerate(model.names[8:])}
    result = hardplus.sample(model, 400, method="tempering", given=given, chains=8, seed=0)
    factors = [(oracle.number(state[:4]), oracle.number(state[4:8])) for state in result.states.tolist()]
    assert not result.warnings
    assert 160 < factors.count((11, 13)) < 240
    assert factors.count((11, 13)) + factors.count((13, 11)) >= 398


@pytest.mark.parametrize(
    ("number", "solutions", "method"),
    [
        (2, 29, "construct"),
        (3, 1, "construct"),
        (4, 3, "construct"),
        pytest.param(1, 8, "auto", marks=pytest.mark.search),
    ],
)
def test_tempering_finds_all_solutions_of_a_formula(corpus, number, solutions, method):
    path = corpus / f"cnf/uf20-0{number}.cnf"
    lines = [line.split() for line in path.read_text().partition("%")[0].splitlines()]
    holds = oracle.formula([list(map(int, line[:-1])) for line in lines if line and line[0] not in "cp"])
    model = hardplus.compile(path, method=method).model
    result = hardplus.sample(model, 300, method="tempering", seed=0)
    found = [tuple(state) for state in result.states.tolist() if holds(state) == 0]
    assert not result.warnings
    assert len(found) >= 298
    assert len(set(found)) == solutions


def test_tempering_weighs_two_peaks_of_a_large_model():
    size, tilt = 60, 0.01
    model = hardplus.RBM(np.full((size, size), 0.2), np.full(size, tilt - 6), np.full(size, -6.0))
    result = hardplus.sample(model, 600, method="tempering", chains=8, time_limit=5, seed=0)
    assert abs(np.mean(result.states.sum(axis=1) > size / 2) - 1 / (1 + np.exp(-tilt * size))) < 0.07
    assert "not mixed" in hardplus.sample(model, 100, method="gibbs", time_limit=0.2, seed=0).warnings[0]


def test_auto_is_exact_in_reach_and_otherwise_takes_chains_that_mix():
    assert hardplus.sample(random_model(30, 8), 5).exact
    assert hardplus.sample(random_model(60, 60, 0.1), 5, seed=0).method == "gibbs"
    wide, parity = random_model(60, 60, 0.05), constructed("parity:6")
    both = hardplus.RBM(
        sparse.block_diag([wide.weights, parity.dense_weights()]),
        np.r_[wide.visible_bias, parity.visible_bias],
        np.r_[wide.hidden_bias, parity.hidden_bias],
    )
    result = hardplus.sample(both, 50, time_limit=3, seed=0)
    assert (result.method, result.exact, result.warnings) == ("collapsed", False, ())
    with pytest.raises(hardplus.LimitError, match="out of reach"):
        hardplus.sample(wide, 5, method="exact")


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_alone_decides(method):
    model = random_model(200, 8, 0.2)
    options = {} if method == "exact" else {"time_limit": 0.5, "thin": 20, "chains": 9}
    one, three, other = (
        hardplus.sample(model, 30, method=method, seed=seed, threads=threads, **options).states
        for seed, threads in [(1, 1), (1, 3), (2, 1)]
    )
    assert np.array_equal(one, three)
    assert len(np.unique(np.vstack([one, other]), axis=0)) == 60


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("visible", "hidden", "given"), [(0, 2, None), (1, 0, None), (0, 0, None), (2, 2, "x1=1,x2=0")]
)
def test_models_with_nothing_in_a_layer(method, visible, hidden, given):
    result = hardplus.sample(random_model(visible, hidden), 7, method=method, given=given, seed=0)
    assert (result.states.shape, result.warnings) == ((7, visible), ())
    assert given is None or result.states.tolist() == [[1, 0]] * 7


@pytest.mark.parametrize("method", CHAIN_METHODS)
@pytest.mark.parametrize("storage", [np.array, sparse.csc_array])
def test_masks_forbid_and_spoil_nothing_else(method, storage):
    model = random_model(5, 3)
    weights = model.weights.copy()
    weights[1, 2] = -1e30
    masked = hardplus.RBM(storage(weights), np.r_[-1e30, model.visible_bias[1:]], model.hidden_bias)
    weights[1, 2] = -500
    milder = hardplus.RBM(weights, np.r_[-500, model.visible_bias[1:]], model.hidden_bias)
    assert chi_square(hardplus.sample(masked, 3000, method=method, seed=0).states, probabilities(milder)) > 1e-3


@pytest.mark.parametrize("correlation", [0, 0.5, 0.95])
def test_effective_size_of_an_autoregression(correlation):
    series = signal.lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(6000, 16, 4)), axis=0)
    r_hat, share = judge(series)
    assert r_hat.max() < 1.01
    assert share.mean() == pytest.approx((1 - correlation) / (1 + correlation), rel=0.1)


def test_r_hat_notices_a_stray_chain_and_a_common_drift():
    noise = np.random.default_rng(0).normal(size=(200, 8, 1))
    assert judge(noise + 2 * (np.arange(8) == 0)[:, None])[0] > 1.1
    assert judge(noise + np.linspace(0, 2, 200)[:, None, None])[0] > 1.1


@pytest.mark.parametrize("suffix", ["npy", "csv", "tsv"])
@pytest.mark.parametrize("count", [1, 2, 40])
@pytest.mark.parametrize(
    "names",
    [
        ["x1", "x2", "x3"],
        ["only"],
        ["x3", "x1", "x2"],
        ["=1+1", "@SUM(A1)", "-a", "+b"],
        ["a,b", 'say "hi"', "c;d", "two\nlines", "busB<31>", "größe"],
        ["1", "0", "true"],
        ["0", "1", "2"],
        ["count", "weight"],
        ["id", "# note", ""],
    ],
    ids=str,
)
def test_files_read_back_as_data(tmp_path, suffix, count, names):
    model = hardplus.RBM(np.zeros((len(names), 1)), np.zeros(len(names)), [0], names=names)
    path = tmp_path / f"samples.{suffix}"
    result = hardplus.sample(model, count, output=path, seed=0)
    assert np.array_equal(read_data(path, names)[0], result.states)
    if suffix != "npy":
        with path.open(encoding="utf-8", newline="") as stream:
            header, *rows = csv.reader(stream, delimiter="," if suffix == "csv" else "\t")
        assert np.array_equal(np.array(rows, dtype=int), result.states)
        assert not any(label.startswith(("=", "+", "-", "@")) for label in header)
        assert all(name.replace("\n", " ") in label for name, label in zip(names, header, strict=True))
        assert bool(result.warnings) == header[0].startswith("bit_")


@pytest.mark.parametrize("method", ["exact", "gibbs"])
@pytest.mark.parametrize("suffix", ["npy", "csv"])
def test_blocks_make_one_sample_in_the_file_and_in_memory(tmp_path, monkeypatch, method, suffix):
    monkeypatch.setattr("hardplus._exact.running._BLOCK_BYTES", 300_000)
    monkeypatch.setattr("hardplus._exact.enumeration._NUMPY_RANGE_BITS", 5)
    model, path, reports = random_model(7, 9, 0.5), tmp_path / f"rows.{suffix}", []
    options = {"method": method, "given": "x2=1", "seed": 0}
    kept = hardplus.sample(model, 12_345, threads=2, **options)
    result = hardplus.sample(
        model, 12_345, output=path, keep_states=False, threads=1, progress=lambda *at: reports.append(at), **options
    )
    assert (result.states.shape, result.warnings, reports[-1][0]) == ((0, 7), (), reports[-1][1])
    assert np.array_equal(read_data(path, model.names)[0], kept.states)
    assert chi_square(kept.states, probabilities(model, {1: 1})) > 1e-3
    # No block repeats another's random numbers.
    stretches = np.lib.stride_tricks.sliding_window_view(np.packbits(kept.states, axis=1)[:, 0], 12)
    assert len(np.unique(stretches, axis=0)) == len(stretches)


@pytest.mark.parametrize("options", [[], ["--method", "gibbs", "--chains", 32, "--thin", 1, "--burn-in", 1]], ids=str)
def test_the_commands_memory_does_not_grow_with_the_count(cli, monkeypatch, options):
    def peak(count):
        tracemalloc.start()
        try:
            assert cli("sample", "m", "-n", count, "-o", "rows.csv", "--threads", 1, *options).code == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr("hardplus._exact.running._BLOCK_BYTES", 1 << 19)
    hardplus.save(random_model(3, 2), "m")
    cli("sample", "m", "-n", 1, "-o", "rows.csv", *options)
    assert peak(80_000) < peak(8000) + 200_000


def test_an_interrupted_sample_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(done, total):
        if 2 * done > total:
            raise KeyboardInterrupt

    monkeypatch.setattr("hardplus._exact.running._BLOCK_BYTES", 0)
    (tmp_path / "rows.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        hardplus.sample(random_model(3, 2), 1000, output=tmp_path / "rows.csv", progress=interrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_command_writes_what_score_reads(cli):
    hardplus.save(constructed("parity:6"), "parity.safetensors")
    run = cli("sample", "parity.safetensors", "-n", 50, "-o", "rows.csv", "--given", "x1=1", "--seed", 0, "--json")
    assert (run.code, run.json["method"], run.json["exact"], run.json["warnings"]) == (0, "exact", True, [])
    score = cli("score", "parity.safetensors", "rows.csv", "--json").json
    assert score["mean_log_likelihood"] == pytest.approx(-5 * np.log(2), abs=0.01)

    stuck = (
        "sample",
        "parity.safetensors",
        "-n",
        50,
        "-o",
        "rows.npy",
        "--method",
        "gibbs",
        "--burn-in",
        100,
        "--seed",
        0,
    )
    run = cli(*stuck, "--json")
    assert (run.code, run.json["exact"], len(run.json["warnings"])) == (0, False, 1)
    assert np.load("rows.npy").shape == (50, 6)
    assert "warning: the chains have not mixed" in cli(*stuck).err


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["-n", 0], 2, "number of samples"),
        (["-n", 10**15], 3, "memory"),
        (["-o", "rows.xlsx"], 2, ".npy"),
        (["-o", "nowhere/rows.csv"], 2, "folder"),
        (["--method", "metropolis"], 2, "tempering"),
        (["--given", "x9=1"], 2, "x9"),
        (["--seed", -1], 2, "seed"),
        (["--thin", 0], 2, "thin"),
        (["--method", "exact", "--chains", 4], 2, "exact draws have none"),
        (["--method", "tempering", "--device", "cuda"], 2, "CPU only"),
        (["--method", "gibbs", "--workers", 2], 2, "for exact draws"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(cli, tmp_path, arguments, code, cause):
    hardplus.save(random_model(3, 2), "model.safetensors")
    run = cli("sample", "model.safetensors", "-n", 5, "-o", "rows.csv", *arguments)
    assert run.code == code
    assert cause in run.err
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]


def test_samples_never_overwrite_their_model(cli):
    hardplus.save(random_model(3, 2), "model.npy")
    run = cli("sample", "model.npy", "-n", 5, "-o", "./model.npy")
    assert (run.code, "their own model" in run.err) == (2, True)
    assert hardplus.load("model.npy").hidden == 2
