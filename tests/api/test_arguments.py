"""What every function makes of a seed, a masked array and a label."""

from dataclasses import replace

import dimod
import numpy as np
import pytest
from chains import chi_square, probabilities, random_model

import hardplus
from hardplus import RBM, InputError, Target

COINS = RBM(np.zeros((64, 1)), np.zeros(64), [0])
RANDOM = {
    "exact": lambda **seed: hardplus.sample(COINS, 2, **seed).states.tobytes(),
    "chains": lambda **seed: hardplus.sample(COINS, 2, method="gibbs", burn_in=1, thin=1, **seed).states.tobytes(),
    "gibbs": lambda **seed: hardplus.gibbs(COINS, np.zeros(64), **seed).tobytes(),
    "log_z": lambda **seed: hardplus.log_z(random_model(9, 9), method="ais", time_limit=0.02, **seed).value,
    "score": lambda **seed: hardplus.score(random_model(9, 9), [0] * 9, method="ais", time_limit=0.02, **seed),
}


@pytest.mark.parametrize("run", RANDOM.values(), ids=RANDOM)
def test_no_seed_is_fresh_and_a_number_or_a_generator_repeats(run):
    assert run() != run() != run(seed=None)
    assert run(seed=3) == run(seed=np.int64(3))
    rng = np.random.default_rng(1)
    assert run(seed=np.random.default_rng(1)) == run(seed=rng) != run(seed=rng)


def test_an_unseeded_loop_of_sweeps_follows_the_model():
    model, states = random_model(3, 2, 0.3), [np.zeros(3)]
    for _ in range(1000):
        states.append(hardplus.gibbs(model, states[-1], 5, threads=1))
    assert chi_square(np.array(states[1:]), probabilities(model)) > 1e-9


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)], ids=["none", "generator"])
def test_the_other_functions_take_such_seeds_too(seed, tmp_path):
    result = hardplus.compile("parity:3", seed=seed)
    assert result.verdict == "proved"
    assert hardplus.plot_mixing(random_model(3, 2), seed=seed).lines
    hardplus.report(random_model(3, 2), output=tmp_path / "page.html", seed=seed)
    assert "Gibbs" in (tmp_path / "page.html").read_text()


def test_a_command_names_the_fresh_seed_that_repeats_it(cli, tmp_path):
    hardplus.save(random_model(64, 3), "m")
    first, second = (cli("sample", "m", "-n", 2, "-o", name, "--json").json["seed"] for name in ("a.csv", "b.csv"))
    cli("sample", "m", "-n", 2, "-o", "c.csv", "--seed", first)
    assert first != second
    assert (tmp_path / "c.csv").read_text() == (tmp_path / "a.csv").read_text() != (tmp_path / "b.csv").read_text()

    estimate = "logz", "m", "--method", "ais", "--time-limit", 0.02, "--json"
    first = cli(*estimate).json
    assert cli(*estimate, "--seed", first["seed"]).json == first != cli(*estimate).json


MODEL = random_model(2, 2)
# Each takes an array of shape (2, 2) that holds bits.
TAKERS = {
    "gibbs": lambda array: hardplus.gibbs(MODEL, array, seed=0).tolist(),
    "log_weight": lambda array: MODEL.log_weight(array).tolist(),
    "weights": lambda array: hardplus.log_z(RBM(array, [0, 0], [0, 0])),
    "bias": lambda array: hardplus.log_z(replace(MODEL, hidden_bias=array[0])),
    "table": lambda array: Target.from_table(array).description,
    "truth table": lambda array: Target.from_table(array.astype(bool)).description,
    "rows": lambda array: Target.from_rows(array).description,
    "log-weights of rows": lambda array: Target.from_rows([[0], [1]], array[0]).description,
    "weights of clauses": lambda array: Target.from_clauses([[1], [2]], weights=array[0]).description,
    "state dict": lambda array: hardplus.log_z(
        hardplus.load({"components_": array, "intercept_visible_": [0, 0], "intercept_hidden_": [0, 0]})
    ),
}


@pytest.mark.parametrize("take", TAKERS.values(), ids=TAKERS)
def test_a_masked_array_is_refused_unless_nothing_is_masked(take):
    bits = np.array([[0, 1], [1, 1]])
    assert take(np.ma.array(bits, mask=np.zeros((2, 2)))) == take(bits)
    with pytest.raises(InputError, match=r"masked entries|column 2 is missing"):
        take(np.ma.array(bits, mask=[[0, 1], [0, 0]]))


@pytest.mark.parametrize(
    ("label", "key"), [(0, 0), (7, np.int64(7)), ((0, 1), (0, 1)), ((0, 1), (np.int64(0), 1)), (("a", 2), ("a", 2))]
)
def test_given_takes_the_labels_of_a_model_from_dimod(label, key):
    model = hardplus.load(dimod.BQM({label: 0.5, 5: 0.0, 6: 0.0}, {(label, 6): -2.0, (5, 6): 1.0}, 0.0, "BINARY"))
    wanted = np.log(np.exp([-0.5, -0.5, 1.5, 0.5]).sum())
    assert hardplus.log_z(model, given={key: 1}).value == pytest.approx(wanted)
    assert hardplus.sample(model, 9, given={key: 1}).states[:, model.names.index(str(label))].all()
    with pytest.raises(InputError, match="both 0 and 1"):
        hardplus.log_z(model, given={key: 1, str(label): 0})
    with pytest.raises(InputError, match="1, which is no visible unit"):
        hardplus.log_z(model, given={1: 1})
