"""Giving JAX an Op's own pullback. NumPyro gets only the forward graph, and differentiates that."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import pytensor.tensor as pt
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from pytensor.graph import Apply, ancestors, graph_replace
from pytensor.link.jax.ops import JAXOp
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.jax_bridge.evaluation import Tensors, evaluator, translate
from pymc_simplex._ops.jax_bridge.transposition import Arrays, Function, linear_map


def in_jax(node: Apply, used: Sequence[int]) -> list[TensorVariable]:
    """Return stand-ins for a `KernelOp`'s outputs at the positions in `used`."""
    template = node.op.make_node(*(variable.type() for variable in node.inputs))
    connected = [any(row[i] for i in used) for row in node.op.connection_pattern(template)]
    evaluate = evaluator(template, used)

    @jax.custom_jvp
    def function(*arrays: jax.Array) -> Arrays:
        return tuple(evaluate(*arrays))

    @partial(function.defjvp, symbolic_zeros=True)
    def _(arrays: Arrays, tangents: Any) -> tuple[Arrays, Arrays]:
        moving = [i for i, t in enumerate(tangents) if connected[i] and type(t) is not SymbolicZero]
        if not moving:
            outputs = function(*arrays)
            return outputs, zero_from_primal(outputs, symbolic_zeros=True)
        forward, maps = _linearize(template, used, moving)
        results = forward(*arrays)
        outputs, kept = tuple(results[: len(used)]), [*arrays, *results[len(used) :]]
        return outputs, tuple(linear_map(maps, kept, [tangents[i] for i in moving], outputs))

    types = [variable.type for variable in node.inputs], [node.outputs[i].type for i in used]
    return JAXOp(*types, function, str(node.op))(*node.inputs, return_list=True)


def _linearize(
    node: Apply, used: Sequence[int], moving: Sequence[int]
) -> tuple[Function, tuple[Function, Function]]:
    """Return a forward pass that keeps what the pullback reads, and the two linear maps."""
    outputs, inputs = [node.outputs[i] for i in used], [node.inputs[i] for i in moving]
    cotangents, tangents = ([variable.type() for variable in side] for side in (outputs, inputs))
    gradients = _pull_back(outputs, cotangents, inputs)
    by_products = [
        variable
        for variable in ancestors(gradients)
        if variable.owner
        and type(variable.owner.op) is type(node.op)
        and set(cotangents).isdisjoint(ancestors([variable]))
    ]
    kept = [*node.inputs, *by_products]

    def push_forward(*arrays: jax.Array) -> Arrays:
        """Build this map only when it is called, which samplers never do."""
        pushed = _pull_back(gradients, tangents, cotangents)
        zeros = {c: output.zeros_like() for c, output in zip(cotangents, outputs, strict=True)}
        return translate([*kept, *tangents], graph_replace(pushed, zeros, strict=False))(*arrays)

    maps = push_forward, translate([*kept, *cotangents], gradients)
    return translate(node.inputs, [*outputs, *by_products]), maps


def _pull_back(outputs: Tensors, cotangents: Tensors, inputs: Tensors) -> list[TensorVariable]:
    # Without the copies, PyTensor would drop what flows from one output through another.
    known = {output.copy(): c for output, c in zip(outputs, cotangents, strict=True)}
    gradients = pt.grad(None, inputs, known_grads=known, disconnected_inputs="ignore")
    return [gradient.astype(x.dtype) for gradient, x in zip(gradients, inputs, strict=True)]
