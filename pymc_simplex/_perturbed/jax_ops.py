"""What JAX needs beyond ordinary Ops. This module is imported only while a JAX graph is built."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.graph import Apply, Op, Variable
from pytensor.link.jax.dispatch import jax_funcify

from pymc_simplex._kernels.linking import compiled
from pymc_simplex._kernels.race import LOG_CHOSEN


class _JaxOp(Op):
    __props__: tuple[Any, ...] = ()

    def perform(self, node: Apply, inputs: Any, storage: Any) -> None:
        raise NotImplementedError(f"{self} runs only under JAX")

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False


class StopGradient(_JaxOp):
    """`jax.lax.stop_gradient`."""

    def make_node(self, x: Variable) -> Apply:
        return Apply(self, [x], [x.type()])

    def infer_shape(self, node: Apply, input_shapes: Any) -> Any:
        return input_shapes


@jax_funcify.register(StopGradient)
def _stop_gradient(op: StopGradient, **kwargs: Any) -> Callable[..., Any]:
    return jax.lax.stop_gradient


class OnHost(_JaxOp):
    """A `KernelOp` with outputs of doubles, whose kernel JAX calls as it is."""

    __props__ = ("op",)

    def __init__(self, op: Op) -> None:
        self.op = op

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [out.type() for out in self.op.make_node(*inputs).outputs])

    def infer_shape(self, node: Apply, input_shapes: Any) -> Any:
        return self.op.infer_shape(node, input_shapes)


@jax_funcify.register(OnHost)
def _on_host(op: OnHost, node: Apply, **kwargs: Any) -> Callable[..., Any]:
    kinds = tuple((variable.dtype, variable.ndim) for variable in node.inputs)
    run, real = compiled(op.op.kernel, kinds).entry_point, jax.dtypes.canonicalize_dtype(np.float64)

    def on_host(*inputs: Any) -> list[np.ndarray]:
        arrays = (np.asarray(array, dtype) for array, (dtype, _) in zip(inputs, kinds, strict=True))
        return [np.asarray(output, real) for output in run(*arrays)]

    def call(*inputs: Any) -> list[Any]:
        shapes = op.infer_shape(node, [np.shape(array) for array in inputs])
        types = [jax.ShapeDtypeStruct(shape, real) for shape in shapes]
        return jax.pure_callback(on_host, types, *inputs, vmap_method="sequential")

    return call


class HostRace(OnHost):
    """A `Race` on the host, with the kernel's own gradients.

    The adaptive rule's size depends on the data, and JAX's shapes can't.
    """


@jax_funcify.register(HostRace)
def _host_race(op: HostRace, node: Apply, **kwargs: Any) -> Callable[..., Any]:
    call = _on_host(op, node)
    if op.op.is_pullback:
        return call

    def forward(*inputs: Any) -> tuple[list[Any], Any]:
        if op.op.task != LOG_CHOSEN or len(inputs[3]):
            return call(*inputs), (inputs, None)
        # With one result in a row, the same pass can find the gradient for any cotangent.
        outputs = call(*inputs[:-1], jnp.ones((len(inputs[1]), 1)))
        return outputs, (None, outputs)

    def backward(kept: Any, cotangents: Any) -> tuple[Any, ...]:
        inputs, outputs = kept
        if outputs is None:
            gradients = call(*inputs[:-1], cotangents[0])[1:]
        else:
            gradients = [cotangents[0] * outputs[1], cotangents[0] * outputs[2], None]
        return None, *gradients, *[None] * (len(node.inputs) - 4)

    differentiable = jax.custom_vjp(call)
    differentiable.defvjp(forward, backward)
    return differentiable


class HostProbit(OnHost):
    """A `Probit` on the host whose second output, the gradient, is used only by JAX itself."""


@jax_funcify.register(HostProbit)
def _host_probit(op: HostProbit, node: Apply, **kwargs: Any) -> Callable[..., Any]:
    call = _on_host(op, node)

    @jax.custom_jvp
    def log_probability(x: Any, chosen: Any) -> Any:
        return call(x, chosen)[0]

    @log_probability.defjvp
    def _(inputs: Any, tangents: Any) -> tuple[Any, Any]:
        log_p, gradient = call(*inputs)
        return log_p, (gradient * tangents[0]).sum(-1)

    return lambda x, chosen: (log_probability(x, chosen), None)


def runs_on_cpu() -> bool:
    """Tell whether JAX has no accelerator."""
    return jax.default_backend() == "cpu"
