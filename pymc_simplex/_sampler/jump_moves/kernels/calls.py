"""Calling a model's compiled log probability from a kernel that was compiled without it."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR = types.float64[::1]
ARGUMENTS = (types.UniTuple(VECTOR, 1),)  # PyTensor compiles functions of `*args`
# Arrays of every layout have the same representation, so this describes any vector.
_RETURNED = types.UniTuple(types.float64[:], 1)


@intrinsic
def call(_: Any, address: Any, vector: Any) -> Any:
    """Call the Numba function at `address`, which takes and returns a tuple of one vector."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(_RETURNED, ARGUMENTS).as_pointer()
        packed = context.make_tuple(builder, ARGUMENTS[0], arguments[1:])
        status, returned = convention.call_function(
            builder, builder.inttoptr(arguments[0], pointer), _RETURNED, ARGUMENTS, [packed]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return builder.extract_value(returned, 0)

    return _RETURNED.dtype(types.intp, VECTOR), generate
