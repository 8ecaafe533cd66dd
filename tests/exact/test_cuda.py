"""The CUDA kernel, beyond the conformance suite. Here its own source runs on the CPU."""

import re
import shutil
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import cuda_host
import numpy as np
import pytest
from structures import dense

import hardplus
from hardplus._exact import cuda
from hardplus._exact.executors import Threads


@pytest.fixture
def on_host(monkeypatch):
    cuda_host.install(monkeypatch)
    cuda_host.launches.clear()


def test_it_compiles_for_a_card_and_three_thread_blocks_fit(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    (tmp_path / "kernel.cu").write_text(cuda.source())
    command = ["nvcc", "-std=c++17", "-arch=sm_90", "-cubin", "-Xptxas", "-v", "-Werror", "all-warnings", "kernel.cu"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    registers, shared = re.search(r"'sum_tiles'.*?Used (\d+) registers.*?(\d+) bytes smem", report, re.DOTALL).groups()
    assert 3 * 128 * int(registers) <= 65536
    assert 3 * int(shared) <= 227 * 1024


@pytest.mark.usefixtures("on_host")
@pytest.mark.parametrize(
    ("units", "scale"),
    # One chunk or a little more; products that overflow several times in a chunk; more than 1,023 direct factors of 2.
    [(13, 1), (32, 0.1), (33, 3), (300, 0.3), (300, 60), (1100, 1e-3), (140, 1e4), (20, 1e15)],
)
def test_it_agrees_with_the_cpu(units, scale):
    model = dense(units, 13, scale)
    if units > 1023:
        model = replace(model, hidden_bias=np.r_[1e12, model.hidden_bias[1:]])
    on_card, on_cpu = (hardplus.marginals(model, device=device, method="enumerate") for device in ("cuda", "cpu"))
    assert "unit_marginals" in cuda_host.launches
    assert on_card.log_z.value == pytest.approx(on_cpu.log_z.value, rel=1e-14)
    np.testing.assert_allclose(on_card.visible, on_cpu.visible, rtol=0, atol=1e-11)
    np.testing.assert_allclose(on_card.hidden, on_cpu.hidden, rtol=0, atol=1e-11)


@pytest.mark.usefixtures("on_host")
def test_states_beyond_32_bits_are_numbered_rightly(monkeypatch):
    from hardplus._exact.conditioning import condition
    from hardplus._exact.planning import plan

    monkeypatch.setattr(cuda, "_MAX_RANGE_BITS", 17)
    model = dense(52, 52, 0.5)
    (route,) = plan(condition(model, None), "log_z", "enumerate", "cuda").routes
    task = route.tasks - 12345
    leading = {model.names[unit]: task >> (34 - bit) & 1 for bit, unit in enumerate(route.layout[:35])}
    expected = hardplus.log_z(model, given=leading).value - model.offset
    assert route.start().log_z(task).log.sum() == pytest.approx(expected, rel=1e-14)


@pytest.mark.usefixtures("on_host")
def test_without_a_card_the_error_says_so(monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(cuda_host.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(hardplus.InputError, match=r"needs an NVIDIA GPU.*InsufficientDriver"):
        hardplus.log_z(dense(3, 3, 1), device="cuda")


@pytest.mark.usefixtures("on_host")
def test_without_nvrtc_the_error_says_what_to_install(monkeypatch):
    def no_library():
        raise RuntimeError('Failure finding "libnvrtc.so.12"')

    monkeypatch.setattr(cuda_host.cuda.nvrtc, "getSupportedArchs", no_library)
    with pytest.raises(hardplus.InputError, match=r"NVRTC.*hardplus\[gpu\].*hardplus\[gpu-cuda13\]"):
        hardplus.log_z(dense(3, 3, 1), device="cuda")


@pytest.mark.usefixtures("on_host")
def test_a_card_without_int8_tensor_cores_sums_but_runs_no_chains(monkeypatch):
    monkeypatch.setattr(cuda_host.cuda.Device, "compute_capability", "70")
    model = dense(12, 12, 1)
    assert hardplus.sample(model, 1, device="cuda").exact
    for run in (
        lambda: hardplus.gibbs(model, np.zeros(12), device="cuda"),
        lambda: hardplus.sample(model, 1, method="gibbs", device="cuda"),
        lambda: hardplus.log_z(model, method="ais", device="cuda"),
    ):
        with pytest.raises(hardplus.InputError, match=r"needs compute capability 7\.5, and this card has 7\.0"):
            run()
    monkeypatch.setattr(cuda_host.cuda.nvrtc, "getSupportedArchs", lambda: (75, 90))
    with pytest.raises(hardplus.InputError, match=r"capability 7\.0, and the installed CUDA compiles for 7\.5"):
        hardplus.log_z(model, device="cuda")


@pytest.mark.usefixtures("on_host")
def test_the_estimate_follows_the_cards_that_there_are(monkeypatch):
    def refusal(job=hardplus.log_z, **options):
        with pytest.raises(hardplus.LimitError) as error:
            job(dense(90, 38, 0.1), device="cuda", time_limit=0.1, **options)
        number, unit, cards = re.search(r"estimated ([\d.]+) (\w+) on (\d+) GPU", str(error.value)).groups()
        return float(number) * {"seconds": 1, "minutes": 60}[unit], int(cards)

    draws = partial(hardplus.sample, count=1, method="exact")
    fast = refusal()[0], refusal(draws)[0]
    # A T4, whose data sheet gives 0.254 TFLOPS in float64 against the H100's 33.5.
    t4 = {"MultiProcessorCount": 40, "SingleToDoublePrecisionPerfRatio": 32, "ClockRate": 1_590_000}
    monkeypatch.setattr(cuda_host.cuda.Device, "attributes", t4)
    monkeypatch.setattr(cuda_host.cuda.Device, "compute_capability", "75")
    assert np.divide([refusal()[0], refusal(draws)[0]], fast) == pytest.approx(33.5 / 0.254, rel=0.1)
    monkeypatch.setattr("hardplus._exact.queries.open_executor", lambda *_: nullcontext(Threads(1)))
    assert refusal(workers=8)[1] == cuda_host.CARDS
