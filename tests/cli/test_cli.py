"""The command line: JSON keys, exit codes and messages."""

import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import hardplus

COMMAND = [sys.executable, "-m", "hardplus"]
EXAMPLE = Path(__file__).parents[2] / "examples" / "petersen.cnf"


def test_the_example_counts_the_independent_sets_of_the_petersen_graph(cli):
    compiled = cli("compile", EXAMPLE, "-o", "m", "--json").json
    assert (compiled["visible"], compiled["verdict"], compiled["conditional"]) == (10, "proved", False)
    assert compiled["error_bound"] <= 1e-3
    assert 0 <= compiled["lower_bound"] <= compiled["hidden"]

    verified = cli("verify", "m", EXAMPLE, "--json")
    assert (verified.code, verified.json["counterexample"]) == (0, None)
    assert verified.json["error_bound"] == compiled["error_bound"]

    log_z = cli("logz", "m", "--json").json
    assert log_z.pop("log_z") == pytest.approx(math.log(76), abs=2e-3)
    assert log_z == {"method": "enumerate", "exact": True, "warnings": []}

    inspected = cli("inspect", "m", "--json").json
    assert all(inspected[key] == compiled[key] for key in ("visible", "hidden", "max_weight"))

    Path("rows").write_text("0000000000\n1000000000\n")
    scored = cli("score", "m", "rows", "--json").json
    assert (scored["mean_log_likelihood"], scored["exact"]) == (pytest.approx(-math.log(76), abs=3e-3), True)


def test_the_summary_gives_units_weight_verdict_and_a_true_bound(cli):
    rows = dict(line.split("  ", 1) for line in cli("compile", "parity:6", "-o", "m").out.splitlines())
    model = hardplus.load("m")
    assert rows["units"].split()[:3] == ["6", "visible,", str(model.hidden)]
    assert float(rows["largest weight"]) == pytest.approx(model.max_weight, rel=1e-5)
    assert rows["verdict"].strip() == "proved"
    assert hardplus.verify(model, "parity:6").error_bound <= float(rows["proven error"]) <= 1e-3


def test_a_margin_is_reported_under_its_own_key(cli):
    result = cli("compile", "parity:5", "--margin", 2, "--activation", "hardplus", "-o", "m", "--json").json
    assert result["margin"] >= 2
    assert result["error_bound"] is None


def test_threads_do_not_change_a_verdict(cli):
    hardplus.compile("parity:5", output="m")
    assert cli("verify", "m", "majority:5", "--threads", 3) == cli("verify", "m", "majority:5")
    assert "threads must be" in cli("verify", "m", "parity:5", "--threads", 0).err


def test_refuted_exits_1_and_unknown_exits_3(cli):
    hardplus.save(replace(hardplus.compile("adder:10").model, certificate=None), "m")
    refuted, unknown = cli("verify", "m", "majority:32", "--json"), cli("verify", "m", "adder:10")
    assert (refuted.code, refuted.json["verdict"], len(refuted.json["counterexample"])) == (1, "refuted", 32)
    assert unknown.code == 3
    assert "prove" not in unknown.out


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["compile", "bad.cnf"], 2, "bad.cnf, line 2: expected a literal or 0, not 'two'"),
        (["compile", "none.cnf"], 2, "none.cnf: no such file"),
        (["compile", "."], 2, "cannot read"),
        (["compile", "old"], 2, "old: there are no rows"),
        (["compile", "symmetric:-inf"], 2, "unsatisfiable"),
        (["compile", "parity:3", "--eps", "nan"], 2, "eps must be"),
        (["compile", "parity:3", "--eps", "0"], 2, "eps must be"),
        (["compile", "parity:3", "--eps", "small"], 2, "--eps"),
        (["compile", "parity:3", "--eps", "0.1", "--margin", "1"], 2, "not both"),
        (["compile", "parity:3", "--activation", "relu"], 2, "activation must be"),
        (["compile", "parity:3", "--format", "yaml"], 2, "format must be"),
        (["compile", "majority:200", "--eps", "1e-18"], 3, "it can deliver eps ="),
        (["compile", "ip:40"], 3, "not found"),
    ],
)
def test_a_failed_compile_gives_one_message_and_keeps_the_old_output(cli, arguments, code, cause):
    Path("bad.cnf").write_text("p cnf 2 1\n1 two 0\n")
    Path("old").write_text("precious")
    run = cli(*arguments, "-o", "old", "--json")
    assert run.code == code
    assert run.err == f"error: {run.json['error']}\n"
    assert cause in run.err
    assert run.json.get("verdict") != "proved"
    assert Path("old").read_text() == "precious"
    assert sorted(path.name for path in Path().iterdir()) == ["bad.cnf", "old"]


@pytest.mark.parametrize(
    ("output", "cause"),
    [("f.cnf", "its own target"), ("no/such/m", "does not exist"), (".", "is a folder"), ("m.npz", "safetensors")],
)
def test_a_bad_destination_is_refused(cli, output, cause):
    Path("f.cnf").write_text("p cnf 1 0\n")
    run = cli("compile", "f.cnf", "-o", output)
    assert (run.code, run.out) == (2, "")
    assert cause in run.err
    assert Path("f.cnf").read_text() == "p cnf 1 0\n"


def test_a_fault_of_ours_does_not_exit_as_refuted(cli, monkeypatch):
    hardplus.compile("parity:3", output="m")
    monkeypatch.setattr("hardplus._prover.verifying.check", None)
    assert cli("verify", "m", "parity:3").code == 70


def test_control_characters_in_a_name_do_not_reach_the_terminal(cli):
    assert "\\x1b[2J" in cli("inspect", "\x1b[2J").err


def test_a_formula_on_standard_input(tmp_path):
    subprocess.run([*COMMAND, "compile", "-", "-o", tmp_path / "m"], input=b"p cnf 3 1\n1 0\n", check=True)
    assert hardplus.log_z(tmp_path / "m").value == pytest.approx(math.log(4), abs=2e-3)


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        (["-e", "a*b", "--margin", 1], "log-weights were ignored"),
        (["-e", "a and b", "--margin", 1], None),
        (["adder:12"], "--auxiliary"),
        (["adder:2"], None),
    ],
)
def test_compile_notes_what_would_surprise(cli, arguments, note):
    notes = [line for line in cli("compile", *arguments, "-o", "m").out.splitlines() if line.startswith("note")]
    assert [note in line for line in notes] == [True] * bool(note)
