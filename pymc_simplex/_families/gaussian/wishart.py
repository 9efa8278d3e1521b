"""Wishart and inverse Wishart variables with a real shape, a rate and a batch axis.

PyMC's own Wishart takes only whole degrees of freedom and has no inverse.
"""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.multivariate import multigammaln
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.pytensorf import normalize_rng_param
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._families.gaussian.kernels.log_cholesky import expand_log_cholesky
from pymc_simplex._families.variables import ArrayTransform
from pymc_simplex._ops.kernel_op import KernelOp


def _gram(factor: Any) -> Any:
    """Return `factor @ factor.mT`, without BLAS."""
    return (factor[..., :, None, :] * factor[..., None, :, :]).sum(-1)


def _half_log_determinant(factor: TensorVariable) -> TensorVariable:
    return pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(-1)


class LogCholesky(ArrayTransform):
    """Packs the Cholesky factor: the log of each diagonal entry, and its row divided by it.

    A change of a feature's units only shifts one coordinate. Under PyMC's `CholeskyCovTransform`
    it rescales a whole row, and in units of 1e3 or 1e-4 NUTS then takes a hundred times the steps.
    """

    name = "cholesky"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.tril_indices(size)
        self.on_diagonal = self.rows == self.columns
        self.below = np.tri(size, k=-1)
        self.places = np.zeros((size, size), int)
        self.places[self.rows, self.columns] = np.arange(len(self.rows))

    def pack(self, value: Any, xp: Any = np) -> Any:
        factor = xp.linalg.cholesky(value)
        diagonal = factor[..., self.rows, self.rows]
        ratios = factor[..., self.rows, self.columns] / diagonal
        return xp.where(self.on_diagonal, xp.log(diagonal), ratios)

    def unpack(self, coordinates: Any, xp: Any = np) -> Any:
        unit = coordinates[..., self.places] * self.below + np.eye(len(self.below))
        return _gram(xp.exp(coordinates[..., self.places.diagonal()])[..., None] * unit)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        expand = ExpandLogCholesky(len(self.below))
        matrices = expand(value[None])[0] if value.ndim == 1 else expand(value)
        return matrices.astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        size = len(self.below)
        return size * np.log(2) + (size + 1) * (value * self.on_diagonal).sum(-1)


class ExpandLogCholesky(KernelOp):
    """The inverse of `LogCholesky` for a stack of matrices.

    PyMC compiles it for every model, just to record the draws. As a kernel it takes no time.
    """

    __props__ = ("size",)
    kernel = staticmethod(expand_log_cholesky)

    def __init__(self, size: int) -> None:
        self.size = size

    def make_node(self, packed: TensorVariable) -> Apply:
        count, _ = packed.type.shape
        return Apply(self, [packed], [pt.dtensor3(shape=(count, self.size, self.size))])

    def infer_shape(self, node: Apply, input_shapes: Any) -> list[Any]:
        return [(input_shapes[0][0], self.size, self.size)]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return [LogCholesky(self.size).unpack(inputs[0], pt)]


class WishartRV(SymbolicRandomVariable):
    """The law with density proportional to `|X|^(shape - (D + 1) / 2) exp(-trace(rate X))`."""

    name = "rate_wishart"
    extended_signature = "[rng],[size],(),(d,d)->[rng],(d,d)"
    _print_name = ("Wishart", "\\operatorname{Wishart}")

    @classmethod
    def rv_op(cls, shape: Any, rate: TensorVariable, *, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        inner_shape, inner_rate = shape.type(), rate.type()
        features = rate.type.shape[-1]
        batch = () if rv_size_is_none(size) else tuple(size)
        next_rng, gammas = pt.random.gamma(
            inner_shape - np.arange(features)[::-1] / 2,
            scale=1.0,
            size=(*batch, features),
            rng=rng,
            return_next_rng=True,
        )
        next_rng, normals = pt.random.normal(
            0, np.sqrt(0.5), size=(*batch, features, features), rng=next_rng, return_next_rng=True
        )
        bartlett = normals * np.tri(features, k=-1) + pt.sqrt(gammas)[..., None] * np.eye(features)
        draw = _gram(cls.factor(bartlett, pt.linalg.cholesky(inner_rate)))
        draw = pt.specify_shape(draw, normals.type.shape).astype(pytensor.config.floatX)
        op = cls(inputs=[rng, size, inner_shape, inner_rate], outputs=[next_rng, draw])
        return op(rng, size, shape, rate)

    @staticmethod
    def factor(bartlett: TensorVariable, rate_factor: TensorVariable) -> TensorVariable:
        """Turn Bartlett's triangle into a square root of a draw."""
        return pt.linalg.solve_triangular(rate_factor.mT, bartlett.mT, lower=False)


class InverseWishartRV(WishartRV):
    """The law of the inverse of a `WishartRV`."""

    name = "inverse_wishart"
    _print_name = ("InverseWishart", "\\operatorname{InverseWishart}")

    @staticmethod
    def factor(bartlett: TensorVariable, rate_factor: TensorVariable) -> TensorVariable:
        return pt.linalg.solve_triangular(bartlett.mT, rate_factor.mT, lower=False).mT


def _log_normaliser(shape: TensorVariable, rate_factor: TensorVariable) -> TensorVariable:
    features = rate_factor.type.shape[-1]
    return multigammaln(shape, features) - 2 * shape * _half_log_determinant(rate_factor)


class Wishart(Continuous):
    """A `WishartRV` as a PyMC distribution."""

    rv_type = WishartRV
    rv_op = WishartRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, rate: Any, **kwargs: Any) -> TensorVariable:
        """Create the distribution without adding it to a model."""
        return super().dist(
            [pt.cast(np.float64(1) * alpha, "float64"), pt.as_tensor(rate)], **kwargs
        )

    def support_point(rv: TensorVariable, size: Any, shape: Any, rate: Any) -> TensorVariable:
        return pt.broadcast_to(shape * pt.linalg.inv(rate), rv.shape).astype(rv.dtype)

    def logp(value: TensorVariable, shape: Any, rate: Any) -> TensorVariable:
        power = 2 * shape - rate.type.shape[-1] - 1
        kernel = power * _half_log_determinant(pt.linalg.cholesky(value))
        kernel -= (rate * value).sum((-2, -1))
        return kernel - _log_normaliser(shape, pt.linalg.cholesky(rate))


class InverseWishart(Wishart):
    """An `InverseWishartRV` as a PyMC distribution."""

    rv_type = InverseWishartRV
    rv_op = InverseWishartRV.rv_op

    def support_point(rv: TensorVariable, size: Any, shape: Any, rate: Any) -> TensorVariable:
        return pt.broadcast_to(rate / shape, rv.shape).astype(rv.dtype)

    def logp(value: TensorVariable, shape: Any, rate: Any) -> TensorVariable:
        factor, rate_factor = pt.linalg.cholesky(value), pt.linalg.cholesky(rate)
        kernel = -(2 * shape + rate.type.shape[-1] + 1) * _half_log_determinant(factor)
        kernel -= (pt.linalg.solve_triangular(factor, rate_factor, lower=True) ** 2).sum((-2, -1))
        return kernel - _log_normaliser(shape, rate_factor)


@_default_transform.register(WishartRV)
def _log_cholesky(op: WishartRV, rv: TensorVariable) -> LogCholesky:
    return LogCholesky(rv.type.shape[-1])
