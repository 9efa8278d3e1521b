"""Calling a kernel from a compiled graph, without compiling the kernel into the graph.

Numba copies a function into each of its callers and optimises it again, which for a large kernel
takes seconds for every new model. Called by name, a kernel is compiled once for each machine.
"""

import copy
import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.extending import intrinsic, register_jitable

from pymc_simplex._compile.jit import fingerprint

type ArrayKinds = tuple[tuple[str, int], ...]
"""The dtype and rank of each argument."""


@cache
def compiled(kernel: Any, kinds: ArrayKinds) -> CompileResult:
    """Compile the one version of `kernel` that takes such arrays in any layout, writable or not."""
    signature = tuple(
        numba.types.Array(numba.from_dtype(np.dtype(dtype)), rank, "A", readonly=True)
        for dtype, rank in kinds
    )
    kernel.compile(signature)
    return kernel.overloads[signature]


@cache
def linked(kernel: Any, kinds: ArrayKinds) -> tuple[Callable[..., Any], str]:
    """Return a Numba function that calls `kernel` by a name, and that name.

    The name has the fingerprints of the kernel and of this module, so it can key cached graphs.
    """
    result = compiled(kernel, kinds)
    identity = f"{kernel.__module__}.{kernel.__qualname__}{kinds}{fingerprint(__name__)}"
    declaration = copy.copy(result.fndesc)
    declaration.mangled_name = name = f"simplex_{hashlib.sha256(identity.encode()).hexdigest()}"
    llvmlite.binding.add_symbol(
        name, result.library.get_pointer_to_function(result.fndesc.mangled_name)
    )
    signature = result.signature

    @intrinsic
    def call(_: Any, arrays: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            cast = context.cast(builder, arguments[0], arrays, numba.types.Tuple(signature.args))
            unpacked = numba.core.cgutils.unpack_tuple(builder, cast)
            return context.call_internal(builder, declaration, signature, unpacked)

        return signature.return_type(arrays), generate

    def call_kernel(*arrays: Any) -> Any:
        return call(arrays)

    return register_jitable(call_kernel), name
