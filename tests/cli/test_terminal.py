"""The command line's manners: help, progress, Ctrl-C, closed pipes, and names that stay text."""

import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from problems import HOSTILE_NAMES, random_model

import hardplus
from hardplus._cli import commands

COMMAND = [sys.executable, "-m", "hardplus"]
TERMINAL = os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}
# What each command needs after its first argument.
REST = dict.fromkeys(commands.commands, ()) | {
    "compare": ["rows.csv"],
    "compile": ["-o", "out"],
    "convert": ["-o", "out"],
    "decode": ["rows.csv"],
    "impute": ["rows.csv", "-o", "out.csv"],
    "report": ["-o", "out"],
    "sample": ["-n", "5", "-o", "out.csv"],
    "score": ["rows.csv"],
    "tradeoff": ["--time-limit", "0.3"],
    "train": ["--hidden", "2", "-o", "out"],
    "verify": ["parity:8"],
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def started(command, **options):
    """Run a command as a terminal would: in a group of its own, which gets Ctrl-C as a whole."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True} | options
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options) as job:
        try:
            yield job
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def ending(job):
    return *job.communicate(timeout=120), job.returncode


@pytest.fixture(scope="module")
def files_of_the_examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    (folder / "formula.cnf").write_text("p cnf 4 2\n1 2 0\n-3 4 0\n")
    (folder / "problem.wcnf").write_text("h 1 2 0\n3 -1 0\n")
    (folder / "reads.csv").write_text("1,1,-1,-1\n-1,-1,1,1\n")
    for name in ("train.csv", "valid.csv", "test.csv"):
        (folder / name).write_text("0,1,1\n1,0,0\n")
    (folder / "survey.csv").write_text("0,?,1\n1,0,0\n")
    (folder / "psi.txt").write_text("0.5\n-0.5\n0.0\n0.0\n" * 2)
    hardplus.save(random_model(np.random.default_rng(0), 4, 2), folder / "model.safetensors")
    ours = "converted.safetensors", "student.safetensors", "trained.safetensors"
    for name in ("trained.npz", "trained.h5", "rbm.npz", "original.npz", "teacher.npz", *ours):
        hardplus.save(replace(random_model(np.random.default_rng(0), 3, 2), offset=0.0), folder / name)
    for name, target in {"formula": folder / "formula.cnf", "parity": "parity:64", "adder": "adder:1"}.items():
        hardplus.compile(target, eps=1e-6, method="construct", output=folder / f"{name}.safetensors")
    return folder


@pytest.mark.parametrize("command", ["", *commands.commands])
def test_help_has_examples_that_work(cli, files_of_the_examples, command):
    shutil.copytree(files_of_the_examples, ".", dirs_exist_ok=True)
    shown = cli(*command.split(), "--help")
    examples = re.findall(r"^ +hardplus (.*)", shown.out, re.MULTILINE)
    assert (shown.code, "Example" in shown.out) == (0, True)
    assert any(example.startswith(command) for example in examples)
    for example in examples:
        run = cli(*shlex.split(re.sub(r"--time-limit \d+", "--time-limit 0.5", example)))
        assert run.code == 0, (example, run.err)


def test_help_imports_only_click_and_the_standard_library():
    script = f"""
import sys
before = set(sys.modules)
from hardplus._cli import main
for command in {[[], *([name] for name in commands.commands)]}:
    try:
        main([*command, "--help"])
    except SystemExit as stop:
        assert stop.code == 0
print(*sorted({{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines()[-1] == "click hardplus"


@pytest.mark.parametrize(("arguments", "sign"), [(["logz", "m"], b"left"), (["bound", "slow"], b"Bounding")])
def test_a_terminal_gets_a_bar_and_has_its_cursor_back_after_ctrl_c(arguments, sign):
    hardplus.save(random_model(np.random.default_rng(0), 100, 36), "m")
    os.mkfifo("slow")
    screen, terminal = pty.openpty()
    with started([*COMMAND, *arguments], stderr=terminal, env=TERMINAL) as job:
        os.close(terminal)
        shown = b""
        while sign not in shown:
            shown += os.read(screen, 4096)
        os.killpg(job.pid, signal.SIGINT)
        while b"error: interrupted" not in shown:
            shown += os.read(screen, 4096)
        assert job.wait(timeout=120) == 130
    os.close(screen)
    assert b"Traceback" not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


def test_a_terminal_is_told_once_that_kernels_are_being_compiled():
    script = """
import sys
from hardplus._cli.terminal import progress_bar
from hardplus._exact.kernel import aligned
with progress_bar(""):
    aligned(1), aligned(True)
print("ended", file=sys.stderr)
"""

    def notices():
        screen, terminal = pty.openpty()
        with started([sys.executable, "-c", script], stderr=terminal, env=TERMINAL | {"NUMBA_CACHE_DIR": "cache"}):
            os.close(terminal)
            shown = b""
            while b"ended" not in shown:
                shown += os.read(screen, 4096)
        os.close(screen)
        return shown.count(b"Compiling kernels")

    assert [notices(), notices()] == [1, 0]


def test_long_work_shows_nothing_without_a_terminal():
    os.mkfifo("slow")
    with started([*COMMAND, "bound", "slow"], env=TERMINAL) as job:
        with Path("slow").open("w") as source:
            time.sleep(1)
            source.write("p cnf 2 1\n1 2 0\n")
        assert ending(job)[1:] == ("", 0)


@pytest.mark.parametrize("command", commands.commands)
def test_ctrl_c_ends_every_command_and_leaves_no_file(command):
    os.mkfifo("slow")
    # Opening a pipe waits for its reader.
    with started([*COMMAND, command, "slow", *REST[command], "--json"]) as job, Path("slow").open("w"):
        # Python misses a signal that comes in the instant before it blocks.
        time.sleep(0.2)
        os.killpg(job.pid, signal.SIGINT)
        assert ending(job) == ('{"error": "interrupted"}\n', "error: interrupted\n", 130)
    assert [path.name for path in Path().iterdir()] == ["slow"]


# Each sends Ctrl-C at an awkward moment of the command that follows.
IN_THE_SOLVER = """
from pysat.solvers import Cadical153
solve = Cadical153.solve_limited
def interrupted(solver):
    with subprocess.Popen(["sh", "-c", "sleep 0.05; kill -INT $PPID"]):
        return solve(solver)
Cadical153.solve_limited = interrupted
"""
WHILE_WORKERS_START = """
from distributed.process import AsyncProcess
start = AsyncProcess.start
async def interrupted(process):
    await start(process)
    await asyncio.sleep(0.3)
    os.killpg(0, signal.SIGINT)
AsyncProcess.start = interrupted
"""
IN_A_FINALIZER = """
class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
hardplus.log_z = lambda *_, **__: [bool(Doomed()), *(time.sleep(0.01) for _ in range(6000))]
"""
BEFORE_A_CALL_THAT_BLOCKS = """
class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
hardplus.log_z = lambda *_, **__: [bool(Doomed()), time.sleep(600)]
"""
IN_AN_IMPORT = """
with open("careless.py", "w") as module:
    module.write("import signal\\ntry: signal.raise_signal(signal.SIGINT)\\nexcept BaseException: pass")
hardplus.log_z = lambda *_, **__: [__import__("careless"), time.sleep(600)]
"""
TURNED_INTO_AN_ERROR = """
def interrupted(*_, **__):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError
hardplus.log_z = interrupted
"""


@pytest.mark.parametrize(
    ("moment", "arguments"),
    [
        (IN_THE_SOLVER, "compile pigeons.cnf -o out"),
        (WHILE_WORKERS_START, "logz m --workers 1 --time-limit 1e6"),
        (IN_A_FINALIZER, "logz m"),
        (BEFORE_A_CALL_THAT_BLOCKS, "logz m"),
        (IN_AN_IMPORT, "logz m"),
        (TURNED_INTO_AN_ERROR, "logz m"),
    ],
    ids=["solver", "cluster", "finalizer", "blocked", "import", "error"],
)
def test_ctrl_c_is_clean_inside_other_libraries(moment, arguments):
    hardplus.save(random_model(np.random.default_rng(0), 100, 36), "m")
    places = np.arange(1, 133).reshape(12, 11)
    clauses = [*places, *(pair for hole in places.T for pair in combinations(-hole, 2))]
    lines = [f"p cnf 132 {len(clauses)}", *(" ".join(map(str, [*clause, 0])) for clause in clauses)]
    Path("pigeons.cnf").write_text("\n".join(lines) + "\n")
    script = f"import asyncio, os, signal, subprocess, time, hardplus._cli{moment}hardplus._cli.main()"
    with started([sys.executable, "-c", script, *arguments.split()]) as job:
        assert ending(job) == ("", "error: interrupted\n", 130)


buffered_or_not = pytest.mark.parametrize("unbuffered", ["", "1"])


@pytest.mark.parametrize("arguments", ["--help", "inspect m", "inspect m --json"])
def test_a_closed_pipe_is_one_error(arguments):
    hardplus.save(random_model(np.random.default_rng(0), 3, 2), "m")
    reader, writer = os.pipe()
    os.close(reader)
    with started([*COMMAND, *arguments.split()], stdout=writer) as job:
        assert ending(job) == (None, "error: cannot write the output: Broken pipe\n", 141)
    with started([*COMMAND, "--unknown"], stdout=writer, stderr=writer) as job:
        assert ending(job) == (None, None, 141)
    os.close(writer)


@buffered_or_not
def test_a_pipe_that_closes_halfway_is_one_error(unbuffered):
    hardplus.save(random_model(np.random.default_rng(0), 30_000, 1), "m")
    with started([*COMMAND, "inspect", "m", "--json"], env=os.environ | {"PYTHONUNBUFFERED": unbuffered}) as job:
        assert job.stdout.read(1) == "{"
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == ("error: cannot write the output: Broken pipe\n", 141)


@buffered_or_not
def test_a_file_that_fills_halfway_is_one_error(unbuffered):
    hardplus.save(random_model(np.random.default_rng(0), 300, 1), "m")
    command = ["sh", "-c", 'ulimit -f 1; exec "$@" > out', "sh", *COMMAND, "inspect", "m", "--json"]
    with started(command, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}) as job:
        assert ending(job) == ("", "error: cannot write the output: File too large\n", 2)


def test_json_without_a_standard_output_is_one_error():
    with started(["sh", "-c", 'exec "$@" >&-', "sh", *COMMAND, "bound", "parity:3", "--json"]) as job:
        assert ending(job) == ("", "error: cannot write the output: standard output is closed\n", 2)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("--version", "cannot write the output"), ("convert m -o /dev/stdout --json", "/dev/stdout: cannot write it")],
)
def test_a_full_disk_is_one_error(arguments, cause):
    hardplus.save(random_model(np.random.default_rng(0), 3, 2), "m")
    with Path("/dev/full").open("w") as full, started([*COMMAND, *arguments.split()], stdout=full) as job:
        assert ending(job) == (None, f"error: {cause}: No space left on device\n", 2)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("compile parity:3 --method construct", "/dev/stdout"),
        ("convert m --format uai", "-"),
        ("convert m --json", "/dev/fd/1"),
        ("sample m -n 5 --seed 1", "/dev/stdout"),
    ],
)
def test_standard_output_gets_the_file_and_nothing_else(cli, arguments, name):
    hardplus.save(random_model(np.random.default_rng(0), 3, 2), "m")
    usual = cli(*arguments.split(), "-o", "out.csv")
    with started([*COMMAND, *arguments.split(), "-o", name], text=False) as job:
        content, summary, code = ending(job)
    assert (content, code) == (Path("out.csv").read_bytes(), 0)
    assert sorted(summary.decode().split()) == sorted((usual.out + usual.err).replace("out.csv", name).split())


def test_a_file_behind_standard_output_is_added_to_and_not_replaced():
    hardplus.save(random_model(np.random.default_rng(0), 3, 2), "m")
    Path("log").write_bytes(b"earlier")
    with Path("log").open("ab") as log, started([*COMMAND, "convert", "m", "-o", "/dev/stdout"], stdout=log) as job:
        assert ending(job)[2] == 0
    assert Path("log").read_bytes() == b"earlier" + Path("m").read_bytes()


def test_a_named_pipe_is_written_to_and_stays_a_pipe(cli):
    hardplus.save(random_model(np.random.default_rng(0), 3, 2), "m")
    os.mkfifo("pipe")
    with started(["cat", "pipe"], text=False) as reader:
        assert cli("convert", "m", "-o", "pipe").code == 0
        assert (ending(reader)[0], Path("pipe").is_fifo()) == (Path("m").read_bytes(), True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_write_leaves_the_old_file_and_nothing_else(number):
    Path("m").write_text("old")
    script = f"""
import os, signal, hardplus
signal.signal({number}, signal.SIG_DFL)
os.fsync = lambda _: signal.raise_signal({number})
hardplus.save(hardplus.RBM([[1]], [0], [0]), "m")
"""
    with started([sys.executable, "-c", script]) as job:
        assert ending(job) == ("", "", -number)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"m": "old"}


@pytest.mark.parametrize("command", commands.commands)
def test_no_name_steers_the_terminal(cli, command):
    odd = hardplus.Target.from_function(lambda x: sum(x) % 2 == 1, names=HOSTILE_NAMES)
    hardplus.compile(odd, output="\x1b[2J")
    Path("rows.csv").write_text("1,0,0,0,0,0,0,0\n")
    if command == "train":
        hardplus.sample("\x1b[2J", 5, output="sample.csv")
        Path("sample.csv").replace("\x1b[2J")
    more = {"inspect": ["--couplings", "1"], "mode": ["--given", "\x1b[2J=1"]}.get(command, [])
    run = cli(command, "\x1b[2J", *[word.replace("out", "\x1b]0;out\a") for word in REST[command]], *more)
    assert run.code == 0
    assert all(line.isprintable() for line in (run.out + run.err).split("\n"))
    assert "a\nb" not in run.out


def test_a_name_beyond_the_terminals_encoding_is_escaped():
    hardplus.save(hardplus.RBM([[1.0]], [0], [0], names=["日本"]), "m")
    with started([*COMMAND, "marginals", "m"], env=os.environ | {"PYTHONIOENCODING": "latin-1"}) as job:
        assert "p(\\u65e5\\u672c=1)" in ending(job)[0]
