"""The fused likelihood of a Gaussian mixture, and the rewrites that put it to best use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_stabilize
from pytensor.tensor.shape import Reshape

from pymc_simplex._mixture.gaps import RefuseGaps, is_complete
from pymc_simplex._mixture.kernels.gaussian_mixture import D_X, ROWS, TOTAL, gaussian_mixture
from pymc_simplex._mixture.kernels.missing import incomplete_gaussian_mixture
from pymc_simplex._mixture.log_sum import mix, on_simplex
from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.normalizer import as_matrix, broadcast_rows

WEIGHTS_CONSTRAINT = "weights >= 0, sum(weights) == 1"
_EVERYTHING = pt.constant(0b111111, dtype="int64")


def gaussian_logp(
    x: TensorVariable, mean: TensorVariable, cov: TensorVariable, complete: bool
) -> tuple[TensorVariable, TensorVariable]:
    """Return broadcast log densities, and whether every covariance is positive definite.

    Unless `x` is known to be `complete`, its NaN entries are marginalised.
    """
    deviation, n_features = x - mean, x.shape[-1]
    identity = pt.eye(cov.shape[-1])
    if not complete:
        # A missing feature becomes an independent unit normal, observed at its mean.
        seen = ~pt.isnan(x)
        deviation, n_features = pt.where(seen, pt.where(seen, x, 0) - mean, 0), seen.sum(-1)
        cov = pt.where(seen[..., None] & seen[..., None, :], cov, identity)
    if x.type.shape[-1] == 1:
        scales = pt.sqrt(cov[..., 0])
        white = deviation / scales
    else:
        lower = pt.linalg.cholesky((cov + cov.mT) / 2)
        scales = pt.diagonal(lower, axis1=-2, axis2=-1)
        whitener = pt.linalg.solve_triangular(lower, identity, lower=True, b_ndim=2)
        if cov.ndim > 2 and cov.type.broadcastable[-3] and deviation.ndim == cov.ndim - 1:
            white = deviation @ whitener[..., 0, :, :].mT  # One product serves all the rows.
        else:
            white = (whitener * deviation[..., None, :]).sum(-1)
    log_peak = -pt.log(scales).sum(-1) - n_features * np.log(2 * np.pi) / 2
    return log_peak - (white**2).sum(-1) / 2, pt.all(scales > 0)


class GaussianMixture(KernelOp):
    """Each row's log density, the sum of these times `scale`, and the gradients of that sum.

    The inputs and outputs are those of the kernel. Until compilation every output is `wanted`.
    """

    __props__ = ("complete",)

    def __init__(self, complete: bool) -> None:
        self.complete = complete

    @property
    def kernel(self) -> Callable[..., Any]:
        return gaussian_mixture if self.complete else incomplete_gaussian_mixture

    def make_node(self, *inputs: TensorVariable) -> Apply:
        x, w, mean, cov, _, wanted = inputs
        bits = wanted.data if isinstance(wanted, Constant) else _EVERYTHING.data
        # A result by row that is not wanted has no rows.
        rows, d_x = (
            pt.tensor(dtype="float64", shape=shape if bits >> bit & 1 else (None, *shape[1:]))
            for bit, shape in [(ROWS, x.type.shape[:1]), (D_X, x.type.shape)]
        )
        return Apply(self, inputs, [rows, pt.dscalar(), d_x, w.type(), mean.type(), cov.type()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[0][:1], (), *shapes[:4]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * 6] * 4 + [[False] + [True] * 5, [False] * 6]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        x, w, mean, cov = arguments = [variable.copy() for variable in inputs[:4]]
        logps, definite = gaussian_logp(x, mean[:, None], cov[:, None], self.complete)
        rows = pt.where(on_simplex(w) & definite, mix(w, logps), -np.inf)
        if self.complete:
            rows += RefuseGaps().definition(x)[0]
        total = (inputs[4] * rows).sum()
        return [rows, total, *pt.grad(total, arguments)]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        *arguments, scale, _ = inputs
        used = [i for i, c in enumerate(cotangents) if not isinstance(c.type, DisconnectedType)]
        if used == [ROWS]:
            gradients = self(*arguments, cotangents[ROWS].astype("float64"), _EVERYTHING)[D_X:]
            return [*gradients, disconnected_type(), disconnected_type()]
        if used == [TOTAL] and scale.type.shape == (1,):
            gradients = [*outputs[D_X:], outputs[ROWS].sum(keepdims=True)]
            return [*(cotangents[TOTAL] * gradient for gradient in gradients), disconnected_type()]
        return [*super().pullback(inputs, outputs, cotangents)[:-1], disconnected_type()]


def fused_logp(
    x: TensorVariable, w: TensorVariable, mean: TensorVariable, cov: TensorVariable
) -> TensorVariable:
    """Return the log density of `x` (..., D) given `w` (..., K), `mean` (K, D) and `cov` (K, D, D).

    A `cov` of length one serves every component.
    """
    rank = max(x.ndim, w.ndim, 2)
    op, is_scalar = GaussianMixture(is_complete(x)), max(x.ndim, w.ndim) == 1
    x, w = pt.atleast_Nd(x, n=rank), pt.atleast_Nd(w, n=rank)
    w = check_parameters(w.astype("float64"), on_simplex(w), msg=WEIGHTS_CONSTRAINT)
    if not all(w.type.broadcastable[:-1]):
        x, w = broadcast_rows(x, w)
    arguments = (table.astype("float64") for table in (as_matrix(x), as_matrix(w), mean, cov))
    rows = op(*arguments, pt.constant(np.ones(1)), _EVERYTHING)[ROWS]
    if rank > 2:
        return rows.reshape(tuple(x.shape)[:-1])
    return rows.squeeze(0) if is_scalar else rows


@register_stabilize
@node_rewriter([Sum])
def fuse_sum_of_rows(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    """Read a sum over rows from the kernel. Samplers do this before they differentiate."""
    [rows], [total] = node.inputs, node.outputs
    while rows.owner and isinstance(rows.owner.op, Reshape | DimShuffle):
        rows = rows.owner.inputs[0]
    source = rows.owner
    if total.ndim or not source or not isinstance(source.op, GaussianMixture) or rows.index != ROWS:
        return None
    x, w, mean, cov, *_ = source.inputs
    if w.owner and w.owner.op == CheckParameterValue(WEIGHTS_CONSTRAINT, True):
        w = w.owner.inputs[0]  # The kernel makes this check itself, for a fraction of the cost.
    outputs = source.op(x, w, mean, cov, pt.constant(np.ones(1)), _EVERYTHING)
    return [outputs[TOTAL].astype(total.dtype)]


@node_rewriter([GaussianMixture])
def skip_unused_outputs(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Spare the kernel the work and memory of results that nothing reads."""
    used = [i for i, output in enumerate(node.outputs) if fgraph.clients[output]]
    wanted = pt.constant(sum(1 << i for i in used), dtype="int64")
    if wanted.equals(node.inputs[-1]):
        return None
    outputs = node.op(*node.inputs[:-1], wanted)
    return {node.outputs[i]: outputs[i] for i in used}


# After the last merge, so that no later rewrite finds a use for an output that is left unfilled.
optdb.register(
    "skip_unused_mixture_outputs", dfs_rewriter(skip_unused_outputs), "fast_run", position=101
)
