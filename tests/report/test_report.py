"""The report's page, the plots and the notebook displays."""

import base64
import io
import shlex
import sys
from dataclasses import is_dataclass, replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import oracle
import pytest
from matplotlib.figure import Figure
from problems import HOSTILE_NAMES, random_model
from scipy import sparse

import hardplus
from hardplus import RBM, Target

SECTIONS = ["verdict", "size", "hardware", "weights", "comparison", "mixing", "next"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)
        self.text = "\n".join(self.texts)
        self.sections = [attributes["id"] for name, attributes in self.tags if name == "section"]
        self.commands = [
            shlex.split(text)[1:] for text in self.texts if text.startswith("hardplus ") and "report" not in text
        ]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def figure(self, label):
        return self.texts[self.texts.index(label) + 1]

    @property
    def pictures(self):
        sources = [attributes["src"] for name, attributes in self.tags if name == "img"]
        return [ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in sources]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def points(ax):
    """The heights of all the dots, from left to right."""
    return np.concatenate([line.get_ydata() for line in ax.lines if line.get_marker() == "o"])


def test_a_proved_model_gets_every_section_and_true_figures(cli):
    model = hardplus.compile("parity:8", eps=1e-6, output="m").model
    run = cli("report", "m", "parity:8", "--eps", "1e-6", "-o", "page.html", "--json")
    assert (run.code, run.json["path"], run.json["verdict"], run.err) == (0, "page.html", "proved", "")
    html = Path("page.html").read_text(encoding="utf-8")
    page = Page(html)
    assert page.sections == SECTIONS
    assert "Proved" in page.texts
    assert "within 1e-06" in page.text
    assert page.figure("hidden units") == str(model.hidden)
    assert page.figure("lower bound") == str(hardplus.bound("parity:8", eps=1e-6).lower_bound)
    assert page.figure("paper's count") == str(hardplus.compile("parity:8", method="paper").model.hidden)
    assert f"is {hardplus.inspect(model, mixing=True).relaxation_time:.3g} sweeps" in page.text
    assert len(page.pictures) == 5
    result = hardplus.report("m", "parity:8", eps=1e-6, output="page.html")
    assert html == result.html
    assert run.json == {key: getattr(result, key) for key in run.json} | {"warnings": []}


def test_the_suggested_commands_work_and_keep_the_targets_options(cli):
    Path("-a b.wcnf").write_text("p wcnf 3 2 9\n9 1 2 0\n2 -1 3 0\n")
    hardplus.compile("-a b.wcnf", beta=2, output="it's")
    commands = Page(hardplus.report("it's", "-a b.wcnf", beta=2).html).commands
    assert {"verify", "logz", "sample"} <= {command[0] for command in commands}
    for command in commands:
        assert cli(*["0.1" if word == "60" else word for word in command]).code == 0, command


def test_evidence_on_a_category_goes_into_the_suggested_commands(write):
    path, evidence = write("c in ('red', 'green', 'blue'); a + (c == 'red')", "p.expr"), {"c": "red", "a": True}
    page = Page(hardplus.report(hardplus.compile(path, evidence=evidence).model, path, evidence=evidence).html)
    assert any("--evidence=c=red,a=1" in command for command in page.commands)


def test_a_model_built_for_a_margin_is_pointed_to_it(cli):
    hardplus.compile("parity:4", margin=2, activation="threshold", output="m")
    page = Page(hardplus.report("m", "parity:4").html)
    assert "Refuted" in page.texts
    assert "--margin" in page.commands[0]
    assert cli(*page.commands[0]).code == 0


@pytest.mark.parametrize(("target", "verdict"), [("majority:32", "refuted"), ("adder:10", "unknown"), (None, None)])
def test_nothing_but_a_proof_is_called_proved(target, verdict):
    model = hardplus.compile("adder:10", bare=True).model
    result = hardplus.report(replace(model, certificate=None) if verdict == "unknown" else model, target)
    page = Page(result.html)
    assert result.verdict == verdict
    assert (verdict or "not checked").capitalize() in page.texts
    assert "prove" not in page.text.lower()
    if verdict == "refuted":
        assert "".join(map(str, result.verification.counterexample)) in page.texts
        assert "counterexample" in "".join(page.pictures[2].itertext())


@pytest.mark.parametrize(
    ("claim", "row", "words"),
    [("--eps=0.5", "error", "probability is at least 1.5."), ("--margin=1", "shortfall", "margin by at least 1.5.")],
)
def test_a_refutation_says_how_far_off_the_model_is(cli, claim, row, words):
    hardplus.save(RBM([[0]], [0], [0], -0.5, activation="hardplus"), "m")
    run = cli("report", "m", "symmetric:1,1", claim, "-o", "page.html")
    assert words in Page(Path("page.html").read_text(encoding="utf-8")).text
    for summary in (run.out, cli("verify", "m", "symmetric:1,1", claim).out):
        assert summary.splitlines()[1].split() == [row, "at", "least", "1.5"]


def test_the_warnings_of_reading_the_model_are_repeated(cli):
    hardplus.convert(RBM([[1.0]], [0], [0]), output="m.mpack", netket="psi")
    with pytest.warns(hardplus.ConventionWarning) as given:
        verified, alone = hardplus.verify("m.mpack", "parity:1"), hardplus.report("m.mpack", output="page.html")
    assert {str(each.message) for each in given} == set(verified.warnings) == set(alone.warnings)
    assert set(alone.warnings) <= set(Page(alone.html).texts)
    assert (alone.path, alone.verdict, alone.error_bound) == ("page.html", None, None)
    assert cli("verify", "m.mpack", "parity:1").err == "".join(f"warning: {each}\n" for each in alone.warnings)


def test_a_conditional_proof_says_so(monkeypatch):
    for module in ("compiling", "verifying"):
        monkeypatch.setattr(f"hardplus._api.{module}.find_witness", lambda target: None)
    target = Target.from_clauses([[number, number + 1] for number in range(1, 40)])
    assert "Proved, on a condition" in Page(hardplus.report(hardplus.compile(target).model, target).html).texts


@pytest.mark.parametrize(
    ("model", "claim"),
    [
        (RBM(np.zeros((3, 0)), [1, 2, 3], []), {}),
        (RBM(np.zeros((0, 2)), [], [1, 2]), {}),
        (RBM([[1.0]], [-500], [0]), {}),
        (RBM([[1e290, -1e299], [1e-320, 1e299]], [1e299, 0], [0, 0]), {}),
        (RBM([[5e-324], [0]], [0, 0], [0]), {"eps": 1e-300}),
        (RBM([[1, -1], [1, 2]], [0, 1], [-1, 0], activation="hardplus"), {"margin": 1e300}),
    ],
    ids=["no hidden", "no visible", "frozen", "huge", "tiny", "hardplus"],
)
@pytest.mark.filterwarnings("error")
def test_any_model_gets_a_page(model, claim):
    result = hardplus.report(model, model, **claim)
    assert result.verdict == hardplus.verify(model, model, **claim).verdict
    assert Page(result.html).sections == SECTIONS


@pytest.mark.parametrize("target", ["symmetric:-inf,-inf,-inf", Target.from_clauses([[1, 2], [-1], [-2]])])
def test_a_target_that_allows_nothing_refutes_the_model(target):
    assert "The target allows no state" in hardplus.report(RBM([[1], [2]], [0, 0], [0]), target).html


def test_a_model_beyond_float64_is_still_described():
    assert "more than float64 can hold" in hardplus.report(RBM([[1e308, -1e308]], [1e308], [0, 0])).html


def test_names_stay_text_in_the_page_and_its_pictures():
    target = Target.from_polynomial({(1, 2): 1.0}, names=HOSTILE_NAMES)
    model = replace(random_model(np.random.default_rng(0), len(HOSTILE_NAMES), 2), names=HOSTILE_NAMES)
    with matplotlib.rc_context({"text.usetex": True}):
        result = hardplus.report(model, target)
    page = Page(result.html)
    assert all(name.encode("unicode_escape").decode() in page.text for name in HOSTILE_NAMES if name.isascii())
    assert not {"script", "b"} & {name for name, _ in page.tags}
    assert {"<b>x</b>", "$x^{$", "日本", "\\x1b[2J"} <= set(page.pictures[1].itertext())
    ((name, frame),) = Page(result._repr_html_()).tags
    assert (name, frame["sandbox"], Page(frame["srcdoc"]).tags) == ("iframe", "", page.tags)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "m"], "its own model"),
        (["f.cnf", "-o", "f.cnf"], "its own target"),
        (["-o", "no/such/page.html"], "does not exist"),
        (["parity:4", "-o", "old"], "the target has 4 variables"),
        (["--margin", "1", "-o", "old"], "none was given"),
        (["--image-shape", "2x2", "-o", "old"], "has 4 pixels"),
        (["--image-shape", "square", "-o", "old"], "28x28"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(cli, arguments, cause):
    Path("f.cnf").write_text("p cnf 3 1\n1 2 0\n")
    Path("old").write_text("precious")
    hardplus.compile("f.cnf", output="m", bare=True)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = cli("report", "m", *arguments)
    assert (run.code, run.out) == (2, "")
    assert cause in run.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_without_matplotlib_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(hardplus.InputError, match=r"hardplus\[plot\]"):
        hardplus.report(RBM([[1]], [0], [0]))


def test_the_matrix_is_drawn_as_it_is_with_names_as_text(ax):
    model = replace(random_model(np.random.default_rng(0), 2, 5), names=["$x^{$", "$a$"])
    assert hardplus.plot_weights(model, ax) is ax
    assert np.array_equal(ax.images[0].get_array(), model.weights)
    ax.figure.savefig(io.BytesIO())
    assert [label.get_text() for label in ax.get_yticklabels()] == list(model.names)


@pytest.mark.parametrize(
    ("shape", "store"), [((10_000, 45_000), sparse.csc_array), ((700, 1100), sparse.coo_array.toarray)]
)
def test_a_large_matrix_keeps_its_lone_weights(ax, shape, store):
    weights = sparse.coo_array(([-7.0, 2.0, 3.0], ([0, 1, shape[0] - 1], [0, 1, shape[1] - 1])), shape=shape)
    hardplus.plot_weights(RBM(store(weights), np.zeros(shape[0]), np.zeros(shape[1])), ax, image_shape=None)
    cells = ax.images[0].get_array()
    assert (cells[0, 0], cells[-1, -1], np.count_nonzero(cells)) == (-7, 3, 2)


def test_filters_are_laid_out_row_by_row(ax):
    model = random_model(np.random.default_rng(0), 12, 2)
    sheet = hardplus.plot_weights(model, ax, image_shape=(3, 4)).images[0].get_array()
    assert np.array_equal(sheet[:, :4].ravel(), model.weights[:, 0])
    assert np.array_equal(sheet[:, 5:].ravel(), model.weights[:, 1])


def test_smooth_weights_are_taken_for_images_and_a_square_number_of_bits_is_not():
    rng = np.random.default_rng(0)
    smooth = RBM(rng.normal(size=(8, 8, 5)).cumsum(axis=0).reshape(64, 5), np.zeros(64), np.zeros(5))
    models = [smooth, random_model(rng, 784, 3), random_model(rng, 64, 9), hardplus.compile("parity:64").model]
    assert [hardplus.plot_weights(model, Figure().add_subplot()).axison for model in models] == [0, 0, 1, 1]


def test_the_comparison_and_the_errors_show_each_state(ax):
    model, target = RBM(np.zeros((2, 0)), [1, 10], [], 100), Target.from_table([100.5, 110, 99, -np.inf])
    assert points(hardplus.plot_comparison(model, target, ax)).tolist() == [110, 100, 101, 111]
    assert sorted(points(hardplus.plot_errors(model, target, Figure().add_subplot()))) == [-0.5, 0, 2]


def test_a_margin_leaves_out_the_dont_cares(ax):
    model, target = RBM(np.zeros((2, 0)), [1, 10], []), Target.from_cubes(["11"], free=["0-"])
    assert points(hardplus.plot_comparison(model, target, ax, margin=1)).tolist() == [11, 1]


@pytest.mark.parametrize("target", ["exactly:77:200", Target.from_rows(np.eye(50)), "multiplier:4"])
def test_rare_allowed_states_are_found_for_the_picture(ax, target):
    assert len(points(hardplus.plot_errors(hardplus.compile(target).model, target, ax))) > 1


@pytest.mark.parametrize(("target", "last"), [(Target.from_expression("(a + b + c) ** 2"), 10), ("adder:1", 8)])
def test_the_papers_count_is_given_only_for_symmetric_targets(ax, target, last):
    model = hardplus.compile(target).model
    widths = [bar.get_width() for bar in hardplus.plot_size(model, target, ax).patches]
    assert widths == [hardplus.bound(target).lower_bound, model.hidden, last]
    assert ("Martens" in ax.get_yticklabels()[-1].get_text()) == (last == 10)


def test_the_measured_autocorrelation_of_one_bit_is_the_exact_one(ax):
    lines = hardplus.plot_mixing(RBM([[4.0]], [-2], [-2]), ax).lines
    measured, exact = lines[1].get_ydata(), lines[2].get_ydata()
    assert exact[0] == pytest.approx(np.tanh(1) ** 2)
    # Four standard errors of 16,384 pairs with this correlation.
    assert measured == pytest.approx(exact, abs=0.045)


def test_plots_make_their_own_figure_and_refuse_what_is_no_axis(ax):
    from matplotlib import pyplot

    model = RBM([[1.0]], [0], [0])
    assert hardplus.plot_weights(model).figure is pyplot.gcf()
    pyplot.close()
    with pytest.raises(hardplus.InputError, match="not a Figure"):
        hardplus.plot_weights(model, ax.figure)


def test_every_public_class_shows_in_a_notebook():
    classes = [each for each in (getattr(hardplus, name) for name in hardplus.__all__) if is_dataclass(each)]
    assert RBM in classes
    assert [each for each in classes if not hasattr(each, "_repr_html_")] == []


def test_notebook_tables_give_the_facts_and_keep_names_as_text():
    target = Target.from_polynomial({(1, 2): 1.0}, names=HOSTILE_NAMES)
    compiled = hardplus.compile(target)
    model = compiled.model
    shown = {
        "proved": compiled,
        "<b>x</b>": model,
        "refuted": hardplus.verify(model, f"parity:{model.visible}"),
        "(1, 2)": hardplus.inspect(model, couplings=2),
        "rank": hardplus.bound(target),
        repr(hardplus.log_z(model).value)[:10]: hardplus.marginals(model),
        f"shape (5000, {model.visible})": hardplus.sample(model, 5000),
    }
    for fact, result in shown.items():
        html = result._repr_html_()
        page = Page(html)
        assert fact in page.text
        assert {name for name, _ in page.tags} <= {"div", "strong", "code", "table", "thead", "tbody", "tr", "th", "td"}
        assert html.isprintable()
        assert len(html) < 10_000
    assert "prove" not in model._repr_html_()


def test_a_trained_model_leads_with_its_log_z_and_names_its_idle_units():
    model = RBM([[3, 0, 0.01], [3, 0, 0], [3, 0, 0]], [-1.5] * 3, [-4.5, 0, 9])
    result = hardplus.report(model)
    page = Page(result.html)
    assert (result.log_z, result.exact) == (pytest.approx(float(oracle.log_z(model))), True)
    assert f"log Z is {result.log_z:.6g}" in page.texts
    assert {"samples", "units"} <= set(page.sections)
    assert "are idle, and number 2: 2, 3." in page.text
    assert "exact relaxation time" in page.text
    assert "Not checked" not in page.text


@pytest.mark.parametrize(
    ("text", "states"), [("x2,x1,count\n0,1,2\n1,1,1\n", [[2], [2], [3]]), ("x1,x2\n0,1\n?,0\n", [[1], [0, 2]])]
)
def test_rows_are_scored_and_not_refuted(cli, text, states):
    hardplus.save(model := random_model(np.random.default_rng(0), 2, 2), "m")
    Path("rows.csv").write_text(text)
    logs = oracle.log_weights(model) - float(oracle.log_z(model))
    wanted = np.mean([np.logaddexp.reduce(logs[each]) for each in states])
    fields = cli("report", "m", "rows.csv", "-o", "page.html", "--json").json
    assert (fields["verdict"], fields["mean_log_likelihood"]) == (None, pytest.approx(wanted))
    page = Page(Path("page.html").read_text(encoding="utf-8"))
    assert f"Log-likelihood {wanted:.5g} a row" in page.texts
    assert "Refuted" not in page.text


def test_a_sample_stays_a_target_for_a_model_that_meets_it_or_under_a_stated_claim():
    rows = np.array([[0, 1, 1], [0, 1, 1], [1, 0, 0]])
    assert hardplus.report(hardplus.compile(rows).model, rows).verdict == "proved"
    result = hardplus.report(random_model(np.random.default_rng(0), 3, 1), rows, eps=0.1)
    assert result.verdict == "refuted"
    assert "'hardplus score'" in result.warnings[0]


def test_models_that_differ_by_a_constant_are_plotted_together_and_pointed_to_compare(ax):
    model = random_model(np.random.default_rng(0), 4, 2)
    other = replace(model, offset=model.offset - 40)
    assert sorted(points(hardplus.plot_comparison(model, other, ax))[:16]) == pytest.approx(
        sorted(oracle.log_weights(other))
    )
    assert points(hardplus.plot_errors(model, other, Figure().add_subplot())) == pytest.approx(0, abs=1e-12)
    result = hardplus.report(model, other)
    assert result.warnings == hardplus.verify(model, other).warnings
    assert "about 40 on all" in result.warnings[0]
    assert "hardplus compare" in result.warnings[0]
    assert Page(result.html).figure("total variation") == "0"
