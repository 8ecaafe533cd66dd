"""The CUDA kernel of block Gibbs gives the CPU's bits: compiled for the host, and on a GPU where there is one."""

import shutil
import subprocess
from importlib import resources

import cuda_host
import numpy as np
import pytest
from chains import random_model

import hardplus
from hardplus._exact.gpu import require_gpu
from hardplus._sampling import ais
from hardplus._sampling.block import BlockPath
from hardplus._sampling.cuda import moved_to_gpu
from hardplus._sampling.paths import Streams, independent_bits


@pytest.fixture(params=["host", "gpu"])
def device(request, monkeypatch):
    if request.param == "host":
        cuda_host.install(monkeypatch)
    else:
        try:
            require_gpu()
        except hardplus.InputError as error:
            pytest.skip(str(error))
    return request.param


def outlier():
    """One weight leaves the others a few bits each, so that many units are in doubt."""
    model = random_model(20, 9)
    weights = model.weights.copy()
    weights[0, 0] = 1000
    return hardplus.RBM(weights, model.visible_bias, model.hidden_bias)


@pytest.mark.parametrize(
    ("model", "chains"),
    [
        (random_model(150, 70, 0.4), 130),
        (random_model(3, 2), 1),
        (random_model(70, 70, density=0.01), 9),
        (outlier(), 40),
    ],
    ids=["several blocks", "tiny", "sparse", "in doubt"],
)
def test_gibbs_gives_the_same_bits(device, model, chains):
    states = np.random.default_rng(0).integers(0, 2, (chains, model.visible))
    before = len(cuda_host.launches)
    assert np.array_equal(
        hardplus.gibbs(model, states, 3, device="cuda", seed=0), hardplus.gibbs(model, states, 3, seed=0)
    )
    assert len(cuda_host.launches) - before == (6 if device == "host" else 0)


def test_annealing_gives_the_same_states_and_potentials(device):
    model, rng = random_model(70, 30, 0.5), np.random.default_rng(0)
    path = BlockPath(model, rng.normal(size=100), annealed=True)
    here, betas, streams = independent_bits(path.fields, 50, rng), rng.random((3, 50)), Streams(-12345, 1000, -3)
    there = here.copy()
    assert np.array_equal(moved_to_gpu(path).advance(there, betas, 6, streams), path.advance(here, betas, 6, streams))
    assert np.array_equal(there, here)


def test_an_estimate_runs_its_final_chains_there(device, monkeypatch):
    monkeypatch.setitem(ais._CHAINS, "cuda", 128)
    monkeypatch.setattr("hardplus._sampling.pilots._paths", lambda model, fields: [BlockPath(model, fields, True)])
    model = random_model(8, 6, 0.5)
    estimate = hardplus.log_z(model, method="ais", time_limit=0.005, seed=0, threads=1, device="cuda")
    assert "GPU" in estimate.moves
    assert estimate.value == pytest.approx(hardplus.log_z(model).value, abs=0.15)


def test_sample_gives_the_same_rows(device):
    model, options = random_model(5, 4), {"method": "gibbs", "chains": 64, "burn_in": 2, "thin": 1}
    there = hardplus.sample(model, 100, device="cuda", seed=0, **options)
    assert np.array_equal(there.states, hardplus.sample(model, 100, seed=0, **options).states)


def test_nvcc_compiles_the_kernel_without_spilling(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    source = resources.files("hardplus._sampling") / "block.cu"
    command = ["nvcc", "-arch=sm_90", "-cubin", "-Xptxas", "-v", "-o", tmp_path / "block.cubin", source]
    assert " 0 bytes spill stores" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
