"""What a model file of version 2 carries: the target, the claim and the sources."""

import base64
import gzip
import json
import pickle
from dataclasses import replace
from pathlib import Path

import dimod
import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

import hardplus
from hardplus import InputError, Target
from hardplus._formats import model_file

FILES = Path(__file__).parents[1] / "files"
SECRET = "3*salary_cap - 1.25*other; salary_cap + other + third <= 2"


def parts_of(path):
    """Return a file's header and tensors, and the entries and arrays that it carries, by the documented layout."""
    with safe_open(path, "np") as file:
        header, tensors = json.loads(file.metadata()["hardplus"]), safetensors.numpy.load_file(path)
    if "carried" not in header:
        return header, tensors, {}, {}
    packed = tensors["carried"].tobytes() if header["carried"] is True else base64.b64decode(header["carried"])
    arrays = safetensors.numpy.load(gzip.decompress(packed))
    return header, tensors, json.loads(arrays.pop("header").tobytes()), arrays


def rewrite(path, change):
    header, tensors, entries, arrays = parts_of(path)
    stored = header["carried"]
    change(header, tensors, entries, arrays)
    if header["carried"] is stored:
        inner = safetensors.numpy.save(arrays | {"header": np.frombuffer(json.dumps(entries).encode(), np.uint8)})
        header["carried"] = base64.b64encode(gzip.compress(inner)).decode()
    safetensors.numpy.save_file(tensors, path, {"hardplus": json.dumps(header)})


@pytest.mark.parametrize(("claim", "words"), [(["--eps=0.25"], "eps = 0.25"), (["--margin=2"], "margin = 2")])
def test_a_file_is_verified_and_reported_alone(cli, claim, words):
    target = cli("compile", "adder:9", *claim, "-o", "m", "--json").json["target"]
    for command in ["verify", "m"], ["report", "m", "-o", "page.html"]:
        answer = cli(*command, "--json").json
        assert (answer["verdict"], answer["target"], answer["claim"]) == ("proved", target, words)
    assert target in cli("verify", "m").out
    assert words in cli("inspect", "m").out
    assert cli("inspect", "m", "--json").json["target"] == target


def test_a_stated_claim_or_target_takes_the_place_of_the_carried_one(cli):
    cli("compile", "parity:5", "--margin=2", "-o", "m")
    assert cli("verify", "m", "--margin=50").code == 1
    answer = cli("verify", "m", "parity:5", "--json").json
    assert (answer["verdict"], answer["claim"]) == ("refuted", "eps = 0.001")
    assert "made for margin = 2" in answer["warnings"][0]
    assert "TARGET" in cli("verify", "m", "--beta=2").err


def test_the_target_comes_back_exactly_with_its_labels(tmp_path):
    bqm = dimod.BQM({7: 0.1, ("a", 2): -1.0, "c": 0.5}, {(7, "c"): 1 / 3}, 2.0, "BINARY")
    result = hardplus.compile(bqm, beta=0.7, output=tmp_path / "m")
    states = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1)])
    for model in hardplus.load(tmp_path / "m"), pickle.loads(pickle.dumps(result.model)):
        assert [each.label for each in model.target.variables] == list(bqm.variables)
        np.testing.assert_array_equal(model.target.log_weight(states), result.target.log_weight(states))
    np.testing.assert_allclose(model.target.log_weight(states), -0.7 * bqm.energies((states, list(bqm.variables))))


def test_other_programs_find_only_the_documented_tensors(tmp_path):
    hardplus.compile("parity:4", eps=0.01, output=tmp_path / "m")
    header, tensors, entries, _ = parts_of(tmp_path / "m")
    assert set(tensors) == {"weights", "visible_bias", "hidden_bias", "offset"}
    assert (header["format_version"], header["claim"], list(entries)) == (2, {"kind": "eps", "size": 0.01}, ["target"])


def test_what_is_too_long_for_the_header_goes_into_a_tensor(tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_LONGEST_ENTRY", 30)
    model = hardplus.compile(Target.from_expression(SECRET), output=tmp_path / "m").model
    header, tensors, entries, _ = parts_of(tmp_path / "m")
    assert (header["carried"], "names" in header, set(entries)) == (True, False, {"target", "names", "certificate"})
    loaded = hardplus.load(tmp_path / "m")
    assert (loaded.names, loaded.certificate, hardplus.verify(loaded).verdict) == (
        model.names,
        model.certificate,
        "proved",
    )
    del tensors["carried"]
    safetensors.numpy.save_file(tensors, tmp_path / "m", {"hardplus": json.dumps(header)})
    with pytest.raises(InputError, match="'carried' is missing"):
        hardplus.load(tmp_path / "m")


@pytest.mark.parametrize(
    "command", [["compile", "-e", SECRET], ["convert", "whole"], ["convert", "whole", "--bits=20"]]
)
def test_bare_leaves_nothing_of_the_target(cli, command):
    cli("compile", "-e", SECRET, "-o", "whole")
    assert cli(*command, "--bare", "-o", "m").code == 0
    header, tensors, *_ = parts_of("m")
    assert set(header) <= {"format_version", "activation", "names", "certificate", "claim"}
    assert (len(tensors), header.get("certificate", {}).get("witness"), hardplus.load("m").target) == (4, None, None)
    run = cli("verify", "m")
    assert (run.code, "carries no target" in run.err) == (2, True)
    assert cli("verify", "m", "-e", SECRET, "--eps=0.01").code == 0


def test_a_bare_model_is_proved_at_any_size_without_a_condition():
    verdict = hardplus.verify(hardplus.compile("exactly:3:40", bare=True).model, "exactly:3:40")
    assert (verdict.verdict, verdict.reason, verdict.conditional) == ("proved", "the certificate", False)


@pytest.mark.parametrize("options", [{}, {"best_effort": True, "max_units": 1}])
def test_a_sample_is_never_carried(tmp_path, options):
    rows = np.random.default_rng(0).integers(2, size=(12, 6))
    model = hardplus.compile(Target.from_rows(rows), output=tmp_path / "m", **options).model
    header = parts_of(tmp_path / "m")[0]
    assert (model.target, "carried" in header, header.get("certificate", {}).get("witness")) == (None, False, None)


def test_a_best_effort_carries_no_claim():
    model = hardplus.compile("parity:5", best_effort=True, max_units=1).model
    assert hardplus.inspect(model).claim is None
    assert hardplus.verify(model).verdict == "refuted"


def test_new_numbers_do_not_inherit_the_target():
    assert replace(hardplus.compile("parity:3").model, offset=5.0).target is None


@pytest.mark.parametrize(("name", "lost"), [("m.npz", {"certificate", "target"}), ("m.onnx", {"target"}), ("m", set())])
def test_a_format_says_that_it_loses_the_target(tmp_path, name, lost):
    assert set(hardplus.save(hardplus.compile("parity:3").model, tmp_path / name).lost) == lost
    assert (hardplus.load(tmp_path / name).target is None) == bool(lost)


def _flip_a_letter(header, *_):
    text = header["carried"]
    header["carried"] = text[:200] + ("B" if text[200] == "A" else "A") + text[201:]


DAMAGE = {
    "a changed letter": _flip_a_letter,
    "cut short": lambda header, *_: header.update(carried=header["carried"][:100]),
    "no base64": lambda header, *_: header.update(carried="é!"),
    "no claim": lambda header, *_: header.update(claim={"kind": "eps", "size": float("nan")}),
    "another claim": lambda header, *_: header.update(claim={"kind": ["eps"], "size": 1}),
    "a huge target": lambda _h, _t, entries, _a: entries["target"].update(visible=10**12),
    "many terms": lambda _h, _t, entries, _a: entries["target"].update(terms=[10**15, 0, 0]),
    "no target": lambda _h, _t, entries, _a: entries.update(target=None),
    "no arrays": lambda _h, _t, _e, arrays: arrays.pop("target/integers"),
    "no scale": lambda _h, _t, entries, _a: entries["sources"][0].update(scale="1"),
    "many sources": lambda _h, _t, entries, _a: entries.update(sources=entries["sources"] * 1000),
    "no source": lambda _h, _t, _e, arrays: arrays.pop("source0/weights"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named(cli, damage):
    hardplus.convert(hardplus.compile("adder:2").model, dtype="float32", output="m")
    rewrite("m", DAMAGE[damage])
    run = cli("verify", "m")
    assert (run.code, run.err.startswith("error: m: "), "that it carries" in run.err) == (2, True, True)


def test_a_file_cannot_unpack_without_end(cli, monkeypatch):
    hardplus.compile("parity:3", output="m")
    monkeypatch.setattr(model_file, "MAX_UNPACKED_BYTES", 100)
    assert "unpacks to more than the limit" in cli("verify", "m").err
    assert "--bare" in cli("compile", "parity:3", "-o", "new").err
    assert not Path("new").exists()


def _move_both(_header, tensors, _entries, arrays):
    tensors["offset"], arrays["source0/offset"] = tensors["offset"] + 1, arrays["source0/offset"] + 1


@pytest.mark.parametrize(
    "forgery",
    [
        lambda _h, tensors, *_: tensors.update(offset=tensors["offset"] + 1),
        _move_both,
        lambda header, *_: header["claim"].update(size=1e-30),
    ],
)
def test_nothing_carried_is_believed(cli, forgery):
    hardplus.convert(hardplus.compile("exactly:3:40").model, dtype="float32", output="m")
    assert cli("verify", "m").code == 0
    rewrite("m", forgery)
    assert cli("verify", "m").code == 1


@pytest.mark.parametrize("scale", [0.5, 3.0, 2.0**1023])
def test_a_forged_scale_only_loses_the_proof(cli, scale):
    source = hardplus.compile("adder:9", margin=1, activation="hardplus").model
    hardplus.convert(source, to="softplus", margin=1, output="m")
    rewrite("m", lambda _h, _t, entries, _a: entries["sources"][0].update(scale=scale))
    assert cli("verify", "m").code == 3


@pytest.mark.parametrize("name", ["auxiliary", "categories", "converted", "ground-state", "one-of-n"])
def test_stored_files_of_version_2_still_prove(name):
    verdict = hardplus.verify(FILES / f"v2-{name}.safetensors")
    assert (verdict.verdict, verdict.reason.startswith("the certificate")) == ("proved", True)


def test_a_stored_file_of_version_2_keeps_its_variables_and_labels():
    answer = hardplus.solve(path := FILES / "v2-categories.safetensors")
    assert (answer.values, answer.objective) == ({"c": "blue", "n": 6}, 1.6)
    with pytest.raises(InputError, match="c != 'blue' or n >= 4"):
        hardplus.solve(path, given={"c": "blue", "n": 3})
