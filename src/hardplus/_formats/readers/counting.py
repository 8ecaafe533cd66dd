"""The lines with which model counters give weights to a formula's literals, and project it onto some variables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from hardplus._core.errors import InputError, LimitError
from hardplus._formats.numerals import read_literal, read_ratio
from hardplus._formats.source import Source
from hardplus._support.names import Variables
from hardplus._support.wording import counted, listed, quoted
from hardplus._targets.draft import Draft
from hardplus._targets.numbers import Exact, logarithms
from hardplus._targets.projection import project
from hardplus._targets.target import Target

# Where prose may begin alike, a number must follow the keyword.
_COMMENTS = r"p +show\b|p +weight\b|(?:ind|weights|must multiply by)(?= +[-+.]?[0-9])"
_W = r"w(?= +-?[0-9]+ )"
_SYNTAX = {"dimacs": rf"c +({_COMMENTS})|({_W}|vp(?= +[0-9]))", "opb": rf"\* *({_COMMENTS}|{_W})"}
_POWER_OF_TWO = re.compile(r"2\*\*([0-9]{1,9})")


class Counting:
    """What those lines of a file say.

    Attributes:
        lines: for each keyword, such as "p show", the number of each of its lines and the words that follow it.
        is_cachet: whether a `w` line gives a variable's probability, and not a literal's weight.
    """

    def __init__(self, source: Source, syntax: str) -> None:
        self.lines: dict[str, list[tuple[int, list[str]]]] = {}
        # A search for a line break is several times as fast as one for ^.
        text, pattern = "\n" + source.text, rf"\n *(?:{_SYNTAX[syntax]})(?P<rest>.*)".replace(" ", r"[^\S\n]")
        number = position = 0
        for match in re.finditer(pattern, text, re.IGNORECASE):
            number, position = number + text.count("\n", position, match.end()), match.end()
            keyword = " ".join((match[1] or match[2]).lower().split())
            self.lines.setdefault(keyword, []).append((number, match["rest"].replace(";", " ").split()))
        is_signed = any(words[0][0] == "-" for _, words in self.of("w"))
        self.is_cachet = syntax == "dimacs" and "w" in self.lines and not is_signed

    def of(self, *keywords: str) -> list[tuple[int, list[str]]]:
        return [line for keyword in keywords for line in self.lines.get(keyword, [])]

    @property
    def has_weights(self) -> bool:
        return bool(self.of("p weight", "weights", "w"))

    def target(self, draft: Draft, description: str, shown: Sequence[int] | None = None) -> Target:
        """Weight and project a formula. `shown` are variables that the formula itself lists for a projection."""
        variables, weights = draft.variables, dict[int, Exact]()
        for line, literal, weight in self._stated_weights(variables):
            if weights.setdefault(literal, weight) != weight:
                raise InputError("an earlier line gives this literal another weight", line=line)
        if lines := self.of("p show", "ind", "vp"):
            given = ((line, word) for line, words in lines for word in words if word != "0")
            shown = [*(shown or []), *(abs(_literal(word, line, variables)) for line, word in given)]
        counting: Sequence[int] = range(1, variables.visible + 1) if shown is None else sorted(set(shown))
        places, projection = counting, None
        if len(counting) < variables.visible:
            try:
                draft, places = project(draft, counting), range(1, len(counting) + 1)
                description += f"; projected onto {draft.variables}"
            except LimitError as error:
                draft.warnings.append(
                    f"the file asks for a projection onto {counted(len(counting), 'variable')}, but {error}. The "
                    f"target is over all {variables.visible}, so each state of those counts once for every way to "
                    "complete it"
                )
                projection = tuple(variable - 1 for variable in counting), draft.warnings[-1]
        if self.has_weights:
            self._weigh(draft, weights, counting, places)
            description += "; f = the sum of ln of the true literals' weights"
        for line, words in self.of("must multiply by"):
            power = _POWER_OF_TWO.fullmatch(words[0])
            _multiply(draft, [], 2 if power else _weight(words[0], line), int(power[1]) if power else 1)
            description += f"; every weight multiplied by {words[0]}"
        return replace(Target._of(draft, description), _projection=projection)

    def _stated_weights(self, variables: Variables) -> Iterator[tuple[int, int, Exact]]:
        if entries := [(line, word) for line, words in self.of("weights") for word in words]:
            if len(entries) != 2 * variables.visible:
                cause = f"expected {2 * variables.visible} weights, two for each variable, but found {len(entries)}"
                raise InputError(cause, line=entries[0][0])
            for place, (line, word) in enumerate(entries):
                yield line, (place // 2 + 1) * (-1) ** place, _weight(word, line)
        for keyword in "p weight", "w":
            for line, words in self.of(keyword):
                if len(words) < 2 or words[2:] not in ([], ["0"]):
                    raise InputError(f"expected a literal and its weight, not {quoted(' '.join(words))}", line=line)
                literal = _literal(words[0], line, variables)
                if keyword == "w" and self.is_cachet:
                    yield from zip((line, line), (literal, -literal), _cachet_weights(words[1], line), strict=True)
                else:
                    yield line, literal, _weight(words[1], line)

    def _weigh(self, draft: Draft, weights: dict[int, Exact], counting: Sequence[int], places: Sequence[int]) -> None:
        """Add the weights of the variables that count, which have these places in the draft."""
        unlisted, lone = 0, []
        for variable, place in zip(counting, places, strict=True):
            stated = {sign: weights[sign * variable] for sign in (1, -1) if sign * variable in weights}
            unlisted += not stated
            if len(stated) == 1:
                [(sign, weight)] = stated.items()
                stated[-sign] = 1 - weight if weight <= 1 else 1
                lone.append(str(sign * variable))
            for sign, weight in stated.items():
                _multiply(draft, [sign * place], weight)
        if self.is_cachet:
            _multiply(draft, [], Fraction(1, 2), unlisted)
        if lone:
            draft.warnings.append(
                f"a weight w is given for {listed(lone)} but none for the negation, on which model counters disagree. "
                "It was taken as 1 - w, or as 1 where w is above 1"
            )


def _literal(word: str, line: int, variables: Variables) -> int:
    """Where variables have names, as in OPB, 7 means x7, wherever that stands."""
    written = read_literal(word, line)
    number = variables.numbers.get(f"x{abs(written)}", 0) if variables.numbers else abs(written)
    if not 0 < number <= variables.visible:
        raise InputError(f"the formula has no variable {abs(written)}", line=line)
    return -number if written < 0 else number


def _weight(word: str, line: int) -> Exact:
    if (weight := read_ratio(word, "a weight", line)) < 0:
        raise InputError(f"the weight {quoted(word)} is negative, so it has no logarithm", line=line)
    return weight


def _cachet_weights(word: str, line: int) -> tuple[Exact, Exact]:
    if (weight := read_ratio(word, "a weight", line)) != -1 and not 0 <= weight <= 1:
        cause = f"in Cachet's form a weight is from 0 to 1, or else -1, but this one is {quoted(word)}"
        raise InputError(f"{cause}; other weights go in 'c p weight' lines", line=line)
    return (1, 1) if weight == -1 else (weight, 1 - weight)


def _multiply(draft: Draft, cube: list[int], weight: Exact, times: int = 1) -> None:
    """Multiply the weight of each state in which the cube holds."""
    if weight == 0:
        draft.name_next(label="a weight of 0")
        draft.forbid([cube])
    elif weight != 1:
        (logarithm,), error = logarithms([weight])
        draft.add([(cube, times * Fraction(logarithm))])
        draft.charge(times * error)
