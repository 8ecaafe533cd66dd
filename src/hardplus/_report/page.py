"""Lays the findings out as one HTML page, which runs no script and fetches nothing."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import PurePath
from typing import TYPE_CHECKING

from hardplus._report import plots, prose
from hardplus._report.advice import next_steps
from hardplus._report.findings import Checked, Findings
from hardplus._report.style import as_data_url
from hardplus._report.weights import MOST_NAMES, draw_weights, filter_grid
from hardplus._support.display import Content, Markup, table, tag
from hardplus._support.wording import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_WIDTH = 8.8
_MOST_BITS_SHOWN = 1024


def render(findings: Findings) -> str:
    model, checked = findings.model, findings.checked
    title = PurePath(findings.path).name if findings.path else f"A {model.activation} model"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", f"{title}: hardplus report"),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))),
    )
    body = tag(
        "main",
        tag("header", tag("p", "hardplus report", class_="kicker"), tag("h1", title)),
        _verdict(findings),
        tag("dl", *(tag("div", tag("dt", label), tag("dd", value)) for label, value in _tiles(findings)), id="figures"),
        None if checked is None else _size(checked),
        _weights(findings),
        None if checked is None else _comparison(checked),
        _mixing(findings),
        _next(findings),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en').html}\n"


def _verdict(findings: Findings) -> Markup:
    headline, tone, sentences = prose.standing(findings)
    rows: list[list[Content]] = []
    if (checked := findings.checked) is not None:
        rows += [["Claim", prose.claim_in_words(checked.claim)], ["Target", checked.target.description]]
        if (state := checked.verification.counterexample) and len(state) <= _MOST_BITS_SHOWN:
            rows.append(["Counterexample", tag("code", "".join(map(str, state)))])
        rows += [["Warning", warning] for warning in checked.verification.warnings]
    rows += [["Visible units", listed(findings.model.names) or "none"], ["Activation", findings.model.activation]]
    return tag("section", tag("h2", headline), tag("p", " ".join(sentences)), table(rows), id="verdict", class_=tone)


def _tiles(findings: Findings) -> Iterator[tuple[str, str]]:
    model, checked = findings.model, findings.checked
    yield "visible units", f"{model.visible:,}"
    yield "hidden units", f"{model.hidden:,}"
    if checked is not None:
        yield "lower bound", f"{checked.sizes.lower.units:,}"
    if checked is not None and checked.sizes.paper is not None:
        yield "paper's count", f"{checked.sizes.paper:,}"
    yield "nonzero weights", f"{model._nonzero_weights:,}"
    yield "largest weight", f"{model.max_weight:{',.0f' if 1e3 <= model.max_weight < 1e7 else '.3g'}}"


def _size(checked: Checked) -> Markup:
    picture = _picture(partial(plots.draw_sizes, sizes=checked.sizes), 1.7, "Bars that compare counts of hidden units")
    return _section("size", "Size", prose.size_in_words(checked), picture)


def _weights(findings: Findings) -> Markup:
    model, shape = findings.model, findings.image_shape
    if not model.max_weight:
        height = 0.6
    elif shape is None:
        height = max(0.8 + 0.11 * min(model.visible, MOST_NAMES), 2.4) if model.visible <= MOST_NAMES else 4.4
    else:
        rows, columns = filter_grid(model, shape)
        height = min(max(0.9 * _WIDTH * rows * shape[0] / (columns * shape[1]), 2.0), 6.0)
    kind = "a matrix" if shape is None else "filters"
    picture = _picture(partial(draw_weights, model=model, shape=shape), height, f"The weights as {kind}")
    return _section("weights", "Weights", prose.weights_in_words(findings), picture)


def _comparison(checked: Checked) -> Markup:
    comparison = checked.comparison
    pictures = [_picture(partial(plots.draw_comparison, comparison=comparison), 3.0, "The log-weight of each state")]
    if checked.claim.kind == "eps" and comparison.allowed.any():
        pictures.append(_picture(partial(plots.draw_errors, comparison=comparison), 2.2, "The error in each state"))
    return _section("comparison", "Model against target", prose.comparison_in_words(checked), *pictures)


def _mixing(findings: Findings) -> Markup:
    if isinstance(mixing := findings.mixing, str):
        return _section("mixing", "Mixing", f"Not measured: {mixing}.")
    height = 0.6 if mixing.correlations is None else 2.5
    picture = _picture(partial(plots.draw_mixing, mixing=mixing), height, "Autocorrelation against sweeps")
    return _section("mixing", "Mixing", prose.mixing_in_words(mixing), picture)


def _next(findings: Findings) -> Markup:
    steps = (tag("li", purpose, tag("pre", tag("code", command))) for purpose, command in next_steps(findings))
    return tag("section", tag("h2", "What to run next"), tag("ul", *steps), id="next")


def _section(name: str, heading: str, words: str, *pictures: Markup) -> Markup:
    return tag("section", tag("h2", heading), tag("p", words), *pictures, id=name)


def _picture(draw: Callable[["Axes"], None], height: float, description: str) -> Markup:
    return tag("img", src=as_data_url(draw, (_WIDTH, height)), alt=description)
