"""`SparseWeights`: a prior on the simplex with a stated number of nonzero entries."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import convert_shape, rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param
from scipy.special import gammaln

from pymc_simplex._normalizer import broadcast_rows
from pymc_simplex._sparse_weights.count_prior import log_probabilities
from pymc_simplex._sparse_weights.transform import SparseWeightsTransform


def log_face_densities(size: int) -> np.ndarray:
    """For each count 1..K, the log density of a flat Dirichlet on a uniformly chosen face."""
    counts = np.arange(1, size + 1)
    return gammaln(counts) + gammaln(counts + 1) + gammaln(size - counts + 1) - gammaln(size + 1)


class SparseWeightsRV(SymbolicRandomVariable):
    """The random variable, whose one parameter is the normalised log P(count = 1..K)."""

    name = "sparse_weights"
    extended_signature = "[rng],[size],(k)->[rng],(k)"
    _print_name = ("SparseWeights", "\\operatorname{SparseWeights}")

    @classmethod
    def rv_op(cls, log_prior: TensorVariable, *, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        prior = log_prior.type()
        batch = tuple(prior.shape)[:-1] if rv_size_is_none(size) else tuple(size)
        next_rng, exponentials = pt.random.exponential(
            size=(2, *batch, prior.type.shape[-1]), rng=rng, return_next_rng=True
        )
        # The winner of a race of exponential clocks is a categorical draw. Ranks are independent
        # of order statistics, and what the largest exponentials have left over the next is again
        # exponential, so one more vector gives both the face and the Dirichlet.
        last = pt.argmax(prior - pt.log(exponentials[0]), axis=-1, keepdims=True)
        descending = -pt.sort(-exponentials[1])
        following = pt.concatenate([descending[..., 1:], pt.zeros_like(descending[..., :1])], -1)
        mass = pt.maximum(exponentials[1] - pt.take_along_axis(following, last, axis=-1), 0)
        weights = (mass / mass.sum(-1, keepdims=True)).astype(pytensor.config.floatX)
        weights = pt.specify_shape(weights, exponentials.type.shape[1:])
        return cls(inputs=[rng, size, prior], outputs=[next_rng, weights])(rng, size, log_prior)


class SparseWeights(Continuous):
    """Weights that sum to one, with a prior on how many are not zero."""

    rv_type = SparseWeightsRV
    rv_op = SparseWeightsRV.rv_op

    @classmethod
    def dist(cls, count: Any = None, **kwargs: Any) -> TensorVariable:
        """Create the distribution without adding it to a model."""
        shape = convert_shape(kwargs.get("shape"))
        size = None
        if shape is not None:
            size = int(pt.as_tensor(shape[-1]).eval(mode="FAST_COMPILE"))
            if size < 1:
                raise ValueError(f"SparseWeights needs at least one weight, got shape {size}")
        if count is None:
            count = pm.Geometric.dist(0.5)
        return super().dist([log_probabilities(count, size)], **kwargs)

    def support_point(rv: TensorVariable, *size_and_prior: TensorVariable) -> TensorVariable:
        """Equal weights on as many components as the prior allows: NUTS drops them readily."""
        log_prior = size_and_prior[-1]
        counts = np.arange(1, log_prior.type.shape[-1] + 1)
        most = pt.where(log_prior > -np.inf, counts, 0).max(-1, keepdims=True)
        return pt.broadcast_to((counts <= most) / most, rv.shape)

    def logp(value: TensorVariable, log_prior: TensorVariable) -> TensorVariable:
        """Log density with respect to the sum of the Lebesgue measures on the faces."""
        table = log_prior + log_face_densities(log_prior.type.shape[-1])
        if max(value.ndim, table.ndim) > 1:
            value, table = broadcast_rows(value, table)
        last = (value > 0).sum(-1, keepdims=True) - 1
        on_simplex = (value >= 0).all(-1) & (abs(value.sum(-1) - 1) < 1e-5)
        density = pt.take_along_axis(table, last, axis=-1).squeeze(-1)
        return pt.where(on_simplex, density, -np.inf).astype(value.dtype)


@_default_transform.register(SparseWeightsRV)
def _sparse_transform(op: SparseWeightsRV, rv: TensorVariable) -> SparseWeightsTransform:
    model = pm.Model.get_context(error_if_none=False)
    return SparseWeightsTransform(model and model.root)


def log_count_prior(rv: TensorVariable) -> TensorVariable:
    """Return log P(count = 1..K) of a `SparseWeights` variable, as a graph of its parents."""
    return rv.owner.op.dist_params(rv.owner)[0]
