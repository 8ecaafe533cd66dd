"""NetKet, THRML and rbms themselves. They need JAX and torch, so only `./run peers` installs them."""

import importlib
import os

import numpy as np
import oracle
import pytest
from problems import random_model
from scipy import stats

import hardplus

STATES = np.array(oracle.states(5))


def peer(name):
    if "HARDPLUS_PEERS" in os.environ:
        return importlib.import_module(name)
    return pytest.importorskip(name, reason=f"{name} is not installed; ./run peers runs this test")


@pytest.fixture
def model():
    return random_model(np.random.default_rng(0), 5, 3)


def values(model, states=STATES):
    return np.array([float(oracle.log_weight(model, state)) for state in np.asarray(states).tolist()])


def assert_close(found, expected, tolerance=1e-13):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_drawn_from(model, rows):
    counts = np.bincount(np.asarray(rows, int) @ 2 ** np.arange(5)[::-1], minlength=32)
    expected = np.exp(values(model) - float(oracle.log_z(model))) * len(rows)
    assert stats.chisquare(counts, expected).pvalue > 1e-4


def netket_state(netket, visible, alpha, **options):
    sampler = netket.sampler.ExactSampler(netket.hilbert.Spin(0.5, visible))
    machine = netket.models.RBM(alpha=alpha, **options)
    return netket.vqs.MCState(sampler, machine, n_samples=20_000, seed=0, sampler_seed=0)


@pytest.mark.parametrize(("visible", "hidden"), [(5, 3), (11, 15)])
def test_netket_reads_our_file_as_psi(tmp_path, visible, hidden):
    netket, flax = peer("netket"), peer("flax")
    model = random_model(np.random.default_rng(0), visible, hidden)
    result = hardplus.convert(model, output=tmp_path / "m.mpack", netket="psi")
    state = netket_state(netket, visible, float(result.notes[-1].partition("alpha=")[2].partition(")")[0]))
    assert state.parameters["Dense"]["kernel"].shape == (visible, hidden)
    state.variables = flax.serialization.from_bytes(state.variables, (tmp_path / "m.mpack").read_bytes())
    spins = np.asarray(state.hilbert.all_states())[:32]
    assert_close(state.log_value(spins) + result.dropped_offset, values(model, (spins + 1) // 2))


@pytest.mark.parametrize("options", [{}, {"use_hidden_bias": False, "use_visible_bias": False}])
def test_we_read_what_netket_holds_and_samples(write, options):
    netket, flax, jax = peer("netket"), peer("flax"), peer("jax")
    state = netket_state(netket, 5, 0.6, **options)
    state.init_parameters(jax.nn.initializers.normal(0.2), seed=1)
    files = [write(flax.serialization.to_bytes(each), f"{n}.mpack") for n, each in enumerate([state, state.variables])]
    for source in (state.variables, state.parameters, *files):
        assert_close(values(hardplus.load(source, netket="psi", hilbert="spin")), state.log_value(2 * STATES - 1))
    squared = hardplus.load(state.variables, netket="psi-squared", hilbert="spin")
    assert_drawn_from(squared, np.asarray(state.samples).reshape(-1, 5) > 0)

    state = netket_state(netket, 5, 0.6)
    state.variables = hardplus.export(squared, "netket", netket="psi-squared").value
    assert_close(2 * state.log_value(2 * STATES - 1), values(squared))


@pytest.mark.parametrize("space", ["qubits", "spins", "total_sz"])
def test_the_norm_of_a_saved_state_is_that_over_its_hilbert_space(write, space):
    netket, flax, jax = peer("netket"), peer("flax"), peer("jax")
    if space == "total_sz":
        sampler = netket.sampler.MetropolisExchange(
            netket.hilbert.Spin(0.5, 6, total_sz=0), graph=netket.graph.Chain(6)
        )
    else:
        sampler = netket.sampler.MetropolisLocal(
            netket.hilbert.Qubit(6) if space == "qubits" else netket.hilbert.Spin(0.5, 6)
        )
    state = netket.vqs.MCState(sampler, netket.models.RBM(alpha=1), n_samples=64, seed=0, sampler_seed=0)
    state.init_parameters(jax.nn.initializers.normal(0.3), seed=1)
    state.sample()
    squared = hardplus.convert(write(flax.serialization.to_bytes(state)), netket="psi-squared").model
    norm = np.sum(np.asarray(state.to_array(normalize=False)) ** 2)
    assert_close(float(oracle.log_z(squared)), np.log(norm), 1e-11)


def test_thrml_has_our_energies_and_samples_our_distribution():
    thrml, models, jax = peer("thrml"), peer("thrml.models"), peer("jax")
    model = random_model(np.random.default_rng(0), 5, 3, scale=0.5)
    result = hardplus.export(model, "ising", dtype="float32")
    arrays = result.value
    nodes = [thrml.SpinNode() for _ in arrays["biases"]]
    edges = [(nodes[i], nodes[j]) for i, j in arrays["edges"]]
    biases, weights, beta = (jax.numpy.asarray(each, "float32") for each in (arrays["biases"], arrays["weights"], 1))
    machine = models.IsingEBM(nodes, edges, biases, weights, beta)

    everything = jax.numpy.array(oracle.states(8), bool)
    energies = jax.vmap(lambda state: machine.energy([state], [thrml.Block(nodes)]))(everything)
    found = np.log(np.exp(-np.asarray(energies, float)).reshape(32, 8).sum(axis=1)) + arrays["offset"]
    # Its own float32 sums come on top of the bound.
    assert_close(found, values(model), result.error_bound + 2e-6)

    layers = [thrml.Block(nodes[:5]), thrml.Block(nodes[5:])]
    program = models.IsingSamplingProgram(machine, layers, clamped_blocks=[])
    start = models.hinton_init(jax.random.key(0), machine, layers, ())
    schedule = thrml.SamplingSchedule(n_warmup=100, n_samples=20_000, steps_per_sample=5)
    assert_drawn_from(model, thrml.sample_states(jax.random.key(1), program, schedule, start, [], layers[:1])[0])


def test_rbms_reads_our_archive_and_we_read_what_it_adds(tmp_path, model):
    archives, utilities, torch = peer("rbms.io"), peer("rbms.utils"), peer("torch")
    path = str(tmp_path / "m.h5")
    shift = hardplus.convert(model, output=path).dropped_offset
    (update,) = utilities.get_saved_updates(path)
    assert utilities.get_flagged_updates(path, "checkpoint").tolist() == [update]
    machine, chains, _ = archives.load_model(path, update, "cpu", torch.float64)
    states = torch.tensor(STATES, dtype=torch.float64)
    assert_close(shift - machine.compute_energy_visibles(states).numpy(), values(model))

    machine.weight_matrix *= 0.5
    archives.save_model(path, machine, chains, 12, 1.0, torch.ones(1), np.ones(1))
    for source in path, machine, machine.named_parameters():
        assert_close(values(hardplus.load(source)), -machine.compute_energy_visibles(states).numpy())
    assert_close(values(hardplus.load(path, update=1)) + shift, values(model))


def test_an_ising_model_of_rbms_has_its_energies(model):
    classes, torch = peer("rbms.map_model").map_model, peer("torch")
    tensors = [torch.tensor(each) for each in (model.weights, model.visible_bias, model.hidden_bias)]
    machine = classes["IIRBM"](*tensors)
    energies = machine.compute_energy_visibles(torch.tensor(2.0 * STATES - 1))
    assert_close(values(hardplus.load(machine)), -energies.numpy())
    with pytest.raises(hardplus.InputError, match="BGRBM"):
        hardplus.load(classes["BGRBM"](*tensors))


def test_a_state_dict_may_hold_torch_parameters(model):
    torch = peer("torch")
    result = hardplus.export(model, "learnergy", dtype="float32")
    module = torch.nn.Module()
    for name, array in result.value.items():
        module.register_parameter(name, torch.nn.Parameter(torch.from_numpy(array)))
    for state in module.state_dict(), dict(module.named_parameters()):
        found = values(hardplus.load(state)) + result.dropped_offset
        assert_close(found, values(model), result.error_bound_without_offset)
