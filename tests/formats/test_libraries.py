"""Each library's own conventions, against that library or the files that it wrote."""

import io
import math
import warnings
from dataclasses import replace

import dimod
import h5py
import msgpack
import numpy as np
import onnx
import onnxruntime
import oracle
import pytest
from dwave.samplers import TreeDecompositionSampler
from oracle import log_weights
from problems import ACTIVATIONS, random_model
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn.neural_network import BernoulliRBM

import hardplus
from hardplus import RBM, ConventionWarning, InputError

STATES = np.array(oracle.states(5))
pytestmark = pytest.mark.filterwarnings("ignore::hardplus.ConventionWarning")


@pytest.fixture
def model():
    return random_model(np.random.default_rng(0), 5, 3)


def assert_close(found, expected, tolerance=1e-13):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_from_scikit_learn():
    estimator = BernoulliRBM(3, random_state=0).fit(STATES[::3])
    estimator.feature_names_in_ = np.array(list("abcde"), dtype=object)
    loaded = hardplus.load(estimator)
    assert_close(log_weights(loaded), -estimator._free_energy(STATES))
    assert loaded.names == tuple("abcde")
    with pytest.raises(InputError, match="not been fitted"):
        hardplus.load(BernoulliRBM())


def test_to_scikit_learn_which_can_train_on(model):
    result = hardplus.export(model, "sklearn")
    assert_close(result.dropped_offset - result.value._free_energy(STATES), log_weights(model))
    assert_close(result.value.transform(STATES), expit(STATES @ model.weights + model.hidden_bias))
    assert len(result.value.get_feature_names_out()) == 3
    result.value.partial_fit(STATES)
    assert np.any(result.value.components_ != model.weights.T)


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
def test_dwave_samplers_find_the_same_log_z_and_marginals(model, vartype):
    bqm = hardplus.export(replace(model, names=list("abcde")), "dimod", vartype=vartype).value
    assert (list(bqm.variables), bqm.vartype.name) == ([*"abcde", "h1", "h2", "h3"], vartype)
    info = TreeDecompositionSampler().sample(bqm, beta=1.0, marginals=True).info
    ones = np.exp(log_weights(model) - float(oracle.log_z(model))) @ STATES
    assert_close([info["variable_marginals"][name] for name in "abcde"], ones, 1e-9)
    energies = dimod.ExactSolver().sample(bqm).record.energy
    assert math.log(np.exp(-energies).sum()) == pytest.approx(float(oracle.log_z(model)), abs=1e-13)


def test_a_hardplus_network_is_the_least_energy_of_its_bqm():
    model = random_model(np.random.default_rng(0), 5, 3, activation="hardplus")
    bqm = hardplus.export(model, "dimod").value
    energies = bqm.energies((oracle.states(8), bqm.variables)).reshape(32, 8)
    assert_close(-energies.min(axis=1), log_weights(model))


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
def test_gates_with_prefixed_hidden_labels_add_up_to_their_circuit(cli, tmp_path, activation):
    gates = [
        replace(random_model(np.random.default_rng(n), 3, 2, activation=activation), names=list(names))
        for n, names in enumerate(["abc", "cde"])
    ]
    first = hardplus.export(gates[0], "dimod", hidden_prefix="first.").value
    hardplus.save(gates[1], "m")
    cli("convert", "m", "--hidden-prefix", "second", "-o", "m.bqm")
    circuit = first + dimod.BQM.from_file((tmp_path / "m.bqm").read_bytes())
    expected = gates[0].log_weight(STATES[:, :3]) + gates[1].log_weight(STATES[:, 2:])
    hidden = [label for label in circuit.variables if label not in set("abcde")]
    energies = circuit.energies((oracle.states(9), [*"abcde", *hidden])).reshape(32, 16)
    assert_close((logsumexp if activation == "softplus" else np.max)(-energies, axis=1), expected)
    assert_close(log_weights(hardplus.load(circuit)), expected)


@pytest.mark.parametrize("names", [["h1", "h2"], ["a", "switch1"], ["a", "h2"]])
def test_names_that_only_look_like_hidden_labels_stay_visible(names):
    model = RBM(np.zeros((2, 0)), [1, 2], [], names=names)
    assert hardplus.load(hardplus.export(model, "dimod").value).names == model.names


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, ["a", "b", "alone", "p"]),
        ([7], [7, ("c", 1), "d", "alone", "p"]),
        (["7", "q"], [7, ("c", 1), "d", "alone", "q"]),
        (["q", "b", "a"], ["q", "b", "a"]),
    ],
)
def test_either_side_of_a_bqm_can_be_visible(write, vartype, visible, expected):
    labels = ["a", 7, "b", ("c", 1), "d", "alone", "p", "q"]
    bqm = dimod.BQM(vartype)
    bqm.add_linear_from((label, 0.3 * number - 1) for number, label in enumerate(labels))
    bqm.add_quadratic_from({("a", 7): 1.5, (7, "b"): -2, ("b", ("c", 1)): 0.7, ("d", "a"): 0.1, ("q", "p"): 3})
    bqm.offset = 2.5
    order = expected + [label for label in labels if label not in expected]
    states = np.where(oracle.states(8), 1, min(bqm.vartype.value))
    weights = np.exp(-bqm.energies((states, order))).reshape(2 ** len(expected), -1).sum(axis=1)
    for source in bqm, write(bqm.to_file().read()):
        loaded = hardplus.load(source, visible=visible)
        assert loaded.names == tuple(map(str, expected))
        assert_close(log_weights(loaded), np.log(weights))


@pytest.mark.parametrize(
    ("source", "visible", "cause"),
    [
        (dimod.BQM.from_qubo({"ab": 1, "bc": 1, "ca": 1}), None, "not bipartite"),
        (dimod.BQM.from_qubo({"ab": 1, "bc": 1}), ["a", "b"], "both sides"),
        (dimod.BQM.from_qubo({"ab": 1}), ["z"], "no variable 'z'"),
        (dimod.BQM.from_qubo({"ab": 1}), "ab", "must be a list"),
        (dimod.BQM.from_qubo({"ab": math.inf}), None, "holds inf"),
        ({"W": [[1]], "a": [0], "b": [0], "sigma": [1]}, None, "no Bernoulli RBM"),
        (dimod.ConstrainedQuadraticModel(), None, "takes it as a target"),
        ({"biases": [0, 0], "edges": [[0, 2]], "weights": [1]}, None, "from 0 to 1"),
        ({"biases": [0, 0], "edges": [[1, 1]], "weights": [1]}, None, "not bipartite"),
        ({"biases": [0, 0], "edges": [[0, 1]], "weights": [1], "beta": 2}, None, "beta must be 1"),
    ],
)
def test_what_is_no_rbm_is_refused(source, visible, cause):
    with pytest.raises(InputError, match=cause):
        hardplus.load(source, visible=visible)


def test_the_other_side_of_ising_arrays_is_that_of_the_bqm(model):
    arrays, bqm = (hardplus.export(model, format).value for format in ("ising", "dimod"))
    assert_close(log_weights(hardplus.load(arrays, visible=[6])), log_weights(hardplus.load(bqm, visible=["h2"])))


def test_an_interaction_of_zero_does_not_close_a_cycle():
    assert hardplus.load(dimod.BQM.from_qubo({"ab": 1, "bc": 1, "ca": 0})).names == ("a", "c")


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("dtype", "scale"), [("float64", 1), ("float64", 1000), ("float32", 100), ("float16", 1)])
@pytest.mark.parametrize("hidden", [3, 0])
def test_onnxruntime_computes_g(tmp_path, activation, dtype, scale, hidden):
    source = random_model(np.random.default_rng(0), 5, hidden, scale, activation)
    model = hardplus.convert(source, dtype=dtype, output=tmp_path / "m.onnx").model
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": STATES.astype(dtype)})
    assert_close(found, log_weights(model), 30 * scale * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_onnxruntime_computes_a_sparse_g(tmp_path, capfd, dtype):
    random = np.random.default_rng(0)
    places = random.integers(2100, size=(2, 3000))
    weights = sparse.coo_array((random.integers(-2, 3, size=3000), places), shape=(2100, 2100))
    model = RBM(weights, np.zeros(2100), random.integers(-2, 1, size=2100), activation="hardplus")
    hardplus.convert(model, dtype=dtype, output=tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    rows = random.integers(2, size=(7, 2100))
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": rows.astype(dtype)})
    assert found.tolist() == np.maximum(0, rows @ weights + model.hidden_bias).sum(axis=1).tolist()
    assert ((tmp_path / "m.onnx").stat().st_size < 2e5, capfd.readouterr().err) == (True, "")


def test_a_threshold_in_onnx_is_off_at_zero():
    model = RBM([[1], [1]], [0, 0], [-1], activation="threshold", output_weights=[5])
    session = onnxruntime.InferenceSession(hardplus.export(model, "onnx").value.SerializeToString())
    assert session.run(None, {"x": np.array(oracle.states(2), float)})[0].tolist() == [0, 0, 0, 5]


def test_an_onnx_graph_that_was_changed_is_not_read_as_the_old_one(model):
    proto = hardplus.export(model, "onnx").value
    proto.graph.node[-1].op_type = "Sub"
    with pytest.raises(InputError, match="graph has been changed"):
        hardplus.load(proto)


def test_a_uai_file_holds_large_weights_or_is_refused(cli, tmp_path):
    hardplus.save(RBM([[1000], [0]], [0, 0], [0]), "huge")
    run = cli("convert", "huge", "-o", "m.uai")
    assert (run.code, "1000" in run.err, (tmp_path / "m.uai").exists()) == (3, True, False)

    model = RBM([[700], [-700]], [0, 1], [-700], offset=-5000.25)
    hardplus.save(model, "m.uai")
    potentials = (tmp_path / "m.uai").read_text().partition("\n\n")[2]
    assert "e" not in potentials
    assert all(0 < float(word) < math.inf for word in potentials.split())
    assert_close(log_weights(hardplus.load("m.uai")), log_weights(model), 1e-12)


def test_any_pairwise_bipartite_uai_file_is_a_model(write):
    text = "MARKOV 3 2 2 2 4 2 1 0 2 0 1 2 1 2 1 2 4 1 2 3 4 4 5 1 2 7 4 2 3 5 9 2 0.5 6"
    first, second, third = [[1, 2], [3, 4]], [[5, 1], [2, 7]], [[2, 3], [5, 9]]
    joint = np.einsum("ba,ab,bc,c->abc", first, second, third, [0.5, 6])
    assert_close(log_weights(hardplus.load(write(text))), np.log(joint.sum(axis=1)).ravel())
    assert_close(log_weights(hardplus.load(write(text), visible=[1])), np.log(joint.sum(axis=(0, 2))))
    with pytest.raises(InputError, match="factor 3 holds a zero"):
        hardplus.load(write(text.replace("0.5", "0")))


def test_netket_is_compared_by_state_and_not_by_index():
    parameters = {"Dense": {"kernel": np.zeros((2, 1))}, "visible_bias": np.array([1.0, -0.25])}
    loaded = hardplus.load({"params": parameters}, netket="psi")
    assert_close(loaded.log_weight([[1, 0], [0, 1], [1, 1]]), [1.25, -1.25, 0.75])


def test_psi_and_its_square(cli, model):
    shift = hardplus.convert(model, output="psi.mpack").dropped_offset
    squared = hardplus.load("psi.mpack", netket="psi-squared")
    assert squared.hidden == 6
    assert_close(log_weights(squared), 2 * (log_weights(model) - shift))

    result = hardplus.export(replace(squared, offset=3), "netket", netket="psi-squared")
    root = hardplus.load(result.value, netket="psi")
    assert root.hidden == 3
    assert_close(2 * log_weights(root) + result.dropped_offset, log_weights(squared) - squared.offset + 3)
    assert "offset" not in hardplus.export(root, "netket").lost
    with pytest.raises(InputError, match="each hidden unit twice"):
        hardplus.export(model, "netket", netket="psi-squared")


def test_an_unstated_choice_of_psi_is_said_everywhere(cli, model):
    hardplus.save(model, "m")
    assert "NetKet samples psi squared" in cli("convert", "m", "-o", "psi.mpack").out
    assert "--netket psi-squared" in cli("logz", "psi.mpack", "--json").err
    assert "--netket psi-squared" in cli("convert", "psi.mpack", "-o", "n", "--json").json["notes"][0]
    with pytest.warns(ConventionWarning, match="psi squared"):
        hardplus.load("psi.mpack")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"Dense": {"kernel": np.full((2, 1), 1j)}}, "complex"),
        ({"Dense": {"kernel": np.ones((2, 1, 3))}}, "must be a matrix"),
        ({"Dense": {"kernel": np.ones((2, 1)), "bias": np.ones(2)}}, "bias has shape"),
        ({"Dense": {"kernel": np.ones((2, 1))}, "jastrow": np.ones(2)}, "no parameter 'jastrow'"),
    ],
)
def test_other_models_of_netket_are_refused(parameters, cause):
    with pytest.raises(InputError, match=cause):
        hardplus.load(parameters)


def netket_state(model, chains):
    """A saved MCState as Flax packs it, with the model's arrays as NetKet's parameters."""
    parameters = {"Dense": {"kernel": model.weights, "bias": model.hidden_bias}, "visible_bias": model.visible_bias}
    sampler = {"rng": np.zeros(2, np.uint32), "rule_state": None}
    sampler |= {} if chains is None else {"\N{GREEK SMALL LETTER SIGMA}": np.asarray(chains, np.int8)}
    return msgpack.packb(
        {"variables": {"params": parameters}, "sampler_state": sampler, "n_samples": 1008},
        default=lambda array: msgpack.ExtType(1, msgpack.packb((array.shape, array.dtype.name, array.tobytes()))),
    )


def log_psi(model, sites):
    return sites @ model.visible_bias + np.log(np.cosh(sites @ model.weights + model.hidden_bias)).sum(axis=1)


SPINS, TWO_UP = 2 * STATES - 1, STATES.sum(axis=1) == 2


@pytest.mark.parametrize(
    ("chains", "choices", "sites", "is_fixed", "warning"),
    [
        (SPINS, {}, SPINS, False, None),
        (STATES, {}, STATES, False, None),
        (None, {}, SPINS, False, "taken to be free spins"),
        (np.ones((16, 5)), {}, SPINS, False, "taken to be free spins"),
        (None, {"hilbert": "spin"}, SPINS, False, None),
        (None, {"hilbert": "qubit"}, STATES, False, None),
        (None, {"total_sz": -0.5}, SPINS, True, None),
        (SPINS[TWO_UP], {}, SPINS, True, "always -0.5, so the model was kept"),
        (STATES[TWO_UP], {}, STATES, True, "always -0.5, so the model was kept"),
        (SPINS[TWO_UP][:3], {}, SPINS, False, "--total-sz -0.5"),
        (SPINS[TWO_UP][[0, 1] * 8], {}, SPINS, False, "--total-sz -0.5"),
        (SPINS[TWO_UP], {"hilbert": "spin"}, SPINS, False, "--total-sz -0.5"),
    ],
)
def test_netkets_hilbert_space_is_stated_seen_or_warned_of(write, chains, choices, sites, is_fixed, warning):
    parameters = random_model(np.random.default_rng(0), 5, 3, scale=5)
    result = hardplus.convert(write(netket_state(parameters, chains)), netket="psi-squared", **choices)
    expected, allowed = 2 * log_psi(parameters, sites), TWO_UP | (not is_fixed)
    assert_close(log_weights(result.model)[allowed], expected[allowed], result.error_bound + 1e-13)
    assert_close(float(oracle.log_z(result.model)), logsumexp(expected[allowed]), 1e-11)
    assert [warning in each for each in result.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("chains", "choices", "cause"),
    [
        (2 * STATES - 2 * STATES[::-1, ::-1], {}, "-2, 0, 2, but only Spin"),
        (SPINS, {"hilbert": "qubit"}, "no qubits"),
        (SPINS[:, :4], {}, "5 sites"),
        (None, {"total_sz": 0}, "never 0"),
        (None, {"total_sz": math.nan}, "never nan"),
    ],
)
def test_hilbert_spaces_that_do_not_fit_are_refused(write, model, chains, choices, cause):
    with pytest.raises(InputError, match=cause):
        hardplus.load(write(netket_state(model, chains)), **choices)


def test_a_model_is_written_for_netkets_qubits(model):
    result = hardplus.export(model, "netket", hilbert="qubit")
    tree = result.value["params"]
    parameters = RBM(tree["Dense"]["kernel"], tree["visible_bias"], tree["Dense"]["bias"])
    assert_close(log_psi(parameters, STATES) + result.dropped_offset, log_weights(model))


def test_a_netket_array_that_claims_to_be_huge_is_refused(write):
    kernel = msgpack.ExtType(1, msgpack.packb(([10**6, 10**6], "float64", b"")))
    with pytest.raises(InputError, match="damaged NetKet file"):
        hardplus.load(write(msgpack.packb({"params": {"Dense": {"kernel": kernel}}})))


def test_a_square_state_dict_must_say_which_way_round_it_lies(model):
    square = random_model(np.random.default_rng(0), 5, 5)
    for source in model, square:
        state = {"weights": source.weights.T, "visible_bias": source.visible_bias, "hidden_bias": source.hidden_bias}
        assert_close(log_weights(hardplus.load(state, format="qucumber")) + source.offset, log_weights(source))
        assert_close(log_weights(hardplus.load({"rbm_am": state})) + source.offset, log_weights(source))
    with pytest.raises(InputError, match="which way round"):
        hardplus.load(state)


def rbms_archive(model, change=lambda _: None):
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file["model_type"] = "BBRBM"
        for update in (2, 10):
            group = file.create_group(f"update_{update}/params")
            group.update(weight_matrix=model.weights * update, vbias=model.visible_bias, hbias=model.hidden_bias)
        change(file)
    return stream.getvalue()


def test_the_last_update_of_rbms_is_read_unless_another_is_named(write, model):
    path = write(rbms_archive(model))
    assert_close(hardplus.load(path).weights, 10 * model.weights)
    assert_close(hardplus.load(path, update=2).weights, 2 * model.weights)
    with pytest.raises(InputError, match="no update 3: it holds only 2, 10"):
        hardplus.load(path, update=3)


def rbms_sources(write, model, model_type):
    """The same parameters as an object, as a dict that names its type, and as a file."""

    def rename(file):
        file["model_type"][()] = model_type

    parameters = {"weight_matrix": 10 * model.weights, "vbias": model.visible_bias, "hbias": model.hidden_bias}
    machine = type(model_type, (), {"__module__": "rbms.classes", "name": model_type, **parameters})
    subclass = type("Mine", (machine,), {})
    return machine(), subclass(), parameters | {"model_type": model_type}, write(rbms_archive(model, rename))


def test_an_ising_model_of_rbms_is_over_spins_in_both_layers(write, model):
    expected = log_psi(replace(model, weights=10 * model.weights), SPINS) + 3 * math.log(2)
    for source in rbms_sources(write, model, "IIRBM"):
        with warnings.catch_warnings(action="error"):
            assert_close(log_weights(hardplus.load(source)), expected)


def test_a_gaussian_model_of_rbms_is_refused_by_name(write, model):
    for source in rbms_sources(write, model, "BGRBM"):
        with pytest.raises(InputError, match="not 'BGRBM'"):
            hardplus.load(source)


@pytest.mark.parametrize("name", ["rbms", "learnergy"])
def test_a_dict_that_does_not_name_its_kind_is_bernoulli_with_a_warning(model, name):
    with pytest.warns(ConventionWarning, match="Gaussian.* the same keys"):
        assert_close(hardplus.load(hardplus.export(model, name).value).weights, model.weights)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file["model_type"].write_direct(np.array(b"PBRBM", h5py.string_dtype())), "not 'PBRBM'"),
        (
            lambda file: file.create_dataset("update_11/params/weight_matrix", (10**6, 10**6), "f8", chunks=True),
            "limit",
        ),
        (lambda file: file.update(update_11=h5py.ExternalLink("other.h5", "/")), "links are not followed"),
    ],
)
def test_rbms_archives_that_are_refused(write, model, change, cause):
    with pytest.raises(InputError, match=cause):
        hardplus.load(write(rbms_archive(model, change)))


def test_an_archive_on_which_hdf5_never_returns_is_refused(write, model, monkeypatch):
    monkeypatch.setattr("hardplus._formats.libraries.isolated._SECONDS", 0.5)
    data = bytearray(rbms_archive(model))
    # The size of the first object in the heap of strings.
    data[data.index(b"GCOL") + 25] ^= 8
    with pytest.raises(InputError, match="damaged HDF5 file"):
        hardplus.load(write(bytes(data)))


@pytest.mark.parametrize("name", ["tiny.bqm", "tiny_rbms.h5", "tiny_netket.mpack"])
def test_the_files_that_the_libraries_wrote(corpus, name):
    expected, is_netket = log_weights(hardplus.load(corpus / "peers" / "tiny.npz")), name.endswith("mpack")
    found = log_weights(hardplus.load(corpus / "peers" / name, netket="psi" if is_netket else None))
    assert_close(found + is_netket * (expected[0] - found[0]), expected)
    assert math.log(np.exp(expected).sum()) == pytest.approx(3.397238954417, abs=1e-12)


def test_the_published_fidelity_of_qucumber(corpus):
    file = np.load(corpus / "rbm" / "qucumber_tfim10.npz")
    state = {"rbm_am": dict(file, weights=file["weights"].T)}
    truth = np.loadtxt(corpus / "samples" / "tfim1d_psi.txt")[:, 0]
    for model in hardplus.load(corpus / "rbm" / "qucumber_tfim10.npz"), hardplus.load(state):
        psi = np.exp((model.log_weight(oracle.states(10)) - hardplus.log_z(model).value) / 2)
        assert (psi @ truth) ** 2 == pytest.approx(0.988650, abs=5e-7)
