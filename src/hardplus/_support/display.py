"""Builds HTML in which every string is text, and shows models, targets and results in a notebook."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape

import numpy as np

from hardplus._support.wording import listed, printable

_VOID = ("img", "meta")
_MOST_ROWS, _MOST_BITS = 20, 256
# Notebooks centre a cell's text and push it to the right, unless told otherwise.
_CELL = "text-align:left;vertical-align:top;padding-right:1em"


@dataclass(frozen=True)
class Markup:
    html: str


# None stands for something left out.
Content = Markup | str | None


def tag(name: str, /, *children: Content, **attributes: str) -> Markup:
    """Return an element. In the name of an attribute, an underscore is a hyphen, and is dropped at the end."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"' for key, value in attributes.items())
    inside = "".join(child.html if isinstance(child, Markup) else _text(child or "") for child in children)
    return Markup(f"<{name}{pairs}>" + (f"{inside}</{name}>" if name not in _VOID else ""))


def _text(text: str) -> str:
    return escape(printable(text))


def table(rows: Iterable[Iterable[Content]], heads: Iterable[str] = (), **attributes: str) -> Markup:
    def row(kind: str, cells: Iterable[Content]) -> Markup:
        return tag("tr", *(tag(kind, cell, style=_CELL) for cell in cells))

    heading = tag("thead", row("th", heads)) if heads else None
    return tag("table", heading, tag("tbody", *(row("td", cells) for cells in rows)), **attributes)


class Displayed:
    """Shows as a table of its public fields, less those that are None or empty."""

    def _facts(self) -> Mapping[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _repr_html_(self) -> str:
        # Without these classes, a notebook would typeset whatever stands between two dollar signs.
        return tag("div", _card(self), class_="tex2jax_ignore mathjax_ignore").html


def _card(shown: Displayed) -> Markup:
    facts = {name: value for name, value in shown._facts().items() if not _is_blank(value)}
    return tag("div", tag("strong", type(shown).__name__), _pairs(facts))


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str | tuple | Mapping) and not value)


def _pairs(facts: Mapping[object, object] | Mapping[str, object]) -> Markup:
    rows = [[str(key), _cell(value)] for key, value in list(facts.items())[:_MOST_ROWS]]
    return table(rows + [["...", f"{len(facts):,} in all"]] * (len(facts) > _MOST_ROWS))


def _cell(value: object) -> Content:
    match value:
        case Displayed():
            return _card(value)
        case Mapping():
            return _pairs(value)
        case np.ndarray():
            lines = np.array2string(value, precision=4, threshold=64, max_line_width=200).splitlines()
            return tag("div", *(tag("div", tag("code", line)) for line in lines), f"shape {value.shape}")
        case tuple() if rows := [each._facts() for each in value if isinstance(each, Displayed)]:
            return table([map(_cell, row.values()) for row in rows], list(rows[0]))
        case (int(), *_):
            return tag("code", "".join(map(str, value[:_MOST_BITS])) + "..." * (len(value) > _MOST_BITS))
        case tuple():
            return listed([str(each) for each in value])
    return str(value)
