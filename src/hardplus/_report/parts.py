"""What every section of the page is made of."""

from collections.abc import Callable

from hardplus._report.plots import as_data_url
from hardplus._support.display import Markup, tag

# In inches.
WIDTH = 8.8


def section(name: str, heading: str, words: str, *pictures: Markup) -> Markup:
    return tag("section", tag("h2", heading), tag("p", words), *pictures, id=name)


def picture_of(description: str, height: float, draw: Callable[..., None], *subjects: object) -> Markup:
    return tag("img", src=as_data_url(lambda ax: draw(ax, *subjects), (WIDTH, height)), alt=description)
