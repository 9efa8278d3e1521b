"""The Op for the commonest job: the log-probability of a choice under normal noise of one scale."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.tensor import TensorVariable

from pymc_simplex._kernel_op import KernelOp
from pymc_simplex._kernels.probit import DROP, FAR, flared_rule, probit, rule_size
from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.stacking import Stack

# The rule's size is fixed in a graph. Where the number of options isn't, it suits this many.
_MOST_OPTIONS = 10_000


def _log_cdf_and_hazard(z: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    left = z < 0
    tail = pt.erfcx(pt.where(left, -z, z) / math.sqrt(2)) / 2
    bell = pt.exp(-0.5 * z * z)
    factor = pt.where(left, tail, 1 - tail * bell)
    hazard = pt.where(left, 1, bell) / (math.sqrt(2 * math.pi) * factor)
    return pt.log(factor) - pt.where(left, 0.5 * z * z, 0), hazard


def _slope_and_curvature(
    e: TensorVariable, leads: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    z = e + leads
    _, hazard = _log_cdf_and_hazard(z)
    return hazard.sum(0) - e, 1 + pt.where(z < -1e4, 1, hazard * (z + hazard)).sum(0)


def _log_probability(leads: TensorVariable, options: int) -> TensorVariable:
    """Follow the kernel's rule, with rivals along the first axis and rows along the last."""
    steps, nodes = rule_size(options)
    fixed = frozen(leads)
    peak = pt.max(pt.join(0, pt.zeros((1, leads.shape[1])), -0.5 * fixed), axis=0)
    for _ in range(steps):
        slope, curvature = _slope_and_curvature(peak, fixed)
        peak += slope / curvature
    left = pt.sqrt(2 * DROP / curvature)
    fall = pt.maximum(-_slope_and_curvature(peak + left, fixed)[0], left)
    span = 2 * left + pt.sqrt(fall**2 + pt.maximum(2 * DROP - left * fall, 0)) - fall
    positions, weights = flared_rule(nodes).T[..., None]
    e = peak - left + span * positions
    terms = _log_cdf_and_hazard(e + leads[:, None])[0].sum(0) - 0.5 * e * e
    level = frozen(terms.max(0))
    mass = (weights * pt.exp(terms - level)).sum(0)
    return level + pt.log(mass * span / math.sqrt(2 * math.pi))


class Probit(KernelOp):
    """From logits (rows, options) and choices (rows,) to log-probabilities and their gradients."""

    kernel = staticmethod(probit)

    def make_node(self, x: TensorVariable, chosen: TensorVariable) -> Apply:
        return Apply(
            self, [x, chosen], [pt.tensor(dtype=x.dtype, shape=x.type.shape[:1]), x.type()]
        )

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        return [input_shapes[0][:1], input_shapes[0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True], [False, False]]

    def definition(self, x: TensorVariable, chosen: TensorVariable) -> list[TensorVariable]:
        (options,) = constant_fold([x.shape[1]], raise_not_constant=False)
        columns = x.T
        position = pt.arange(columns.shape[0])[:, None]
        own = pt.where(pt.eq(position, chosen), columns, 0).sum(0)
        offered = (chosen >= 0) & (chosen < x.shape[1]) & (own > -np.inf)
        rivals = pt.where(position[1:] > chosen, columns[1:], columns[:-1])
        leads = pt.where(offered & (rivals > -np.inf), pt.clip(own - rivals, -FAR, FAR), FAR)
        known = _MOST_OPTIONS if isinstance(options, Variable) else int(options)
        log_p = pt.where(offered, _log_probability(leads, known), -np.inf)
        log_p *= pt.where((columns < np.inf).all(0), 1, np.nan)
        return [log_p, pt.grad(None, x, known_grads={log_p: pt.ones_like(log_p)})]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        if isinstance(cotangents[1].type, DisconnectedType):
            return [cotangents[0][:, None] * outputs[1], disconnected_type()]
        return [super().pullback(inputs, outputs, cotangents)[0], disconnected_type()]

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        stack = Stack(node, batched)
        return stack.unstack(self(*stack.inputs))


@node_rewriter([Probit])
def _prefer_kernel_on_cpu(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Have JAX call the kernel, which is many times faster than XLA's code for a CPU."""
    from pymc_simplex._perturbed.jax_ops import HostProbit, OnHost, runs_on_cpu

    on_host = OnHost if fgraph.clients[node.outputs[1]] else HostProbit
    return on_host(node.op)(*node.inputs) if runs_on_cpu() else None


# Just before KernelOps are replaced by their definitions.
optdb.register("probit_on_host", dfs_rewriter(_prefer_kernel_on_cpu), "jax", position=-0.6)
