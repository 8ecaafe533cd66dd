"""What the samplers' kernels share: a compiler setting, SIMD vectors written as arithmetic, and random numbers."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])

I16, I32, I64 = (ir.IntType(width) for width in (16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()
_LOW, _MULTIPLIERS, _KEY_STEPS = 0xFFFFFFFF, (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)

# numba's cache watches a function's own file only, so a checksum of this one goes into its name.
_SHARED = zlib.crc32(Path(__file__).read_bytes())
# The kernels allocate nothing, and so need no reference counts for threads to fight over.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: _Function) -> _Function:
    """Compile a kernel that Python calls."""
    function.__qualname__ += f"_{_SHARED:x}"
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # there is no writable folder for the cache
        return cast(_Function, numba.njit(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """Compile a part of a kernel. Python must not call it."""
    return cast(_Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def generated(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def pair_of(kind: Any) -> Any:
    return cast(Any, types).UniTuple(kind, 2)


class Vector:
    """An LLVM value, as a rule a vector. A Python number beside it stands for that number in every lane.

    LLVM cuts a vector of any length into the processor's registers, so one kernel serves them all.
    """

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.count: int | None = getattr(value.type, "count", None)
        self.element = value.type.element if self.count else value.type

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("add", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("sub", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("mul", other)

    def __and__(self, other: "Vector | int") -> "Vector":
        return self._apply("and_", other)

    def __or__(self, other: "Vector | int") -> "Vector":
        return self._apply("or_", other)

    def __xor__(self, other: "Vector | int") -> "Vector":
        return self._apply("xor", other)

    def __lshift__(self, other: int) -> "Vector":
        return self._apply("shl", other)

    def __rshift__(self, other: int) -> "Vector":
        return self._apply("lshr", other)

    def constant(self, number: float) -> "Vector":
        return self._new(self.value.type(number))

    def compare(self, relation: str, other: "Vector | float") -> "Vector":
        """Compare floats. A lane is false where either side is NaN."""
        return self._new(self.builder.fcmp_ordered(relation, self.value, self._operand(other)))

    def at_least(self, floor: float) -> "Vector":
        return self._new(self.builder.select(self.compare("<", floor).value, self._operand(floor), self.value))

    def at_most(self, ceiling: float) -> "Vector":
        return self._new(self.builder.select(self.compare(">", ceiling).value, self._operand(ceiling), self.value))

    def polynomial(self, coefficients: Sequence[float]) -> "Vector":
        """Return the sum of coefficients[k] * self^k."""
        total = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total * self + coefficient
        return total

    def convert(self, instruction: str, element: Any) -> "Vector":
        return self._new(getattr(self.builder, instruction)(self.value, ir.VectorType(element, self.count)))

    def view(self, element: Any, count: int | None) -> "Vector":
        """Return the same bits as `count` lanes of another type, or as one scalar."""
        return self._new(self.builder.bitcast(self.value, ir.VectorType(element, count) if count else element))

    def pick(self, lanes: Sequence[int], other: "Vector | None" = None) -> "Vector":
        """Return the chosen lanes, where those of `other` follow one's own."""
        order = ir.VectorType(I32, len(lanes))(list(lanes))
        return self._new(self.builder.shuffle_vector(self.value, (other or self).value, order))

    def repeat(self, count: int) -> "Vector":
        """Return a scalar in each of `count` lanes."""
        empty = ir.VectorType(self.element, count)(ir.Undefined)
        return self._new(self.builder.insert_element(empty, self.value, I32(0))).pick([0] * count)

    def fold(self, join: "Callable[[Vector, Vector], Vector]") -> "Vector":
        """Join all lanes into a scalar, along a fixed tree."""
        rest = self
        while half := (rest.count or 0) // 2:
            rest = join(rest.pick(range(half)), rest.pick(range(half, 2 * half)))
        return rest.view(self.element, None)

    def _apply(self, instruction: str, other: "Vector | float") -> "Vector":
        if isinstance(self.element, ir.IntType):
            return self._new(getattr(self.builder, instruction)(self.value, self._operand(other)))
        # "contract" allows fused multiply-adds and nothing else.
        return self._new(getattr(self.builder, f"f{instruction}")(self.value, self._operand(other), flags=["contract"]))

    def _operand(self, other: "Vector | float") -> Any:
        return other.value if isinstance(other, Vector) else self.value.type(other)

    def _new(self, value: Any) -> "Vector":
        return Vector(self.builder, value)


class ArrayView:
    """A contiguous array that generated code reads and writes a vector at a time."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._builder, self._data = builder, context.make_array(kind)(context, builder, value).data
        self._element = context.get_data_type(kind.dtype)

    def load(self, start: Vector, count: int) -> Vector:
        return Vector(self._builder, self._builder.load(self._pointer(start, count), align=1))

    def store(self, start: Vector, vector: Vector) -> None:
        self._builder.store(vector.value, self._pointer(start, vector.count), align=1)

    def _pointer(self, start: Vector, count: int | None) -> Any:
        address = self._builder.gep(self._data, [start.value])
        return self._builder.bitcast(address, ir.VectorType(self._element, count).as_pointer())


class Variable:
    """A vector that changes in a loop."""

    def __init__(self, first: Vector) -> None:
        self._builder, self._address = first.builder, cgutils.alloca_once_value(first.builder, first.value)

    def get(self) -> Vector:
        return Vector(self._builder, self._builder.load(self._address))

    def set(self, vector: Vector) -> None:
        self._builder.store(vector.value, self._address)


def wrapped(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> list[Any]:
    """Return an intrinsic's arguments, arrays as `ArrayView` and numbers as `Vector`."""
    return [
        ArrayView(context, builder, kind, value) if isinstance(kind, types.Array) else Vector(builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def philox(key: Vector, slot: Vector, chain: Vector, clock: Vector) -> tuple[Vector, Vector]:
    """Return 128 random bits, low half first, by Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

    The counter is (slot, chain, clock), so each chain has a stream of its own, and no result depends on which thread,
    worker or device runs it, or in what order. All lanes have 64 bits, of which `slot` and `chain` use 32.
    """
    first_key, second_key = key, key >> 32
    # Only the low 32 bits of these count. The rest are cleared where they would matter.
    a, b, c, d = slot, chain, clock, clock >> 32
    for _ in range(10):
        first, second = (a & _LOW) * _MULTIPLIERS[0], (c & _LOW) * _MULTIPLIERS[1]
        a, b, c, d = (second >> 32) ^ b ^ first_key, second, (first >> 32) ^ d ^ second_key, first
        first_key, second_key = first_key + _KEY_STEPS[0], second_key + _KEY_STEPS[1]
    return (a & _LOW) | (b << 32), (c & _LOW) | (d << 32)


@generated
def random_words(_context: Any, key: Any, slot: Any, chain: Any, clock: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = philox(*wrapped(context, builder, signature, arguments))
        return context.make_tuple(builder, signature.return_type, [word.value for word in words])

    return pair_of(types.int64)(*[types.int64] * 4), generate
