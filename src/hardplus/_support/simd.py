"""What the numba kernels share: compiler settings, SIMD vectors written as arithmetic, and random numbers."""

import inspect
import logging
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba.core import cgutils, event, types
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])

I16, I32, I64 = (ir.IntType(width) for width in (16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()
_LOW, _MULTIPLIERS, _KEY_STEPS = 0xFFFFFFFF, (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)

# ln 2 in two parts; the first has 21 bits, so its product with an exponent is exact.
LN2_COARSE, LN2_FINE = 0.6931471824645996, -1.904654299957768e-09
# Adding this to a float64 rounds it to a whole number, which is then in the low bits.
ROUNDER = 1.5 * 2.0**52
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))

# numba's cache watches a function's own file only, so a checksum of this one goes into its name.
_SHARED = zlib.crc32(Path(__file__).read_bytes())
# The kernels allocate nothing, and so need no reference counts for threads to fight over.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _register_bytes() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 64 if "+avx512f" in features else 32


REGISTER_BYTES = _register_bytes()


class _Notice(event.Listener):  # type: ignore[misc]
    """numba calls this when it compiles a function, and not when it finds one in its cache."""

    def on_start(self, compiling: Any) -> None:
        if str(compiling.data["dispatcher"].py_func.__module__).startswith("hardplus."):
            logging.getLogger("hardplus.kernels").info(
                "Compiling kernels for this processor. Later jobs will start at once."
            )

    def on_end(self, compiling: Any) -> None:
        pass


cast(Any, event).register("numba:compile", _Notice())


def compiled(function: _Function) -> _Function:
    """Compile a kernel that Python calls."""
    return _cached(function, _OPTIONS)


def allocating(function: _Function) -> _Function:
    """Compile a kernel that makes arrays of its own, and whose multiplications and additions may fuse."""
    return _cached(function, _OPTIONS | {"_nrt": True, "fastmath": {"contract"}})


def _cached(function: _Function, options: dict[str, Any]) -> _Function:
    function.__qualname__ += f"_{_SHARED:x}"
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is no writable folder for the cache
        return cast(_Function, numba.njit(**options)(function))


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

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._apply("div", other)

    def __neg__(self) -> "Vector":
        return self._new(self.builder.fneg(self.value))

    def __and__(self, other: "Vector | int") -> "Vector":
        return self._apply("and_", other)

    def __or__(self, other: "Vector | int") -> "Vector":
        return self._apply("or_", other)

    def __xor__(self, other: "Vector | int") -> "Vector":
        return self._apply("xor", other)

    def __lshift__(self, other: int) -> "Vector":
        return self._apply("shl", other)

    def __rshift__(self, other: "Vector | int") -> "Vector":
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

    def times_plus(self, factor: "Vector", addend: "Vector") -> "Vector":
        """Multiply and add in one instruction, even where the product has another use."""
        kind, name = self.value.type, f"llvm.fmuladd.v{self.count}{self.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(self.builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return self._new(self.builder.call(function, [self.value, factor.value, addend.value]))

    def larger(self, other: "Vector | float") -> "Vector":
        return self.compare(">", other).choose(self, other)

    def smaller(self, other: "Vector | float") -> "Vector":
        return self.compare("<", other).choose(self, other)

    def choose(self, if_true: "Vector", if_false: "Vector | float") -> "Vector":
        return self._new(self.builder.select(self.value, if_true.value, if_true._operand(if_false)))

    def mask(self) -> "Vector":
        """Return the lanes of a comparison as the bits of one integer, the first lane lowest."""
        return self._new(self.builder.zext(self.view(ir.IntType(self.count), None).value, I64))

    def trailing_zeros(self) -> "Vector":
        return self._new(self.builder.cttz(self.value, ir.IntType(1)(0)))

    def exp(self) -> "Vector":
        """Return e^x in float64 to a few ulps for x <= 700, and no less than e^-700."""
        x = self.larger(-700.0)
        rounded = x * (1 / math.log(2)) + ROUNDER
        power = rounded - ROUNDER
        rest = (x - power * LN2_COARSE) - power * LN2_FINE
        # Estrin's scheme: Horner's would be one long chain, and the loop would wait on it.
        c, square = _TAYLOR, rest * rest
        fourth = square * square
        low, middle, high = ((rest * c[k + 1] + c[k]) + (rest * c[k + 3] + c[k + 2]) * square for k in (1, 5, 9))
        series = rest * (low + fourth * (middle + fourth * high)) + c[0]
        return (series.view(I64, self.count) + (rounded.view(I64, self.count) << 52)).view(F64, self.count)

    def polynomial(self, coefficients: Sequence[float]) -> "Vector":
        """Return the sum of coefficients[k] * self^k."""
        total = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total * self + coefficient
        return total

    def convert(self, instruction: str, element: Any) -> "Vector":
        kind = ir.VectorType(element, self.count) if self.count else element
        return self._new(getattr(self.builder, instruction)(self.value, kind))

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
        array = context.make_array(kind)(context, builder, value)
        self._builder, self._data, self.size = builder, array.data, Vector(builder, array.nitems)
        self._element = context.get_data_type(kind.dtype)

    def __getitem__(self, place: Vector | int) -> Vector:
        return self.load(place, None)

    def load(self, start: Vector | int, count: int | None) -> Vector:
        return Vector(self._builder, self._builder.load(self._pointer(start, count), align=1))

    def filled(self, number: float, count: int) -> Vector:
        """Return a constant vector of this array's type."""
        return Vector(self._builder, ir.VectorType(self._element, count)(number))

    def store(self, start: Vector | int, vector: Vector) -> None:
        self._builder.store(vector.value, self._pointer(start, vector.count), align=1)

    def add(self, start: Vector | int, vector: Vector) -> None:
        self.store(start, self.load(start, vector.count) + vector)

    def prefetch(self, place: Vector) -> None:
        """Begin to read a line into the second cache."""
        address = self._builder.bitcast(self._pointer(place, None), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(self._builder.module, kind, "llvm.prefetch.p0")
        self._builder.call(function, [address, I32(0), I32(2), I32(1)])

    def _pointer(self, start: Vector | int, count: int | None) -> Any:
        address = self._builder.gep(self._data, [I64(start) if isinstance(start, int) else start.value])
        return self._builder.bitcast(address, ir.VectorType(self._element, count).as_pointer()) if count else address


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


def vectorised(returns: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let kernels call a function of `ArrayView`s and `Vector`s. It runs once, and emits code in the caller's place."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            result = function(*wrapped(context, builder, signature, arguments))
            return None if result is None else result.value

        def typer(_context: Any, *kinds: Any) -> Any:
            return (returns or types.void)(*map(unliteral, kinds)), generate

        names = "_context", *inspect.signature(function).parameters
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        cast(Any, typer).__signature__ = inspect.Signature(parameters)
        return generated(typer)

    return decorate


def loop(start: Vector | int, stop: Vector, step: int = 1) -> Iterator[Vector]:
    """Emit the body of a Python `for` as a loop over this range."""
    first = I64(start) if isinstance(start, int) else start.value
    with cgutils.for_range_slice(stop.builder, first, stop.value, I64(step)) as (index, _):
        yield Vector(stop.builder, index)


def when(flags: Vector) -> Any:
    """Emit the body of a Python `with` for the case that this integer is not zero."""
    return flags.builder.if_then(cgutils.is_true(flags.builder, flags.value))


@vectorised(types.float64)
def exp(number: Vector) -> Vector:
    """Unlike libm's, it lets a plain loop vectorise."""
    return number.exp()


@vectorised(types.int64)
def bits_of(number: Vector) -> Vector:
    return number.view(I64, None)


@vectorised(types.float64)
def float_of(bits: Vector) -> Vector:
    return bits.view(F64, None)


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
