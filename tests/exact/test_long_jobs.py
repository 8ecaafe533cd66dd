"""Checkpoints and clusters: whatever dies, the answer has the same bits."""

import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clusters import Cluster, wait_for
from structures import dense, side_by_side, thinned

import hardplus
from hardplus._exact import buckets, contraction, enumeration, executors, ordering

STORED = Path(__file__).parents[1] / "files" / "v1-checkpoint.json"
# From a formula, since the stored checkpoint holds its digest.
NUMBERS = (np.arange(30 * 23) ** 2 % 101 - 50) / 64
STORED_MODEL = hardplus.RBM(NUMBERS.reshape(30, 23), NUMBERS[:30], NUMBERS[:23])


def interrupted(query, model, path, share=0.4, **options):
    def progress(done, total):
        if done >= share * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        query(model, checkpoint=path, progress=progress, **options)


def bits(result):
    return [value.tobytes() if isinstance(value, np.ndarray) else value for value in vars(result).values()]


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(enumeration, "_RANGE_TERM_BITS", 0)


@pytest.mark.usefixtures("small_ranges")
@pytest.mark.parametrize("query", [hardplus.log_z, hardplus.marginals, hardplus.mode])
@pytest.mark.parametrize("share", [0.1, 0.7, 1])
def test_a_resumed_job_skips_what_is_done_and_gives_the_same_bits(query, share, tmp_path):
    model, reports = side_by_side(dense(19, 24, 1), dense(3, 0, 1), dense(18, 20, 1)), []
    interrupted(query, model, tmp_path / "saved", share, threads=3)
    result = query(model, checkpoint=tmp_path / "saved", threads=1, progress=lambda a, b: reports.append(a / b))
    assert bits(result) == bits(query(model))
    assert all(report > share for report in reports)


def test_a_stored_checkpoint_of_version_1_resumes(tmp_path):
    shutil.copy(STORED, tmp_path / "saved")
    reports = []
    result = hardplus.marginals(
        STORED_MODEL, checkpoint=tmp_path / "saved", progress=lambda a, b: reports.append(a / b)
    )
    fresh = hardplus.marginals(STORED_MODEL)
    assert reports[0] > 3 / 8
    # Another processor wrote it, so the last bits may differ.
    assert result.log_z.value == pytest.approx(fresh.log_z.value, rel=1e-14)
    np.testing.assert_allclose(np.r_[result.visible, result.hidden], np.r_[fresh.visible, fresh.hidden], atol=1e-13)


def stored_sparse_model(per_thousand):
    places = np.arange(60 * 70)
    numbers = (places**2 % 101 - 50) / 64
    return hardplus.RBM((numbers * (places**2 % 1009 < per_thousand)).reshape(60, 70), numbers[:60], numbers[:70])


def test_a_stored_elimination_resumes_from_its_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "_NUMPY_ENTRIES", 0)
    model, reports = stored_sparse_model(28), []
    shutil.copy(STORED.with_name("v2-paused.checkpoint"), tmp_path / "saved")
    options = {"method": "eliminate", "checkpoint": tmp_path / "saved", "progress": lambda a, b: reports.append(a / b)}
    assert hardplus.log_z(model, **options).value == pytest.approx(hardplus.log_z(model).value, rel=1e-14)
    assert reports[0] >= 0.5


def test_a_stored_elimination_resumes_with_its_own_cutset(tmp_path, monkeypatch):
    # Today's search would fix no node.
    monkeypatch.setattr(ordering, "_CHEAP_CUTS", 0)
    model = stored_sparse_model(48)
    shutil.copy(STORED.with_name("v1-elimination.json"), tmp_path / "saved")
    reports = []
    result = hardplus.log_z(model, checkpoint=tmp_path / "saved", progress=lambda a, b: reports.append(a / b))
    assert (reports[0] > 3 / 8, "8 times over" in result.route) == (True, True)
    assert result.value == pytest.approx(hardplus.log_z(model).value, rel=1e-14)


@pytest.mark.parametrize("query", [hardplus.log_z, hardplus.marginals, hardplus.mode])
@pytest.mark.parametrize("is_target", [False, True])
def test_an_elimination_resumes_within_its_task_and_shares_its_steps(query, is_target, tmp_path, monkeypatch):
    for limit in (ordering, "_NUMPY_ENTRIES", 0), (contraction, "_LEAST_SHARE", 1), (buckets, "_KEPT_ENTRIES", 1):
        monkeypatch.setattr(*limit)
    monkeypatch.setattr(executors, "available_cores", lambda: 3)
    model, options = thinned(22, 24, 1, share=0.25), {"method": "eliminate"}
    if is_target:
        pairs = {(int(i) + 1, int(j) + 23): model.weights[i, j] for i, j in np.argwhere(model.weights)}
        model = hardplus.Target.from_polynomial(pairs, 46)
    expected = bits(query(model, threads=1, **options))
    for share in 0.2, 0.5, 0.9:
        interrupted(query, model, tmp_path / "saved", share, threads=3, **options)
    assert "paused" in json.loads((tmp_path / "saved").read_bytes().partition(b"\n")[0])
    reports = []
    resumed = query(model, checkpoint=tmp_path / "saved", progress=lambda a, b: reports.append(a / b), **options)
    assert (bits(resumed), min(reports) >= 0.9) == (expected, True)


@pytest.mark.parametrize(
    ("query", "model", "options", "message"),
    [
        (hardplus.marginals, replace(STORED_MODEL, offset=1e-9), {}, "another model"),
        (hardplus.marginals, replace(STORED_MODEL, weights=STORED_MODEL.weights[::-1]), {}, "another model"),
        (hardplus.log_z, STORED_MODEL, {}, r"another query \(marginals\)"),
        (hardplus.marginals, STORED_MODEL, {"given": "x1=0"}, "other given units"),
        (hardplus.marginals, STORED_MODEL, {"method": "eliminate"}, "another method"),
    ],
)
def test_a_checkpoint_of_another_job_is_refused_and_kept(query, model, options, message, tmp_path):
    shutil.copy(STORED, tmp_path / "saved")
    with pytest.raises(hardplus.InputError, match=message):
        query(model, checkpoint=tmp_path / "saved", **options)
    assert (tmp_path / "saved").read_bytes() == STORED.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-20], "not a whole checkpoint"),
        (lambda data: b"\x00\xff" + data, "not a whole checkpoint"),
        (lambda _: b"[1, 2]", "not a whole checkpoint"),
        (lambda data: data.replace(b'"done": 3', b'"done": 5'), "damaged"),
        (lambda data: data.replace(b'"format_version": 1', b'"format_version": 9'), "format version 9"),
    ],
)
def test_any_other_file_is_refused_and_kept(change, message, tmp_path):
    (tmp_path / "saved").write_bytes(data := change(STORED.read_bytes()))
    with pytest.raises(hardplus.InputError, match=message):
        hardplus.marginals(STORED_MODEL, checkpoint=tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes() == data


@pytest.mark.parametrize("name", ["missing/saved", ".", "x" * 300])
def test_an_unwritable_checkpoint_is_noticed_before_the_work(name, tmp_path):
    with pytest.raises(hardplus.InputError, match="cannot write"):
        hardplus.log_z(STORED_MODEL, checkpoint=tmp_path / name, progress=lambda *_: pytest.fail("the work began"))


def test_a_killed_command_resumes(cli):
    hardplus.save(model := dense(200, 25, 0.3), "m")
    arguments = ["logz", "m", "--checkpoint", "saved", "--threads", "1", "--json"]
    program = "from hardplus import _cli; from hardplus._exact import running; running._SAVE_SECONDS = 0; _cli.main()"

    def tasks_done():
        return sum(piece["done"] for piece in json.loads(Path("saved").read_text())["pieces"])

    with subprocess.Popen([sys.executable, "-c", program, *arguments]) as process:
        wait_for(lambda: Path("saved").exists() and tasks_done())
        process.kill()
    assert process.returncode == -9
    assert cli(*arguments).json["log_z"] == hardplus.log_z(model).value


def test_killed_workers_lose_nothing(tmp_path):
    pytest.importorskip("distributed")
    model, reports = dense(200, 25, 0.3), []
    with Cluster(tmp_path) as cluster:

        def kill_all_midway(done, total):
            reports.append(done / total)
            if len(reports) == 3:
                cluster.workers[0].kill()
            if len(reports) == 6:
                cluster.workers[1].kill()
                cluster.add_worker()

        result = hardplus.log_z(model, scheduler=cluster.address, progress=kill_all_midway)
        assert [worker.poll() for worker in cluster.workers] == [-9, -9, None]
        assert reports[5] < 0.5
        assert result == hardplus.log_z(model, threads=1)

        def kill_the_scheduler(*_):
            cluster.scheduler.kill()

        with pytest.raises(hardplus.LimitError, match="lost the connection"):
            hardplus.log_z(dense(200, 28, 0.3), scheduler=cluster.address, progress=kill_the_scheduler)


def test_a_local_cluster_listens_on_loopback_alone_and_leaves_nothing_behind(tmp_path):
    pytest.importorskip("distributed")
    this, hosts, workers = pytest.importorskip("psutil").Process(), set(), set()
    model, before = dense(12, 10, 1), set(this.children(recursive=True))

    def look(*_):
        workers.update(set(this.children(recursive=True)) - before)
        sockets = [connection for process in (this, *workers) for connection in process.net_connections()]
        hosts.update(connection.laddr.ip for connection in sockets if connection.status == "LISTEN")

    assert hardplus.log_z(model, workers=2, progress=look) == hardplus.log_z(model)
    assert hosts == {"127.0.0.1"}
    assert sum(not worker.is_running() for worker in workers) == 2


def test_a_scheduler_that_is_not_there(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(hardplus.InputError, match="cannot reach"):
            hardplus.log_z(STORED_MODEL, scheduler=f"tcp://127.0.0.1:{unanswered.getsockname()[1]}")


@pytest.mark.parametrize(("module", "option"), [("distributed", ["--workers", 2]), ("cupy", ["--device", "cuda"])])
def test_a_missing_extra_is_named(module, option, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    hardplus.save(STORED_MODEL, "m")
    run = cli("logz", "m", *option)
    assert (run.code, "pip install 'hardplus[" in run.err) == (2, True)
