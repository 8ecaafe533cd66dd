"""A command's JSON and the Python result say the same, warnings included."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
from structures import dense

import hardplus

AIS = {"method": "ais", "time_limit": 0.05, "seed": 1}
GIBBS = {"method": "gibbs", "time_limit": 0.05, "seed": 1}
CALLS = {
    "logz m": hardplus.log_z,
    "marginals m": hardplus.marginals,
    "mode m": hardplus.mode,
    "score m rows.npy": partial(hardplus.score, data="rows.npy"),
    "sample m -n 5 -o out.csv": partial(hardplus.sample, count=5, output="out.csv"),
}
CASES = [
    *((command, {"seed": 1} if "sample" in command else {}) for command in CALLS),
    ("logz m", AIS),
    ("score m rows.npy", AIS),
    ("sample m -n 5 -o out.csv", GIBBS),
]


def run_both(cli, command, options):
    np.save("rows.npy", np.eye(4))
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    return cli(*command.split(), *flags, "--json").json, CALLS[command]("m", **options)


def as_json(value):
    return json.loads(json.dumps(value, default=lambda each: each.tolist() if np.ndim(each) else float(each)))


@pytest.mark.parametrize(("command", "options"), CASES, ids=str)
def test_each_json_key_is_an_attribute(cli, command, options):
    hardplus.save(dense(4, 3, 1), "m")
    printed, result = run_both(cli, command, options)
    assert isinstance(result.warnings, tuple)
    assert "warnings" in printed
    for copy in (result, pickle.loads(pickle.dumps(result))):
        assert {key: as_json(getattr(copy, key)) for key in printed} == printed


@pytest.mark.filterwarnings("ignore:the format netket has no offset")
@pytest.mark.parametrize(("command", "options"), CASES, ids=str)
def test_results_repeat_what_reading_the_model_assumed(cli, command, options):
    pytest.importorskip("msgpack")
    hardplus.save(dense(4, 3, 1), "m", format="netket", netket="psi", hilbert="spin")
    with pytest.warns(hardplus.ConventionWarning) as caught:
        printed, result = run_both(cli, command, options)
    assert {str(warning.message) for warning in caught} <= set(result.warnings)
    assert printed["warnings"] == list(result.warnings)
