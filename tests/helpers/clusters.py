"""A real Dask scheduler and workers, each a process of its own on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest


class Cluster:
    def __init__(self, folder):
        self._file, self.workers = Path(folder, "scheduler.json"), []
        self._environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "DASK_TEMPORARY_DIRECTORY": str(folder),
        }
        self.scheduler = self._start("scheduler", "--port", "0")
        self.address = wait_for(self._read_address)

    def add_worker(self):
        self.workers.append(self._start("worker", "--nthreads", "1", "--no-nanny"))

    def client(self):
        return pytest.importorskip("distributed").Client(self.address, set_as_default=False)

    def give_cards(self):
        """Put the stand-in for CuPy on every worker."""
        with self.client() as client:
            client.run(exec, "import sys, cuda_host; sys.modules['cupy'] = cuda_host", {})

    def __enter__(self):
        for _ in range(2):
            self.add_worker()
        with self.client() as client:
            client.wait_for_workers(2, timeout=120)
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--scheduler-file", self._file, *options]
        on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen([*command, *on_loopback], env=self._environment, stderr=subprocess.DEVNULL)

    def _read_address(self):
        try:
            return json.loads(self._file.read_text())["address"]
        except (OSError, ValueError):
            return None


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
