"""The base of every Op in the package: one symbolic definition and one compiled kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.replace import _vectorize_node, graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from pymc_simplex._compile.linking import ArrayKinds, compiled, linked


def _array_kinds(node: Apply) -> ArrayKinds:
    return tuple((variable.type.dtype, variable.type.ndim) for variable in node.inputs)


class KernelOp(Op):
    """An Op that a CPU runs as a kernel, and JAX on an accelerator as a graph of ordinary Ops.

    A subclass supplies `make_node`, `infer_shape`, `definition` and `kernel`. Derivatives and
    batching follow from the definition, until it overrides `pullback` or `vectorize` with
    something faster. The definition is built only when needed.
    """

    __props__: tuple[str, ...] = ()
    #: Whether JAX gets the definition on any device, and differentiates it by itself.
    is_inlined_in_jax = False
    #: Below this size of the first input, XLA runs the definition sooner than it can call a kernel.
    least_size_for_kernel = 0
    #: Why JAX must not run the Op in float32, if there is a reason.
    need_for_doubles = ""

    @property
    def kernel(self) -> Callable[..., Any]:
        """The function, compiled by `jit.kernel`, from read-only arrays to new arrays."""
        raise NotImplementedError

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        """Build the outputs from other Ops. Without this, an accelerator calls on the host."""
        raise NotImplementedError

    def entry_point(self, node: Apply) -> Callable[..., Any]:
        """Compile the kernel for a node's inputs, as Python calls it."""
        return compiled(self.kernel, _array_kinds(node)).entry_point

    def perform(self, node: Apply, inputs: Sequence[Any], storage: list[list[Any]]) -> None:
        results = self.entry_point(node)(*inputs)
        for cell, result in zip(storage, results if len(storage) > 1 else [results], strict=True):
            cell[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * len(node.outputs) for _ in node.inputs]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        # Stand-ins keep the derivatives partial when one input is a function of another.
        stand_ins = [variable.type() for variable in inputs]
        connected = {
            output.copy(): cotangent
            for output, cotangent in zip(self.definition(*stand_ins), cotangents, strict=True)
            if not isinstance(cotangent.type, DisconnectedType)
        }
        gradients = pt.grad(
            None,
            stand_ins,
            known_grads=connected,
            disconnected_inputs="ignore",
            null_gradients="return",
        )
        gradients = graph_replace(
            gradients, dict(zip(stand_ins, inputs, strict=True)), strict=False
        )
        pattern = self.connection_pattern(outputs[0].owner)
        return [
            gradient if any(links) else disconnected_type()
            for gradient, links in zip(gradients, pattern, strict=True)
        ]

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        """Apply the Op to inputs that have gained leading axes."""
        stand_ins = [variable.type() for variable in node.inputs]
        return vectorize_graph(
            self.definition(*stand_ins), dict(zip(stand_ins, batched, strict=True))
        )


@_vectorize_node.register(KernelOp)
def _vectorize(op: KernelOp, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
    if all(new.ndim == old.ndim for new, old in zip(batched, node.inputs, strict=True)):
        return op.make_node(*batched).outputs
    return op.vectorize(node, *batched)


@register_funcify_and_cache_key(KernelOp)
def _numba_kernel(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], str]:
    return linked(op.kernel, _array_kinds(node))


@node_rewriter([KernelOp])
def _inline_definition(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    return node.op.definition(*node.inputs) if node.op.is_inlined_in_jax else None


@node_rewriter([KernelOp])
def _hand_to_jax(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable]:
    from pymc_simplex._ops.jax_bridge import in_jax

    used = [i for i, output in enumerate(node.outputs) if fgraph.clients[output]]
    return {node.outputs[i]: new for i, new in zip(used, in_jax(node, used), strict=True)}


# First, so that definitions are optimised like any graph; then again for Ops lifted out of loops.
optdb.register("inline_simplex_ops", dfs_rewriter(_inline_definition), "jax", position=-0.5)
optdb.register("inline_lifted_simplex_ops", dfs_rewriter(_inline_definition), "jax", position=49.5)
# Last, when it is known which outputs are used.
optdb.register("simplex_ops_in_jax", dfs_rewriter(_hand_to_jax), "jax", position=120)
