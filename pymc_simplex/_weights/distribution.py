"""`SparseWeights`: a prior on the simplex with a stated number of nonzero entries."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import convert_shape, rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transform_value import TransformedValue
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._weights.count_prior import log_probabilities
from pymc_simplex._weights.transform import SparseWeightsTransform, is_on_simplex
from pymc_simplex._weights.unfold import Unfold, log_face_density, refuse_approximations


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
        # The first exponentials draw the count m, by the Gumbel-max trick. The positions of the m
        # largest of the second are a uniform choice of components. Their excesses over the next
        # largest are independent exponentials, and so a flat Dirichlet once they are normalised.
        last = pt.argmax(prior - pt.log(exponentials[0]), axis=-1, keepdims=True)
        descending = -pt.sort(-exponentials[1])
        following = pt.concatenate([descending[..., 1:], pt.zeros_like(descending[..., :1])], -1)
        mass = pt.maximum(exponentials[1] - pt.take_along_axis(following, last, axis=-1), 0)
        weights = (mass / mass.sum(-1, keepdims=True)).astype(pytensor.config.floatX)
        weights = pt.specify_shape(weights, exponentials.type.shape[1:])
        return cls(inputs=[rng, size, prior], outputs=[next_rng, weights])(rng, size, log_prior)


class SparseWeights(Continuous):
    r"""Weights that sum to one, with a stated prior on how many of them are not zero.

    The number :math:`m` of nonzero weights follows `count`. Given :math:`m`, every choice of which
    they are is equally likely, and they are Dirichlet(1, ..., 1):

    .. math:: p(w) = P(m) \binom{K}{m}^{-1} (m - 1)!

    As a mixture's weights they make a mixture of finite mixtures (Miller and Harrison 2018).
    `pm.sample` draws them with exact zeros; `pm.find_MAP` and `pm.fit` refuse them.

    Parameters
    ----------
    count : tensor_like of float or unnamed distribution, default ``pm.Geometric.dist(0.5)``
        Either the K probabilities of 1, ..., K, which may include zeros, or a discrete
        distribution made with ``.dist()``, which is restricted to 1, ..., K and renormalised.
        Both may depend on other random variables.
    shape, dims
        The last axis has the K weights, and any before it hold independent vectors. Neither is
        needed when `count` is a vector.

    See Also
    --------
    NutsWithJumps : The step method that `pm.sample` picks for these weights.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> with pm.Model():
    ...     w = ps.SparseWeights("w", count=[0.0, 0.7, 0.3, 0.0])
    >>> draws = pm.draw(w, draws=100, random_seed=0, mode="FAST_COMPILE")
    >>> sorted(set((draws > 0).sum(axis=-1).tolist()))
    [2, 3]
    """

    rv_type = SparseWeightsRV
    rv_op = SparseWeightsRV.rv_op

    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> TensorVariable:
        if kwargs.keys() & {"transform", "default_transform"}:
            raise ValueError(
                "SparseWeights takes no transform, since only its own reaches exact zeros; "
                "to undo label switching, use ps.relabel on the draws"
            )
        return super().__new__(cls, name, *args, **kwargs)

    @classmethod
    def dist(cls, count: Any = None, **kwargs: Any) -> TensorVariable:
        """Create the distribution without adding it to a model."""
        shape = convert_shape(kwargs.get("shape"))
        size = None if shape is None else int(pt.as_tensor(shape[-1]).eval(mode="FAST_COMPILE"))
        return super().dist([log_probabilities(count, size)], **kwargs)

    def support_point(rv: TensorVariable, *size_and_prior: TensorVariable) -> TensorVariable:
        """Equal weights on as many components as the prior allows: NUTS drops them readily."""
        log_prior = size_and_prior[-1]
        counts = np.arange(1, log_prior.type.shape[-1] + 1)
        most = pt.where(log_prior > -np.inf, counts, 0).max(-1, keepdims=True)
        return pt.broadcast_to((counts <= most) / most, rv.shape)

    def logp(value: TensorVariable, log_prior: TensorVariable) -> TensorVariable:
        """Log density with respect to the sum of the Lebesgue measures on the faces."""
        if value.owner and isinstance(value.owner.op, TransformedValue):
            source = value.owner.inputs[0].owner
            if source and isinstance(source.op, Unfold):
                refuse_approximations()
                return source.outputs[1][..., 0]  # saves NUTS from counting and checking again
        size = log_prior.type.shape[-1]
        if value.type.shape[-1:] not in [(size,), (None,)]:
            raise ValueError(f"expected {size} weights, got a value of shape {value.type.shape}")
        value = pt.specify_shape(value, (*[None] * (value.ndim - 1), size))
        count, counts = (value > 0).sum(-1, keepdims=True), np.arange(1, size + 1)
        by_count = log_prior + log_face_density(counts, size)
        density = pt.where(pt.eq(count, counts), by_count, 0).sum(-1)
        return pt.where(is_on_simplex(value), density, -np.inf).astype(pytensor.config.floatX)


@_default_transform.register(SparseWeightsRV)
def _sparse_transform(op: SparseWeightsRV, rv: TensorVariable) -> SparseWeightsTransform:
    return SparseWeightsTransform()


def is_sparse_weights(variable: TensorVariable) -> bool:
    """Tell whether a variable is `SparseWeights` itself, and not something made from them."""
    return variable.owner is not None and isinstance(variable.owner.op, SparseWeightsRV)


def log_count_prior(rv: TensorVariable) -> TensorVariable:
    """Return log P(count = 1..K) of a `SparseWeights` variable, as a graph of its parents."""
    return rv.owner.op.dist_params(rv.owner)[0]
