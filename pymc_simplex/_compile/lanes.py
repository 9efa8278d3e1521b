"""`Lanes`: 32 doubles that kernels compute with as if they were one number.

LLVM vectorises only simple innermost loops, and gives up silently. Arithmetic on `Lanes` is vector
code by construction, on any processor, and a running sum stays in registers across nested loops.
Operators, `abs` and comparisons work, and a scalar operand is repeated in every lane.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32

type Lanes = Any
type Mask = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_WORDS = ir.VectorType(ir.IntType(64), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)


class _VectorType(types.Type):
    """The Numba type of `Lanes` and of the `Mask` that comparing them gives."""


_lanes, _mask = _VectorType("Lanes"), _VectorType("Mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _DOUBLES if vector_type == _lanes else _BITS)


def _positions(positions: Sequence[int]) -> ir.Constant:
    return ir.VectorType(ir.IntType(32), len(positions))(list(positions))


def _take(builder: ir.IRBuilder, vector: ir.Value, positions: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, _positions(positions))


def _repeat(builder: ir.IRBuilder, double: ir.Value) -> ir.Value:
    first = builder.insert_element(_DOUBLES(None), double, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _code_generator(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """Adapt `emit(builder, *vectors)` to Numba, repeating scalar arguments in every lane."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        def widen(value: ir.Value, value_type: types.Type) -> ir.Value:
            if isinstance(value_type, _VectorType):
                return value
            return _repeat(builder, context.cast(builder, value, value_type, types.float64))

        return emit(builder, *map(widen, arguments, signature.args))

    return generate


def _define_operator(
    function: Callable[..., Any], operand: _VectorType, result: _VectorType, emit: Any
) -> None:
    def result_type(left: types.Type, right: types.Type = operand) -> _VectorType | None:
        fits = all(side == operand or isinstance(side, types.Number) for side in (left, right))
        return result if fits and operand in (left, right) else None

    unary = function in (operator.neg, operator.invert, abs)
    typer = (lambda x: result if x == operand else None) if unary else result_type
    type_callable(function)(lambda _: typer)
    pairs = [(operand, operand), (operand, types.Number), (types.Number, operand)]
    for operands in [(operand,)] if unary else pairs:
        lower_builtin(function, *operands)(_code_generator(emit))


def _llvm(name: str, builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, [vector])


def _compare(symbol: str, builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _emit = partial(getattr(ir.IRBuilder, _instruction), flags=["contract"])
    _define_operator(getattr(operator, _name), _lanes, _lanes, _emit)
    _define_operator(getattr(operator, f"i{_name}"), _lanes, _lanes, _emit)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define_operator(getattr(operator, _name), _lanes, _mask, partial(_compare, _symbol))
_define_operator(operator.neg, _lanes, _lanes, ir.IRBuilder.fneg)
_define_operator(abs, _lanes, _lanes, partial(_llvm, "fabs"))
_define_operator(operator.and_, _mask, _mask, ir.IRBuilder.and_)
_define_operator(operator.or_, _mask, _mask, ir.IRBuilder.or_)
_define_operator(operator.invert, _mask, _mask, lambda b, mask: b.xor(mask, _BITS([1] * WIDTH)))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    """Point at `array[index]`. Under NUMBA_BOUNDSCHECK, check the first and the last lane."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True))
    else:
        parts = [(arguments[1], index_type)]
    *outer, start = (context.cast(builder, part, kind, types.intp) for part, kind in parts)
    point_at = partial(
        cgutils.get_item_pointer,
        *(context, builder, array_type, array),
        boundscheck=context.enable_boundscheck,
    )
    point_at([*outer, builder.add(start, start.type(WIDTH - 1))])
    return builder.bitcast(point_at([*outer, start]), _DOUBLES.as_pointer())


def _is_addressable(array: Any, index: Any) -> bool:
    rank = len(index) if isinstance(index, types.BaseTuple) else 1
    return (array.dtype, array.layout, array.ndim) == (types.float64, "C", rank)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read WIDTH entries of a C-ordered float64 array, from `array[index]` on."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_DOUBLES)

    return (_lanes(array, index), generate) if _is_addressable(array, index) else None


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    """Overwrite WIDTH entries of a C-ordered float64 array, from `array[index]` on."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return (types.none(array, index, _lanes), generate) if _is_addressable(array, index) else None


@intrinsic
def repeat(_: Any, scalar: Any) -> Any:
    """Put one number in every lane."""
    return _lanes(scalar), _code_generator(lambda builder, vector: vector)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return 0, 1, ..., WIDTH - 1."""
    return _lanes(), _code_generator(lambda builder: _DOUBLES([float(i) for i in range(WIDTH)]))


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane."""
    return _lanes(_mask, if_true, if_false), _code_generator(ir.IRBuilder.select)


def _extreme(symbol: str, builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the larger in each lane, or `right` where either is NaN."""
    return _lanes(left, right), _code_generator(partial(_extreme, ">"))


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Return the smaller in each lane, or `right` where either is NaN."""
    return _lanes(left, right), _code_generator(partial(_extreme, "<"))


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """Take the square root of each lane."""
    return _lanes(x), _code_generator(partial(_llvm, "sqrt"))


@intrinsic
def polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """Evaluate a polynomial from a tuple of floats that runs from the highest power down."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        terms = [_repeat(builder, each) for each in cgutils.unpack_tuple(builder, arguments[0])]
        # Half of the lanes at a time, since AVX2 has too few registers for all of them.
        halves = []
        for start in (0, WIDTH // 2):
            positions = range(start, start + WIDTH // 2)
            point, result, *rest = (_take(builder, v, positions) for v in [arguments[1], *terms])
            for term in rest:
                product = builder.fmul(result, point, flags=["contract"])
                result = builder.fadd(product, term, flags=["contract"])
            halves.append(result)
        return builder.shuffle_vector(*halves, _positions(range(WIDTH)))

    return _lanes(types.UniTuple(types.float64, len(coefficients)), _lanes), generate


def _fold(combine: Callable[..., ir.Value], builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """Combine the two halves of a vector until one number is left."""
    while (half := vector.type.count // 2) > 0:
        low, high = (_take(builder, vector, range(start, start + half)) for start in (0, half))
        vector = combine(builder, low, high)
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic
def total(_: Any, x: Any) -> Any:
    """Add up the lanes."""
    return types.float64(_lanes), _code_generator(partial(_fold, ir.IRBuilder.fadd))


@intrinsic
def largest(_: Any, x: Any) -> Any:
    """Return the largest of lanes that hold no NaN."""
    return types.float64(_lanes), _code_generator(partial(_fold, partial(_extreme, ">")))


@intrinsic
def any_of(_: Any, mask: Any) -> Any:
    """Tell whether any lane is true."""

    def emit(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
        word = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(bits, word), word(0))

    return types.boolean(_mask), _code_generator(emit)


@intrinsic
def shift_bits(_: Any, x: Any, places: Any) -> Any:
    """Shift each lane's bit pattern left by a constant number of places, or right if negative."""
    if not isinstance(places, types.IntegerLiteral):
        return None

    def emit(builder: ir.IRBuilder, vector: ir.Value, _: ir.Value) -> ir.Value:
        shift = builder.shl if places.literal_value > 0 else builder.lshr
        words = shift(builder.bitcast(vector, _WORDS), _WORDS([abs(places.literal_value)] * WIDTH))
        return builder.bitcast(words, _DOUBLES)

    return _lanes(_lanes, places), _code_generator(emit)


@intrinsic
def merge_bits(_: Any, left: Any, right: Any) -> Any:
    """Take the bitwise or of two bit patterns."""

    def emit(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
        words = (builder.bitcast(vector, _WORDS) for vector in vectors)
        return builder.bitcast(builder.or_(*words), _DOUBLES)

    return _lanes(left, right), _code_generator(emit)
