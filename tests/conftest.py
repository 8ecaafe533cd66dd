import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hardplus._cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_search_unless_marked(request, monkeypatch):
    """`compile` searches for a second or so by default, which only tests marked `search` wait for."""
    if request.node.get_closest_marker("search") is None:
        monkeypatch.setattr("hardplus._compiler.portfolio._DEFAULT_WORK", 0.0)
        monkeypatch.setattr("hardplus._hardware.search._DEFAULT_WORK", 0.0)


@pytest.fixture
def corpus():
    """The folder of public files with known answers."""
    if "HARDPLUS_CORPUS" not in os.environ:
        pytest.skip("HARDPLUS_CORPUS is not set to a folder of public test files")
    return Path(os.environ["HARDPLUS_CORPUS"])


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes in a new folder, and returns the path."""

    def write(content, name="input"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write
