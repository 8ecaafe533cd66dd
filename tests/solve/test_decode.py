"""`decode`, and `score` of a SampleSet: reads in every form, judged against the problem as it was stated."""

import csv
import json
from pathlib import Path

import numpy as np
import oracle
import pytest
from problems import HOSTILE_NAMES, constructed, mixed_problem

import hardplus
from hardplus import Target
from hardplus._formats.sheets import sheet

dimod = pytest.importorskip("dimod")

ROWS = np.array([[0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0], [1, 0, 1]])
COUNTS = [1, 4, 2, 1, 3]


@pytest.fixture(scope="module")
def model():
    a, b, c = dimod.Binaries("abc")
    cqm = dimod.ConstrainedQuadraticModel()
    cqm.set_objective(2 * a + 3 * b - 0.5 * c)
    cqm.add_constraint(a + b <= 1, label="apart")
    cqm.add_constraint(a + b + c >= 1, label="some")
    return constructed(cqm)


def sample_set(model, vartype):
    """In another order, and with the hidden units."""
    labels = ["c", *(f"h{unit + 1}" for unit in range(model.hidden)), "b", "a"]
    rows = np.column_stack([ROWS[:, 2], np.ones((5, model.hidden), dtype=int), ROWS[:, 1], ROWS[:, 0]])
    samples = dimod.SampleSet.from_samples((rows, labels), "BINARY", 0, num_occurrences=COUNTS, sort_labels=False)
    return samples.change_vartype(vartype)


def test_each_row_has_the_objective_and_feasibility_of_the_oracle():
    for seed in range(40):
        problem, states = mixed_problem(4, seed), oracle.states(4)
        result, truth = hardplus.decode(problem.target, states), list(map(problem.function, states))
        allowed = [float(value) for value in truth if value is not None]
        assert [label is None for label in result.first_broken] == [value is not None for value in truth]
        assert [own for own, value in zip(result.objectives, truth, strict=True) if value is not None] == allowed
        assert (result.feasible, result.best and result.best.objective) == (len(allowed), max(allowed, default=None))


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
@pytest.mark.parametrize("form", ["object", "json", "frame", "csv"])
def test_a_sample_set_is_matched_by_name_and_counted(model, vartype, form, write):
    samples = sample_set(model, vartype)
    if form == "json":
        samples = write(json.dumps(samples.to_serializable()), "reads.json")
    elif form != "object":
        pytest.importorskip("pandas")
        frame = samples.to_pandas_dataframe()
        samples = frame if form == "frame" else write(frame.to_csv(), "reads.csv")
    result = hardplus.decode(model, samples)
    assert (result.rows, result.feasible, result.broken, result.warnings) == (11, 6, {"apart": 4, "some": 1}, ())
    assert (result.best.values, result.best["objective"], result.best.row) == ({"a": 1, "b": 0, "c": 1}, 1.5, 4)
    assert result.values["b"].tolist() == ROWS[:, 1].tolist()
    if form in ("object", "json"):
        wanted = hardplus.score(model, np.repeat(ROWS, COUNTS, axis=0)).mean_log_likelihood
        assert hardplus.score(model, samples).mean_log_likelihood == wanted


def test_the_command_writes_a_row_for_each(model, cli):
    hardplus.save(model, "m")
    np.save("reads.npy", np.hstack([ROWS, np.zeros((5, model.hidden), dtype=int)]))
    found = cli("decode", "m", "reads.npy", "-o", "out.csv", "--json").json
    assert (found["rows"], found["feasible"], found["best"]["values"]) == (5, 3, {"a": 1, "b": 0, "c": 1})
    assert Path("out.csv").read_text().splitlines() == [
        "a,b,c,objective,feasible,broken",
        *("0,1,0,3,1,", "1,1,0,5,0,apart", "1,0,0,2,1,", "0,0,0,0,0,some", "1,0,1,1.5,1,"),
    ]
    assert "5, of which 3 feasible" in cli("decode", "m", "reads.npy").out
    Path("none.txt").write_text("110\n")
    assert cli("decode", "m", "none.txt", "--json").json["best"] is None
    assert "overwrite their own samples" in cli("decode", "m", "none.txt", "-o", "none.txt").err


@pytest.mark.parametrize("encoding", ["binary", "one-hot", "domain-wall"])
def test_an_invalid_code_is_the_first_thing_broken_and_values_read_back(encoding, tmp_path):
    text = "c in ('red', '=green', 'blue'); x in range(1, 4); c != 'red'; x"
    target, output = hardplus.load_target(Target.from_expression(text), encoding=encoding), tmp_path / "rows.csv"
    result = hardplus.decode(target, oracle.states(target.visible), output=output)
    assert (result.feasible, result.best.objective) == (6, 3)
    assert sum(count for label, count in result.broken.items() if label.startswith("the code of")) == result.rows - 9
    assert {row["c"] for row in csv.DictReader(output.read_text().splitlines())} == {"", "red", "'=green", "blue"}

    output.write_text(output.read_text().replace("'=green", "blue"))
    again = hardplus.decode(target, output)
    assert (again.first_broken, again.objectives.tolist()) == (result.first_broken, result.objectives.tolist())


def test_samples_in_the_sources_variables_are_decoded_and_scored(tmp_path):
    model = constructed(Target.from_expression("c in ('red', 'blue', 'green'); x in range(5); c == 'red' or x > 2; x"))
    drawn = hardplus.sample(model, 20, output=tmp_path / "rows.csv", seed=0).states
    assert np.array_equal(hardplus.decode(model, tmp_path / "rows.csv").states, drawn)
    assert hardplus.score(model, tmp_path / "rows.csv") == hardplus.score(model, drawn)


def test_names_stay_text(tmp_path):
    target = Target.from_polynomial({1: 1.0}, names=[*HOSTILE_NAMES, "objective"])
    hardplus.decode(target, np.ones(target.visible), output=tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8") as file:
        header, _ = csv.reader(file)
    assert "'=1+1" in header
    assert len(set(header)) == target.visible + 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,h1\n0,1,1\n", "no single one for c"),
        ("0,1\n", "have 2 columns"),
        ("a,b,c,count\n0,1,1,-2\n", "expected a count"),
        ("a,b,c,probability\n0,1,1,0.5\n", "weighs the rows"),
        ('{"type": "BQM"}', "to_serializable"),
    ],
)
def test_bad_reads_are_refused_by_their_cause(model, write, text, cause):
    with pytest.raises(hardplus.InputError, match=cause):
        hardplus.decode(model, write(text))


@pytest.mark.parametrize(
    "text",
    [
        "title\n\n,a,c,b,count\n0,1,-1,1,2\n1,-1,-1,1,3\n2,1,1,-1,1\n3,1,1,1,4\n",
        "1 0 1\n0 0 1\n1 1 1\n0 1 0\n",
        "a;b;c\n1;0;1\n0;0;1\n1;1;1\n# 0;0;0\n\n0;1;0\n",
        "a,b,c\n1,0,1\n0,0,1\n1,1,1\n0,-1,0\n",
        "a,b,c\n1,0,1\n0,0,1\n1,1,1\n0,1,0,1\n",
    ],
)
def test_a_long_table_is_read_as_a_short_one(model, write, monkeypatch, text):
    def outcome():
        try:
            result = hardplus.decode(model, write(text))
        except hardplus.InputError as error:
            return str(error)
        return result.states.tolist(), result.counts.tolist()

    short = outcome()
    monkeypatch.setattr(sheet, "_LONG_TEXT", 0)
    assert outcome() == short
