"""A target stated over variables that need not be bits. It is kept as stated, so it can be encoded in any way.

A reader of integers or categories uses an `Outline` as others use a `Draft`, with numbers that count variables:

    outline = Outline(names=["x", "colour", "b"])
    outline.declare(1, range(2, 10))
    outline.declare(2, ["red", "green"])
    outline.add_costs(Objective("cost", options.beta), [((1, 1), 2), ((1, 3), -1), ((), 5)])    # 2x^2 - xb + 5
    with outline.constraint(label="capacity"):
        outline.require([((1,), 1), ((Among(2, (0,)),), 4), ((), -7)], "<=")    # x + 4 [colour is red] <= 7
    outline.add_table([2, 3], *logarithms([1, 2, 0, 4]))
    return Target._of(outline, f"..., {outline.variables}", options.encoding)
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._core.variables import ENCODINGS, Values, Variable, size_of
from hardplus._support.arguments import check_choice
from hardplus._support.names import MAX_VARIABLES, Variables
from hardplus._targets.choice import Use, best_encoding
from hardplus._targets.codebook import BIT, MAX_LISTED_VALUES, SPIN, as_values, bit_names
from hardplus._targets.draft import Draft, pointing_to
from hardplus._targets.encoder import Among, Encoder, Products
from hardplus._targets.objective import Objective

# "auto", one encoding for all, or one for each of some variables by name, which leaves the rest to "auto".
Encodings = str | Mapping[str, str]


def as_encodings(encodings: Encodings) -> Encodings:
    """Check what a caller has given. The keys of a mapping may be labels."""
    if isinstance(encodings, Mapping):
        return {str(label): str(as_encodings(str(encoding))) for label, encoding in encodings.items()}
    check_choice(encoding := str(encodings).lower().replace("_", "-"), "encoding", ("auto", *ENCODINGS))
    return encoding


def stated_for(name: str, encodings: Encodings) -> str:
    return encodings if isinstance(encodings, str) else encodings.get(name, "auto")


class _Step(NamedTuple):
    # Called with an `Encoder` and the arguments. It has to pickle, so it is no closure.
    function: Callable[..., None]
    arguments: tuple[Any, ...]
    # The line and the label of the constraint that it belongs to.
    place: tuple[int | None, Hashable]


class Outline:
    """Variables, numbered from 1, and the steps that state a target in them. Each is a bit unless it is declared.

    Attributes:
        domains: the values of each variable that is no bit.
        labels: what the source calls each variable, if some of that is not text.
        sample_size, warnings: as in `Draft`.
        uses: how each variable is used, by its name, once the outline has been encoded.
    """

    def __init__(
        self, visible: int | None = None, names: Iterable[str] | None = None, labels: Sequence[Hashable] | None = None
    ) -> None:
        self.variables = Variables(visible, names)
        self.labels = labels
        self.domains: dict[int, Values] = {}
        self.sample_size: int | None = None
        self.warnings: list[str] = []
        self.uses: dict[str, Counter[Use]] = {}
        self.steps: list[_Step] = []
        self._place: tuple[int | None, Hashable] = None, None

    def declare(self, number: int, values: Iterable[Any]) -> None:
        """Give a variable its values: a range, or a list of numbers or strings. Numbers are put in rising order."""
        name = self.variables.name_of(number)
        if (checked := as_values(name, values)) != BIT:
            self.domains[number] = checked

    def values_of(self, number: int) -> Values:
        return self.domains.get(number, BIT)

    def name_next(self, noun: str = "constraint", *, line: int | None = None, label: Hashable = None) -> None:
        """As `Draft.name_next`."""
        self.later(_name_next, noun, line, label)

    @contextmanager
    def constraint(
        self, noun: str = "constraint", *, line: int | None = None, label: Hashable = None
    ) -> Iterator[None]:
        """As `Draft.constraint`."""
        self.name_next(noun, line=line, label=label)
        self._place = line, label
        with pointing_to(line, label):
            yield
        self._place = None, None

    def forbid(self, products: Iterable[Sequence[int | Among]]) -> None:
        """Forbid the states in which all the factors of any one of these hold. None may be an integer's value."""
        self.later(Encoder.forbid, list(products))

    def add(self, products: Products) -> None:
        """Add a polynomial to the log-weight. A product may hold a variable more than once."""
        self.later(Encoder.add, list(products))

    def add_costs(self, objective: Objective, products: Products) -> None:
        """Add a polynomial to the objective, in the source's own sign and units."""
        self.later(Encoder.add, list(products), objective)

    def require(self, products: Products, relation: str) -> None:
        """Ask that a polynomial stand in a relation, such as "<=", to zero."""
        self.later(Encoder.require, list(products), relation)

    def add_table(self, scope: Sequence[int], log_weights: Floats, error: float = 0.0) -> None:
        """Add a flat table over the values of distinct variables, the last varying fastest, where -inf forbids."""
        self.later(Encoder.add_table, list(scope), log_weights, error)

    def later(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call a function with an `Encoder` and these arguments, once the encodings are chosen."""
        self.steps.append(_Step(function, arguments, self._place))

    def encoded(self, encodings: Encodings) -> Draft:
        """Under "auto", a first encoding in binary shows how each variable is used."""
        chosen = {number: stated_for(self.variables.name_of(number), encodings) for number in self.domains}
        first = self._run(trial := {number: "binary" if each == "auto" else each for number, each in chosen.items()})
        self.uses = {self.variables.name_of(number): uses for number, uses in first.uses.items()}
        for number in (number for number, encoding in chosen.items() if encoding == "auto"):
            chosen[number] = best_encoding(size_of(self.domains[number]), first.uses[number])
        return (first if chosen == trial else self._run(chosen)).draft

    def _run(self, encodings: Mapping[int, str]) -> Encoder:
        encoder = self._encoder(encodings)
        encoder.draft.warnings, encoder.draft.sample_size = list(self.warnings), self.sample_size
        for function, arguments, place in self.steps:
            with pointing_to(*place):
                function(encoder, *arguments)
        return encoder

    def _encoder(self, encodings: Mapping[int, str]) -> Encoder:
        """Lay out the bits, in the order of the variables."""
        if not self.domains:
            draft = Draft(self.variables.visible, self.variables.names)
            draft.bit_labels = self.labels
            return Encoder(draft, {}, range(draft.variables.visible + 1))
        names: list[str] = []
        labels: list[Hashable] = []
        coded, firsts = {}, [0]
        for number in range(1, self.variables.visible + 1):
            name, values = self.variables.name_of(number), self.values_of(number)
            label, own = name if self.labels is None else self.labels[number - 1], [name]
            firsts.append(len(names) + 1)
            if values != BIT:
                encoding = _possible(name, values, encodings[number])
                own = bit_names(name, values, encoding)
                coded[number] = Variable(name, label, values, encoding, tuple(range(len(names), len(names) + len(own))))
            names += own
            labels += [label] if own == [name] else own
            if len(names) > MAX_VARIABLES:
                raise InputError(f"the variables take more than the limit of {MAX_VARIABLES:,} bits")
        draft = Draft(len(names), names)
        draft.coded = {number - 1: variable for number, variable in coded.items()}
        draft.bit_labels = labels
        return Encoder(draft, coded, firsts)


def _name_next(encoder: Encoder, noun: str, line: int | None, label: Hashable) -> None:
    encoder.draft.name_next(noun, line=line, label=label)


def _possible(name: str, values: Values, encoding: str) -> str:
    """A spin is always one bit, and a variable of one value takes none."""
    if values == SPIN or size_of(values) == 1:
        return "binary"
    if encoding != "binary" and size_of(values) > MAX_LISTED_VALUES:
        raise InputError(
            f"{name} has {size_of(values):,} values, and the limit for {encoding} is {MAX_LISTED_VALUES:,}; "
            "encode it as binary"
        )
    return encoding
