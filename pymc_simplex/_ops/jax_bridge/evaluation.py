"""An Op's outputs as a JAX function: from its kernel on a CPU, and else from its definition."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from pytensor.compile.mode import JAX
from pytensor.graph import Apply, FunctionGraph, clone_replace
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.jax_bridge.transposition import Arrays, Function

type Tensors = Sequence[TensorVariable]


def translate(inputs: Tensors, outputs: Tensors) -> Function:
    """Turn a part of a graph into a JAX function."""
    stand_ins = {variable: variable.type() for variable in inputs}
    graph = FunctionGraph([*stand_ins.values()], clone_replace(outputs, stand_ins), clone=False)
    JAX.optimizer.rewrite(graph)
    with jax.ensure_compile_time_eval():  # Its constants outlive the trace that asks for it.
        function = jax_funcify(graph)
    dtypes = [jax.dtypes.canonicalize_dtype(output.dtype) for output in outputs]
    return lambda *arrays: [*map(jax.numpy.asarray, function(*arrays), dtypes)]


def evaluator(node: Apply, used: Sequence[int]) -> Function:
    """Return the function from a node's inputs to its outputs at the positions in `used`."""
    on_cpu = jax.default_backend() == "cpu"

    def evaluate(*arrays: jax.Array) -> Arrays:
        if node.op.need_for_doubles and not jax.config.jax_enable_x64:
            raise ValueError(f'{node.op.need_for_doubles}, so under JAX floatX must be "float64"')
        if not on_cpu or arrays[0].size < node.op.least_size_for_kernel:
            with suppress(NotImplementedError):
                return _by_definition(node, used)(*arrays)
        return _by_kernel(node, used, arrays, on_cpu)

    return evaluate


def _by_definition(node: Apply, used: Sequence[int]) -> Function:
    outputs = node.op.definition(*node.inputs)
    return translate(node.inputs, [outputs[i].astype(node.outputs[i].dtype) for i in used])


def _by_kernel(node: Apply, used: Sequence[int], arrays: Arrays, on_cpu: bool) -> Arrays:
    kernel, dtypes = node.op.entry_point(node), [variable.dtype for variable in node.inputs]
    result_dtypes = [jax.dtypes.canonicalize_dtype(node.outputs[i].dtype) for i in used]

    def run(*inputs: Any) -> list[np.ndarray]:
        # Without `jax_enable_x64`, JAX's arrays are narrower than the graph's types.
        results = kernel(*map(np.asarray, map(np.asarray, inputs), dtypes))
        wanted = [results[i] for i in used] if len(node.outputs) > 1 else [results]
        return [*map(np.asarray, wanted, result_dtypes)]

    def fill(_: Any, buffers: Any, *inputs: Any) -> None:
        for buffer, result in zip(buffers, run(*inputs), strict=True):
            np.asarray(buffer)[...] = result

    shapes = node.op.infer_shape(node, [array.shape for array in arrays])
    types = [*map(jax.ShapeDtypeStruct, (shapes[i] for i in used), result_dtypes)]
    if on_cpu:  # Using XLA's buffers where they lie is twenty times as quick as copying them.
        return buffer_callback(fill, types, vmap_method="sequential")(*arrays)
    return jax.pure_callback(run, types, *arrays, vmap_method="sequential")
