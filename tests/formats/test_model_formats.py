"""One suite for every model format. What a file means is worked out here, from its library's own conventions."""

import io
import warnings
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import dimod
import h5py
import mpmath
import msgpack
import numpy as np
import onnx
import oracle
import pytest
import scipy.io
from problems import ACTIVATIONS, random_model
from safetensors.numpy import load_file
from scipy import sparse

import hardplus
from hardplus import RBM, ConventionWarning, InputError, LimitError
from hardplus._formats.libraries.table import FORMATS

pytestmark = pytest.mark.filterwarnings("ignore::hardplus.ConventionWarning")


def of_arrays(*arrays):
    return lambda state: oracle.log_weight(RBM(*arrays), state)


def summed_out(size, joint):
    """Turn a log-weight of `size` bits into one of the first few."""
    return lambda state: oracle.log_sum([joint(state + rest) for rest in oracle.states(size - len(state))])


def real(number):
    return oracle.real(float(number))


def quadratic(offset, fields, couplings, low):
    def joint(bits):
        values = [1 if bit else low for bit in bits]
        linear = sum(real(field) * value for field, value in zip(fields, values, strict=True))
        return real(offset) + linear + sum(real(w) * values[i] * values[j] for (i, j), w in couplings)

    return summed_out(len(fields), joint)


def bqm_meaning(path):
    bqm = dimod.BQM.from_file(path.read_bytes())
    couplings = [(tuple(map(bqm.variables.index, pair)), -bias) for pair, bias in bqm.quadratic.items()]
    return quadratic(-bqm.offset, [-bias for bias in bqm.linear.values()], couplings, min(bqm.vartype.value))


def ising_meaning(path):
    file = np.load(path)
    return quadratic(file["offset"], file["biases"], list(zip(file["edges"], file["weights"], strict=True)), -1)


def uai_meaning(path):
    words = iter(path.read_text().split()[1:])

    def row():
        return [next(words) for _ in range(int(next(words)))]

    size = len(row())
    scopes = [list(map(int, row())) for _ in range(int(next(words)))]
    tables = [[mpmath.log(oracle.real(Fraction(word))) for word in row()] for _ in scopes]
    factors = list(zip(scopes, tables, strict=True))
    return summed_out(
        size, lambda x: sum(table[oracle.number([x[i] for i in scope[::-1]])] for scope, table in factors)
    )


def netket_meaning(path):
    def array(_, data):
        shape, dtype, content = msgpack.unpackb(data)
        return np.vectorize(real)(np.frombuffer(content, dtype).reshape(shape))

    tree = msgpack.unpackb(path.read_bytes(), ext_hook=array)["params"]

    def log_psi(state):
        spins = np.array([2 * bit - 1 for bit in state], dtype=object)
        angles = spins @ tree["Dense"]["kernel"] + tree["Dense"]["bias"]
        return spins @ tree["visible_bias"] + sum(mpmath.log(mpmath.cosh(angle)) for angle in angles)

    return log_psi


def rbms_meaning(path):
    with h5py.File(path) as file:
        return of_arrays(*(file[f"update_1/params/{name}"][()] for name in ("weight_matrix", "vbias", "hbias")))


def mat_meaning(path):
    file = scipy.io.loadmat(path)
    return of_arrays(file["vishid"], *file["visbiases"], *file["hidbiases"])


def by_keys(keys, load=np.load, turn=np.asarray):
    def meaning(path):
        weights, *others = (load(path)[key] for key in keys.split())
        return of_arrays(turn(weights), *others)

    return meaning


def onnx_tensors(path):
    return {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


OURS = "weights visible_bias hidden_bias offset"
MEANINGS = {
    "safetensors": by_keys(OURS, load_file),
    "npz": by_keys(OURS),
    "mat": mat_meaning,
    "rbms": rbms_meaning,
    "netket": netket_meaning,
    "bqm": bqm_meaning,
    "ising": ising_meaning,
    "uai": uai_meaning,
    "onnx": by_keys(OURS, onnx_tensors),
    "sklearn": by_keys("components_ intercept_visible_ intercept_hidden_", turn=np.transpose),
    "qucumber": by_keys("rbm_am.weights rbm_am.visible_bias rbm_am.hidden_bias", turn=np.transpose),
    "learnergy": by_keys("W a b"),
}
WITH_OFFSET = {"safetensors", "npz", "bqm", "ising", "uai", "onnx"}
every_format = pytest.mark.parametrize("name", FORMATS)
# Each of these files is read by a new process, which is too slow to do hundreds of times.
IN_A_CHILD = ("rbms", "mat")
quick_formats = pytest.mark.parametrize("name", [name for name in FORMATS if name not in IN_A_CHILD])


def file_name(name):
    return f"model{FORMATS[name].endings[0]}"


def distance(first, second, visible, shift=0.0):
    return max(abs(first(state) + real(shift) - second(state)) for state in oracle.states(visible))


def values_of(model):
    return lambda state: oracle.log_weight(model, state)


@pytest.fixture
def model():
    return replace(random_model(np.random.default_rng(0), 4, 3), names=["a", "h1", "é<b>", "d"], certificate="{}")


@pytest.mark.parametrize(("scale", "dtype"), [(1, None), (100, None), (3, "float32"), (1, "float16")])
@pytest.mark.parametrize(("name", "choices"), [*((name, {}) for name in FORMATS), ("bqm", {"vartype": "SPIN"})])
def test_the_file_means_the_model_within_the_bounds(tmp_path, name, choices, scale, dtype):
    model, path = random_model(np.random.default_rng(scale), 4, 3, scale), tmp_path / file_name(name)
    result = hardplus.convert(model, output=path, dtype=dtype, **choices)
    # The oracle's own logarithms round, at 120 digits.
    meaning, bound, slack = MEANINGS[name](path), result.error_bound_without_offset, 1e-100
    assert distance(meaning, values_of(model), 4, result.dropped_offset) <= bound + mpmath.mpf(slack)
    assert distance(meaning, values_of(model), 4) <= result.error_bound + mpmath.mpf(slack)
    assert bound <= 40 * scale * np.finfo(dtype or "float64").eps
    assert (result.format, result.dropped_offset == 0) == (name, name in WITH_OFFSET)

    if scale == 100:
        back = hardplus.convert(path)
        assert distance(meaning, values_of(back.model), 4) <= back.error_bound + mpmath.mpf(slack) < 1e-12


@every_format
def test_what_is_lost_is_said_and_the_rest_comes_back(cli, model, name):
    hardplus.save(model, "source")
    report = cli("convert", "source", "--format", name, "-o", "nameless", "--json").json
    back = hardplus.load("nameless")
    assert back.weights.shape == (4, 3)
    assert ("names" in report["lost"]) == (back.names != model.names)
    assert ("certificate" in report["lost"]) == (back.certificate is None)
    assert ("offset" in report["lost"]) == (abs(back.offset - model.offset) > 1e-9)
    assert ("precision" in report["lost"]) == (name in ("netket", "ising", "uai"))
    assert distance(values_of(back), values_of(model), 4, report["dropped_offset"]) < 1e-14

    summary = cli("convert", "source", "-o", file_name(name)).out
    assert all(loss in summary for loss in report["lost"])
    assert (repr(report["dropped_offset"]) in summary) == (name not in WITH_OFFSET)


@quick_formats
def test_every_command_reads_it(cli, model, name):
    shift, path = hardplus.save(model, file_name(name)).dropped_offset, file_name(name)
    hardplus.save(replace(model, offset=model.offset - shift), "same")
    np.save("rows.npy", oracle.states(4))
    assert cli("logz", path, "--json").json["log_z"] + shift == pytest.approx(float(oracle.log_z(model)), abs=1e-12)
    commands = ["marginals {}", "mode {}", "score {} rows.npy", "sample {} -n 2 -o drawn.npy", "inspect {}"]
    commands += ["verify {} same --eps 1e-9", "verify same {} --eps 1e-9 --format model"]
    assert [command for command in commands if cli(*command.format(path).split()).code] == []
    # As targets, these two are over the hidden variables as well.
    assert hardplus.load_target(path).visible == (7 if name in ("bqm", "uai") else 4)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "uai"])
def test_the_object_comes_back_without_a_file(model, name):
    result = hardplus.export(model, name)
    assert distance(values_of(hardplus.load(result.value)), values_of(model), 4, result.dropped_offset) < 1e-14


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "rbms"])
@pytest.mark.parametrize("shape", [(3, 3), (1, 1), (3, 0), (0, 0)])
def test_square_and_empty_models(tmp_path, name, shape):
    model = random_model(np.random.default_rng(1), *shape)
    if name == "netket" and 0 in shape:
        with pytest.raises(InputError, match="at least one"):
            hardplus.save(model, tmp_path / "m", format=name)
        return
    shift = hardplus.save(model, tmp_path / "m", format=name).dropped_offset
    assert distance(values_of(hardplus.load(tmp_path / "m")), values_of(model), shape[0], shift) < 1e-14


@quick_formats
@pytest.mark.parametrize("factor", [1, 0])
def test_units_without_weights_stay_in_their_layers(tmp_path, model, name, factor):
    model = replace(model, weights=factor * sparse.csc_array([[0, 0, 0], [0, 2, 0], [0, 0, 0], [0, 0, -1.5]]))
    shift = hardplus.save(model, tmp_path / "m", format=name).dropped_offset
    assert distance(values_of(hardplus.load(tmp_path / "m")), values_of(model), 4, shift) < 1e-14


@every_format
@pytest.mark.parametrize("activation", ACTIVATIONS[1:])
def test_another_activation_is_kept_or_refused(cli, tmp_path, name, activation):
    model = random_model(np.random.default_rng(0), 4, 3, activation=activation)
    hardplus.save(model, "source")
    run = cli("convert", "source", "-o", file_name(name))
    if activation in FORMATS[name].activations:
        assert distance(values_of(hardplus.load(file_name(name))), values_of(model), 4) < 1e-14
    else:
        assert (run.code, "--to" in run.err, (tmp_path / file_name(name)).exists()) == (2, True, False)


def diagonal_model(size):
    return RBM(sparse.eye_array(size + 1, size), np.zeros(size + 1), np.zeros(size))


@every_format
def test_a_sparse_model_is_kept_sparse_or_refused_before_it_is_filled(tmp_path, name):
    model = diagonal_model(12_000)
    if name in ("safetensors", "npz", "mat", "bqm", "ising", "uai", "onnx"):
        hardplus.save(model, tmp_path / "m", format=name)
        assert (tmp_path / "m").stat().st_size < 2e6
        assert (hardplus.load(tmp_path / "m").weights != model.weights).nnz == 0
    else:
        with pytest.raises(LimitError, match="too large"):
            hardplus.export(model, name)


@pytest.mark.parametrize(("name", "key"), [("npz", "weights"), ("mat", "vishid")])
def test_exported_arrays_hold_the_weights_in_full(name, key):
    with pytest.warns(UserWarning, match="about 18 MB"):
        weights = hardplus.export(diagonal_model(2100), name, dtype="float32").value[key]
    assert (type(weights), weights.dtype) == (np.ndarray, np.float32)
    assert np.array_equal(weights, np.eye(2101, 2100))


def test_the_size_of_a_sparse_model_in_full_is_said_first_and_once(cli, tmp_path):
    hardplus.save(diagonal_model(2100), "m")
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="about 35 MB"):
        hardplus.convert("m", output="m.h5")
    assert not (tmp_path / "m.h5").exists()
    assert cli("convert", "m", "-o", "m.h5").err.count("about 35 MB") == 1
    assert round((tmp_path / "m.h5").stat().st_size / 1e6) == 36


@every_format
def test_a_damaged_file_is_refused_or_loads_and_nothing_else_happens(cli, tmp_path, model, name):
    path, random = tmp_path / file_name(name), np.random.default_rng(0)
    hardplus.save(model, path)
    data, tries = path.read_bytes(), 2 if name in IN_A_CHILD else 150
    for position in random.integers(len(data), size=tries).tolist():
        changed = bytes([data[position] ^ int(random.integers(1, 256))])
        path.write_bytes(data[:position] + changed + data[position + 1 :])
        with suppress(InputError, LimitError):
            assert isinstance(hardplus.load(path), RBM)
    # A UAI file that is cut inside its last number is still a whole one.
    for length in random.integers(len(data) - 20, size=tries // 2).tolist():
        path.write_bytes(data[:length])
        with pytest.raises(InputError):
            hardplus.load(path)
    run = cli("logz", path, "--json")
    assert (run.code, run.json["file"]) == (2, str(path))


@pytest.mark.parametrize("dtype", [None, "float32"])
@pytest.mark.parametrize(("name", "choices"), [("ising", {}), ("bqm", {"vartype": "SPIN"})])
def test_bits_round_the_parameters_that_ising_hardware_stores(tmp_path, model, name, choices, dtype):
    result = hardplus.convert(model, bits=6, dtype=dtype, format=name, output=tmp_path / "m", **choices)
    if name == "ising":
        arrays = np.load(tmp_path / "m")
    else:
        biases, (_, _, weights), _ = dimod.BQM.from_file((tmp_path / "m").read_bytes()).to_numpy_vectors()
        arrays = {"biases": biases, "weights": weights}
    for key in ("biases", "weights"):
        multiples = arrays[key] / result.steps[key]
        assert np.all(multiples % 1 == 0)
        assert 16 <= np.abs(multiples).max() <= 31
    assert distance(MEANINGS[name](tmp_path / "m"), values_of(model), 4) <= result.error_bound < 0.3


def edges_in(path):
    """The pairs of variables that a file joins, even with a coupling of zero."""
    if path.suffix == ".bqm":
        bqm = dimod.BQM.from_file(path.read_bytes())
        return {tuple(sorted(map(bqm.variables.index, pair))) for pair in bqm.quadratic}
    if path.suffix == ".npz":
        return set(map(tuple, np.load(path)["edges"].tolist()))
    scopes = [line.split() for line in path.read_text().partition("\n\n")[0].splitlines()[4:]]
    return {(int(scope[1]), int(scope[2])) for scope in scopes if scope[0] == "2"}


@pytest.mark.parametrize("rounding", [{"bits": 4}, {"dtype": "float16"}])
@pytest.mark.parametrize(("name", "choices"), [("bqm", {}), ("bqm", {"vartype": "SPIN"}), ("ising", {}), ("uai", {})])
def test_rounding_invents_no_edges(tmp_path, name, choices, rounding):
    model = RBM([[0, 40, 0], [0, 40, 0], [1e-9, 0, 0], [0, 0, 1e-9]], np.ones(4), np.ones(3))
    path = tmp_path / file_name(name)
    hardplus.convert(model, output=path, **rounding, **choices)
    assert edges_in(path) == {(0, 5), (1, 5)}
    assert hardplus.load(path).weights.shape == (4, 3)


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("40*a*b + c*d + e*f", "erased the terms of c, d, e, f"),
        ("-64*a*b + 32*a + 32.02*b + 8*c", "erased the lead of the likeliest state"),
        ("-64*a*b + 32*a + 33*b + 30*(" + " + ".join(f"y{n}" for n in range(30)) + ")", "may have erased"),
    ],
    ids=["terms", "lead", "large"],
)
def test_a_rounding_that_erases_the_objective_draws_a_warning(cli, expression, fault):
    cli("compile", f"--expression={expression}", "--activation", "hardplus", "--method", "construct", "-o", "m")
    command = "convert", "m", "--vartype", "SPIN", "-o", "m.bqm"
    assert fault in cli(*command, "--bits", 4).err
    assert cli(*command, "--bits", 24, "--json").json["warnings"] == []


@every_format
def test_softplus_as_an_ising_form_is_said_to_be_unfit_for_optimising(cli, model, name):
    hardplus.save(model, "m")
    found = hardplus.export(model, name).warnings
    assert ["--ground-state" in each and "hardplus solve" in each for each in found] == [True] * (
        name in ("bqm", "ising", "uai")
    )
    assert hardplus.save(model, file_name(name)).warnings == found
    assert cli("convert", "m", "-o", file_name(name), "--json").json["warnings"] == list(found)
    assert cli("convert", "m", "-o", file_name(name)).err == "".join(f"warning: {each}\n" for each in found)


@pytest.mark.parametrize("name", ["sklearn", "bqm", "ising", "netket"])
def test_save_takes_whatever_load_does(tmp_path, model, name):
    result = hardplus.save(model, tmp_path / "source", format=name)
    for source in tmp_path / "source", result.value:
        saved = hardplus.save(source, tmp_path / "m")
        copy = values_of(hardplus.load(tmp_path / "m"))
        assert distance(copy, values_of(model), 4, result.dropped_offset) < 1e-14
        assert saved.error_bound == hardplus.convert(source).error_bound
    with pytest.raises(InputError, match="a model and then a path"):
        hardplus.save(tmp_path / "m", model)


def test_the_libraries_own_words_for_types_are_understood(tmp_path, model):
    for vartype in dimod.SPIN, "spin", {-1, 1}:
        assert hardplus.export(model, "dimod", vartype=vartype).value.vartype is dimod.SPIN
    assert set(hardplus.convert(model, bits=6, vartype=dimod.SPIN, output=tmp_path / "m.bqm").steps) == {
        "biases",
        "weights",
    }
    assert hardplus.export(model, "npz", dtype=np.float32).value["weights"].dtype == np.float32
    with pytest.raises(InputError, match="BINARY, SPIN"):
        hardplus.export(model, "dimod", vartype=dimod.INTEGER)


def test_the_help_and_the_manual_list_every_format(cli, request):
    page, text = (request.config.rootpath / "docs" / "libraries.md").read_text(), cli("convert", "--help").out
    for row in FORMATS.values():
        assert f"| `{row.name}` | `{row.endings[0]}`" in page
        assert f"{row.name} {row.endings[0]}" in " ".join(text.split())


def test_a_dropped_offset_is_a_warning_of_save_and_breaks_a_stated_claim(cli, tmp_path, model):
    with pytest.warns(ConventionWarning, match=repr(model.offset)):
        hardplus.save(model, "m.mat")
    with warnings.catch_warnings(action="error"):
        hardplus.save(replace(model, offset=0), "m.mat")
    hardplus.save(replace(model, offset=3), "source")
    for claim in ("--eps=2.9", "--margin=5.9"):
        run = cli("convert", "source", claim, "-o", "n.mat")
        assert (run.code, "no offset" in run.err, (tmp_path / "n.mat").exists()) == (3, True, False)
    assert cli("convert", "source", "--margin=7", "-o", "n.mat", "--json").json["margin"] == 4


def test_a_proof_allows_for_the_rounding_of_a_file_in_spins():
    # In bits the bias is 2 (2^-60 - 1), which float64 rounds to -2.
    spins = {"biases": [2.0**-60, 0], "edges": [[0, 1]], "weights": [1.0], "activation": "hardplus"}
    copy = hardplus.load(spins)
    assert hardplus.verify(copy, copy, eps=2.0**-70).verdict == "proved"
    assert hardplus.verify(spins, copy, eps=2.0**-70).verdict == "unknown"
    assert 2.0**-60 <= hardplus.verify(spins, copy, eps=1e-9).error_bound < 1e-12
    assert hardplus.verify(spins, replace(copy, offset=5), eps=1e-9).verdict == "refuted"
    assert 0.99 < hardplus.verify(spins, "symmetric:0,0", margin=0.5).margin < 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("m.npz --vartype spin -o n.h5", "only to writing bqm"),
        ("m.npz --hidden-prefix g -o n.ising.npz", "only to writing bqm"),
        ("m.npz --visible a -o n.bqm", "only to reading bqm"),
        ("m.npz --netket psi -o n.bqm", "only to reading netket or writing netket"),
        ("m.npz --netket square -o n.mpack", "psi, psi-squared"),
        ("m.npz -o n.pt", "pickles are not written"),
        ("m.npz -o n.uai.gz", "not compressed"),
        ("m.npz --from onnx -o n.mat", "damaged ONNX"),
        ("m.npz --from learnergy -o n.mat", "'W' is missing"),
    ],
)
def test_choices_that_do_not_fit_are_refused(cli, model, arguments, cause):
    hardplus.save(model, "m.npz")
    run = cli("convert", *arguments.split())
    assert (run.code, cause in run.err) == (2, True)


def test_a_pickle_is_named_and_never_opened(write):
    archive = io.BytesIO()
    np.savez(archive, **{"archive/data.pkl": 0})
    for path in write(b"\x80\x04\x95", "m"), write(b"x\x9c", "m.joblib"), write(archive.getvalue(), "m.pt"):
        with pytest.raises(InputError, match="this is a pickle"):
            hardplus.load(path)
