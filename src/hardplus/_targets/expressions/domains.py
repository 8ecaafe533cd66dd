"""What the names in an expression stand for: bits, unless a statement such as `x in range(2, 10)` declares them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from hardplus._core.errors import InputError
from hardplus._targets.codebook import BIT, is_category, shown
from hardplus._targets.expressions.tokens import Token
from hardplus._targets.expressions.tree import NO_NUMBER, Node, name, number, operation
from hardplus._targets.numbers import Exact, as_meant
from hardplus._targets.outline import Outline

Members = range | list[Exact | str]
# An `in`, and the variable before it.
Declaration = tuple[Token, int]


class Domains:
    """Makes the nodes that depend on what values a variable has.

    Attributes:
        numbers: what each variable that is no bit evaluates to. For a category, these only stand for its words.
    """

    def __init__(self, outline: Outline, declarations: set[Declaration]) -> None:
        self._outline, self._declarations = outline, declarations
        self._declared = {variable for _, variable in declarations} | outline.domains.keys()
        self._words: dict[str, int] = {}
        self._spellings: list[str] = []
        self.numbers: dict[int, Sequence[Exact]] = {}
        for variable, values in outline.domains.items():
            if is_category(values):
                self.numbers[variable] = [self.word(str(value)).value for value in values]
            else:
                self.numbers[variable] = values if isinstance(values, range) else [as_meant(v, "") for v in values]

    def word(self, text: str) -> Node:
        if text not in self._words:
            self._words[text] = len(self._spellings)
            self._spellings.append(text)
        return replace(number(self._words[text]), is_word=True, is_bit=False)

    def word_of(self, node: Node) -> str:
        return self._spellings[int(node.value)] if node.is_word else str(node.value)

    def named(self, token: Token) -> Node:
        known = self._outline.variables.numbers
        if self._outline.variables.is_closed and token.text not in known:
            raise token.error(f"{token} is not among the names given")
        node = name(variable := known.setdefault(token.text, len(known) + 1))
        if variable not in self.numbers:
            return node
        values = self._outline.domains[variable]
        is_whole = isinstance(values, range) or all(isinstance(value, int) for value in values)
        return replace(node, is_bit=False, is_whole=is_whole, is_word=is_category(values))

    def comparable(self, marks: list[Token], parts: list[Node]) -> list[Node]:
        """Check a chain of comparisons. Beside a category, a number stands for its word."""
        if not any(part.is_word for part in parts):
            return parts
        if not all(part.is_word or part.is_constant for part in parts):
            other = next(part for part in parts if not (part.is_word or part.is_constant))
            raise marks[0].error(f"{self._called(other)} is no category{self._advice(other)}")
        words = [part if part.is_word else self.word(self.word_of(part)) for part in parts]
        for mark, (left, right) in zip(marks, pairwise(words), strict=True):
            if mark.kind not in ("==", "!="):
                raise mark.error(NO_NUMBER)
            for variable, word in (left, right), (right, left):
                if word.is_constant:
                    self._check_words(variable, [self.word_of(word)], mark)
        return words

    def membership(self, left: Node, members: Members, mark: Token) -> Node:
        if left.kind == "name" and (mark, left.value) in self._declarations:
            return number(1, is_truth=True)
        if left.is_word:
            if isinstance(members, range):
                raise mark.error(NO_NUMBER)
            self._check_words(left, words := list(map(str, members)), mark)
            return operation("in", [left], members={self.word(word).value for word in words})
        numbers = members if isinstance(members, range) else {each for each in members if not isinstance(each, str)}
        if not isinstance(members, range) and any(isinstance(each, str) for each in members):
            raise mark.error(f"{self._called(left)} is no category{self._advice(left)}")
        if self._advice(left) and any(each not in BIT for each in numbers):
            raise mark.error(f"{self._called(left)} is a bit{self._advice(left)}")
        if isinstance(members, range) and members.step == 1 and left.is_whole and members:
            # Two inequalities serve any number of values.
            low, high = (operation("+", [left, number(-bound)]) for bound in (members.start, members.stop))
            return operation("and", [operation(">=", [low]), operation("<", [high])])
        return operation("in", [left], members=numbers)

    def _check_words(self, variable: Node, words: list[str], mark: Token) -> None:
        """A word that a category does not have is likelier a slip than a condition that never holds."""
        if variable.kind == "name":
            values = self._outline.domains[int(variable.value)]
            for word in sorted(set(words) - set(map(str, values))):
                raise mark.error(f"{self._called(variable)} is never {word!r}: its values are {shown(values)}")

    def _called(self, node: Node) -> str:
        return self._outline.variables.name_of(int(node.value)) if node.kind == "name" else "this"

    def _advice(self, node: Node) -> str:
        if node.kind != "name" or node.value in self._declared:
            return ""
        return f'; declare it in a statement of its own, such as "{self._called(node)} in ...;"'


class Scout(Domains):
    """Takes every name for a bit and every string for a number, so as to find the declarations."""

    def __init__(self, outline: Outline) -> None:
        super().__init__(outline, set())
        self.numbers = {}
        self._found: dict[Node, tuple[Token, Members]] = {}

    def comparable(self, marks: list[Token], parts: list[Node]) -> list[Node]:
        return [number(2) if part.is_word else part for part in parts]

    def membership(self, left: Node, members: Members, mark: Token) -> Node:
        if left.is_constant:
            return super().membership(left, members, mark)
        self._found[node := operation("in", [left])] = mark, members
        return node

    def declare(self, statements: Iterable[Node]) -> set[Declaration]:
        """Declare each variable by the first `name in values` that has to hold."""
        declarations: set[Declaration] = set()
        for node in (each for statement in statements for each in _joined_by_and(statement)):
            if node in self._found and node.parts[0].kind == "name" and node.parts[0].value not in self._declared:
                (mark, members), variable = self._found[node], int(node.parts[0].value)
                try:
                    self._outline.declare(variable, members)
                    _check_exact(members)
                except InputError as error:
                    raise mark.error(error.cause) from error
                self._declared.add(variable)
                declarations.add((mark, variable))
        return declarations


def _joined_by_and(node: Node) -> Iterator[Node]:
    if node.kind == "and":
        for part in node.parts:
            yield from _joined_by_and(part)
    else:
        yield node


def _check_exact(members: Members) -> None:
    for member in () if isinstance(members, range) else members:
        if isinstance(member, Fraction) and as_meant(float(member), "") != member:
            raise InputError(f"the value {member} has more digits than a float can hold")
