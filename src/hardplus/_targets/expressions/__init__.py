"""Expressions over named variables: from text to a tree, and from the tree to terms."""

from collections.abc import Mapping, Sequence

from hardplus._core.errors import InputError
from hardplus._support.wording import counted
from hardplus._targets.encoder import Encoder
from hardplus._targets.expressions.lowering import Lowering
from hardplus._targets.expressions.parser import Statement, parse
from hardplus._targets.expressions.values import ValueLowering
from hardplus._targets.numbers import Exact
from hardplus._targets.outline import Outline


def add_expression(outline: Outline, text: str) -> str:
    """Add what the text states and any new variables, and return what kind of statement it makes."""
    statements, domains = parse(text, outline)
    outline.later(_lower, statements, domains, "\n" in text.strip())
    constraints = sum(each.node.is_truth for each in statements)
    meanings = [counted(constraints, "constraint")] if constraints or not statements else []
    meanings += ["a log-weight f, so higher is likelier"] if constraints < len(statements) else []
    return " and ".join(meanings)


def _lower(
    encoder: Encoder, statements: list[Statement], domains: Mapping[int, Sequence[Exact]], has_lines: bool
) -> None:
    lowering = ValueLowering(encoder, domains) if domains else Lowering(encoder.draft)
    for start, node, text in statements:
        try:
            if node.is_truth:
                encoder.draft.name_next(label=f"{text} (line {start.line})" if has_lines else text)
                lowering.require(node, holds=True)
            else:
                lowering.add(node, 1)
        except InputError as error:
            raise start.error(error.cause) from error
