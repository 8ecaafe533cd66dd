"""Model files: ours, .npz and .mat."""

import errno
import json
import os
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import oracle
import pytest
import scipy.io
from problems import ACTIVATIONS, random_model
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import sparse

import hardplus
from hardplus import InputError

FILES = Path(__file__).parents[1] / "files"
HEADER = {"format_version": 1, "activation": "softplus", "names": ["a", "b", "c"]}


@pytest.fixture
def model():
    return random_model(np.random.default_rng(0), 3, 2)


def tensors_of(model):
    return {"weights": model.weights, "visible_bias": model.visible_bias, "hidden_bias": model.hidden_bias}


def matlab_variables(model):
    return {"vishid": model.weights, "visbiases": model.visible_bias, "hidbiases": model.hidden_bias}


def assert_same(loaded, model):
    np.testing.assert_array_equal(oracle.matrix(loaded), oracle.matrix(model))
    for field in ("visible_bias", "hidden_bias", "offset", "activation", "output_weights", "names", "certificate"):
        np.testing.assert_array_equal(getattr(loaded, field), getattr(model, field))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(3, 2), (3, 0), (0, 0)])
def test_round_trip(tmp_path, activation, storage, shape):
    model = random_model(np.random.default_rng(0), *shape, activation=activation)
    names = ["é", "b<1>", ""][: shape[0]]
    model = replace(model, weights=storage(model.weights), names=names, certificate='{"terms": []}')
    hardplus.save(model, tmp_path / "m.safetensors")
    loaded = hardplus.load(tmp_path / "m.safetensors")
    assert_same(loaded, model)
    assert sparse.issparse(loaded.weights) == sparse.issparse(model.weights)


def test_other_programs_can_read_the_file(tmp_path, model):
    hardplus.save(replace(model, weights=model.weights.T.copy().T), tmp_path / "m")
    tensors = load_file(tmp_path / "m")
    assert set(tensors) == {"weights", "visible_bias", "hidden_bias", "offset"}
    np.testing.assert_array_equal(tensors["weights"], model.weights)
    with safe_open(tmp_path / "m", "np") as file:
        assert json.loads(file.metadata()["hardplus"]) == HEADER | {"names": ["x1", "x2", "x3"]}


def test_a_stored_sparse_file_of_version_1_opens_whole():
    expected = hardplus.RBM(
        [[1.5, 0], [0, 0], [-2, 0.25]],
        [0.5, -1, 2],
        [3, -4],
        0.125,
        activation="threshold",
        output_weights=[7, -8],
        names=["a", "b", "ç"],
    )
    assert_same(hardplus.load(FILES / "v1-sparse.safetensors"), expected)


@pytest.mark.parametrize(
    ("file", "target"),
    [
        ("v1-parity.safetensors", "parity:32"),
        ("v1-adder.safetensors", "adder:10"),
        ("v1-formula.safetensors", FILES / "v1-formula.cnf"),
    ],
)
def test_stored_certificates_of_version_1_still_prove(file, target):
    verdict = hardplus.verify(FILES / file, target)
    assert (verdict.verdict, verdict.reason, verdict.conditional) == ("proved", "the certificate", False)


def test_npz_with_and_without_an_offset(tmp_path, model):
    np.savez(tmp_path / "a.npz", **tensors_of(model), offset=model.offset)
    np.savez_compressed(tmp_path / "b.npz", **tensors_of(model))
    assert_same(hardplus.load(tmp_path / "a.npz"), model)
    assert_same(hardplus.load(tmp_path / "b.npz"), replace(model, offset=0))


@pytest.mark.parametrize(("layout", "compressed"), [("row", False), ("column", True)])
def test_mat(tmp_path, model, layout, compressed):
    model = replace(model, hidden_bias=np.array([-3, 4]), offset=0)
    others = {"note": "text", "cells": np.array([1, "a"], dtype=object), "options": {"rate": 0.1}, "z": 1j}
    variables = others | matlab_variables(model) | {"hidbiases": model.hidden_bias.astype(np.int16)}
    scipy.io.savemat(tmp_path / "m.MAT", variables, oned_as=layout, do_compression=compressed)
    assert_same(hardplus.load(tmp_path / "m.MAT"), model)


@pytest.mark.parametrize("weights", [np.ones((3, 2), dtype=complex), 1j * sparse.eye_array(3, 2), "text"])
def test_mat_weights_must_be_a_real_matrix(tmp_path, model, weights):
    scipy.io.savemat(tmp_path / "m.mat", matlab_variables(model) | {"vishid": weights})
    with pytest.raises(InputError, match="'vishid' must be a matrix of real numbers"):
        hardplus.load(tmp_path / "m.mat")


@pytest.mark.parametrize(
    "names",
    ["vishid visbiases hidrecbiases", "hidpen hidgenbiases penrecbiases", "hidpen2 hidgenbiases2 penrecbiases2"],
)
def test_mat_files_of_hintons_scripts_for_deep_networks(tmp_path, model, names):
    variables = dict(zip(names.split(), tensors_of(model).values(), strict=True))
    scipy.io.savemat(tmp_path / "m.mat", variables)
    for source in tmp_path / "m.mat", variables:
        assert_same(hardplus.load(source), replace(model, offset=0))


def test_a_mat_file_on_which_scipy_crashes_is_refused(tmp_path, model):
    scipy.io.savemat(path := tmp_path / "m.mat", matlab_variables(model))
    data = bytearray(path.read_bytes())
    # The type of the first matrix's numbers, which loadmat looks up without a check.
    data[data.index(b"vishid") + 8] = 8
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"damaged \.mat file"):
        hardplus.load(path)


def csc(data, indices, starts):
    parts = {"weights.data": np.array(data, float), "weights.indices": np.array(indices, int)}
    return parts | {"weights": None, "weights.indptr": np.array(starts)}


@pytest.mark.parametrize(
    ("tensors", "header", "cause"),
    [
        ({}, {"format_version": 3}, "format version 3"),
        ({}, {"format_version": "1"}, "format_version"),
        ({}, {"activation": ["softplus"]}, "activation"),
        ({}, {"names": "abc"}, "names"),
        ({"offset": None}, {}, "'offset' is missing"),
        ({"weights": None}, {}, "'weights' is missing"),
        ({"scale": np.ones(1)}, {}, "'scale' does not belong"),
        ({"weights": np.full((3, 2), np.nan)}, {}, "weights holds nan"),
        ({"weights": np.ones((2, 3))}, {}, "visible x hidden"),
        (csc([1], [3], [0, 1, 1]), {}, "no CSC matrix"),
        (csc([], [], [0, 99, 0]), {}, "no CSC matrix"),
        (csc([1, 2], [0, 0], [0, 2, 2]), {}, "twice"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(tmp_path, model, tensors, header, cause):
    tensors = tensors_of(model) | {"offset": np.zeros(1)} | tensors
    present = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    save_file(present, tmp_path / "m", {"hardplus": json.dumps(HEADER | header)})
    with pytest.raises(InputError, match=cause) as refusal:
        hardplus.load(tmp_path / "m")
    assert refusal.value.file == str(tmp_path / "m")


@pytest.fixture(params=[".safetensors", ".npz"])
def saved(request, tmp_path, model):
    path = tmp_path / f"m{request.param}"
    {
        ".safetensors": lambda: hardplus.save(model, path),
        ".npz": lambda: np.savez(path, **tensors_of(model)),
    }[request.param]()
    return path


def test_a_file_cut_anywhere_is_refused(saved):
    data = saved.read_bytes()
    for length in range(len(data)):
        saved.write_bytes(data[:length])
        with pytest.raises(InputError):
            hardplus.load(saved)


def test_a_file_with_any_byte_changed_keeps_its_shape_or_is_refused(saved):
    data, shapes = saved.read_bytes(), set()
    for position, flipped in product(range(len(data)), (1, 8, 255)):
        saved.write_bytes(data[:position] + bytes([data[position] ^ flipped]) + data[position + 1 :])
        with suppress(InputError):
            shapes.add(hardplus.load(saved).weights.shape)
    assert shapes == {(3, 2)}


def test_nothing_is_unpickled(tmp_path, model):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    np.savez(tmp_path / "m.npz", **tensors_of(model) | {"weights": np.array([Marker()])})
    with pytest.raises(InputError, match="pickle"):
        hardplus.load(tmp_path / "m.npz")
    assert not (tmp_path / "unpickled").exists()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, model, monkeypatch):
    def full_disk(_descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        hardplus.save(model, tmp_path / "m")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("m", b"old")]


@pytest.mark.parametrize(
    ("output", "cause"),
    [("m.npy", "Read-only"), ("m" * 300 + ".npy", "too long"), (7, "expected a path")],
    ids=range(3),
)
def test_an_unwritable_output_is_noticed_before_the_work(tmp_path, model, monkeypatch, output, cause):
    def read_only_disk(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    def began(*_):
        pytest.fail("the work began")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "open", read_only_disk)
    with pytest.raises(InputError, match=cause):
        hardplus.compile("parity:3", output=output, on_proved=began)
    with pytest.raises(InputError, match=cause):
        hardplus.sample(model, 5, output=output, progress=began)


def test_saving_keeps_a_link_and_the_permissions(tmp_path, model):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    hardplus.save(model, tmp_path / "link")
    assert_same(hardplus.load(tmp_path / "real"), model)
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640
