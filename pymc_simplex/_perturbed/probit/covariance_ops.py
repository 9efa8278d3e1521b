"""The coordinates in which `ProbitCovariance` is sampled, and the Ops that it needs.

Choices depend on the noise only through its contrasts, and not on their overall size. So with B an
orthonormal basis of the K - 1 contrasts, the covariance is

    (K - 1) B U B^T + 1 / K,

where U is positive definite with trace one. The last term adds the same shock to every option. It
changes no choice, but it makes the matrix invertible, and the identity when U is a multiple of it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable
from scipy.linalg import helmert

from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.normalizer import as_matrix
from pymc_simplex._perturbed.derivatives import is_connected
from pymc_simplex._perturbed.probit.kernels.covariance import (
    SLACK,
    coordinate_unit,
    from_coordinates,
    log_determinant,
)


def from_factor(factor: TensorVariable, options: int) -> TensorVariable:
    """Return the covariance for which U is `factor @ factor.T`."""
    loadings = pt.matmul(math.sqrt(options - 1) * helmert(options).T, factor)
    return pt.matmul(loadings, loadings.mT) + np.float64(1 / options)


class PartialCorrelations(Transform):
    """Coordinates for U: contrasts of its log variances, then its partial correlations' arctanh."""

    name = "partial"
    ndim_supp = 2

    def __init__(self, options: int) -> None:
        self.options = options

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        basis, rank = helmert(self.options), self.options - 1
        factor = pt.linalg.cholesky(pt.matmul(pt.matmul(basis, value), basis.T))
        left = (factor**2)[..., ::-1].cumsum(-1)[..., ::-1]
        below = (..., *np.tril_indices(rank, -1))
        angles = pt.arctanh(factor[below] / pt.sqrt(left[below]))
        variances = pt.log(left[..., 0]) @ helmert(rank).T
        points = pt.concatenate([variances, angles], axis=-1) / coordinate_unit(self.options)
        return points.astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        covariance, _, _ = FromCoordinates(self.options).at(value)
        shape = (*tuple(value.shape)[:-1], self.options, self.options)
        return covariance.reshape(shape).astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        _, log_jacobian, _ = FromCoordinates(self.options).at(value)
        return log_jacobian.reshape(tuple(value.shape)[:-1])


class FromCoordinates(KernelOp):
    """The inputs and outputs of the kernel `from_coordinates`."""

    __props__ = ("options",)
    kernel = staticmethod(from_coordinates)

    def __init__(self, options: int) -> None:
        self.options = options

    def at(self, points: TensorVariable) -> list[TensorVariable]:
        """Apply the Op to points of any rank and dtype, without cotangents."""
        nothing = np.zeros((0, self.options, self.options)), np.zeros(0)
        return self(as_matrix(points.astype("float64")), helmert(self.options).T, *nothing)

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor_variable(variable) for variable in inputs]
        shapes = self.infer_shape(None, [tensors[0].type.shape])
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def infer_shape(self, node: Apply | None, input_shapes: Sequence[Any]) -> list[Any]:
        rows, _ = points = input_shapes[0]
        return [(rows, self.options, self.options), (rows,), points]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        points, _, of_covariance, of_jacobian = inputs
        points, rank = points.copy(), self.options - 1
        unit = np.float64(coordinate_unit(self.options))
        scaled = unit * points
        log_variances = pt.special.log_softmax(scaled[:, : rank - 1] @ helmert(rank), axis=-1)
        angles = pt.zeros((points.shape[0], rank, rank), "float64")
        angles = angles[:, *np.tril_indices(rank, -1)].set(scaled[:, rank - 1 :])
        log_sech = -pt.log(pt.cosh(angles))
        # Along a row of the factor, each partial correlation takes its share of what is left.
        log_left = 0.5 * log_variances[..., None] + log_sech.cumsum(-1) - log_sech
        covariance = from_factor((pt.tanh(angles) + np.eye(rank)) * pt.exp(log_left), self.options)
        log_jacobian = self.options / 2 * log_variances.sum(-1) + np.float64(0.5 * math.log(rank))
        log_jacobian += (np.arange(rank, 0, -1) * log_sech).sum((1, 2))
        log_jacobian += points.shape[1] * np.log(unit)
        if of_jacobian.type.shape == (0,):
            return [covariance, log_jacobian, pt.zeros_like(points)]
        cotangents = {covariance: of_covariance, log_jacobian: of_jacobian}
        return [covariance, log_jacobian, pt.grad(None, points, known_grads=cotangents)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        *of_results, of_gradient = cotangents
        if is_connected(of_gradient):
            return super().pullback(inputs, outputs, cotangents)
        of_results = [
            cotangent if is_connected(cotangent) else pt.zeros_like(output)
            for cotangent, output in zip(of_results, outputs, strict=False)
        ]
        _, _, gradient = self(*inputs[:2], *of_results)
        return [gradient, *(pt.zeros_like(other) for other in inputs[1:])]


class LogDeterminant(KernelOp):
    """The inputs and outputs of the kernel `log_determinant`."""

    kernel = staticmethod(log_determinant)

    def make_node(self, covariance: TensorVariable) -> Apply:
        results = pt.tensor(dtype="float64", shape=covariance.type.shape[:1])
        return Apply(self, [covariance], [results, covariance.type()])

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        return [input_shapes[0][:1], input_shapes[0]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        (covariance,), options = inputs, inputs[0].shape[-1]
        results = 2 * pt.log(pt.diagonal(pt.linalg.cholesky(covariance), axis1=1, axis2=2)).sum(-1)
        misfit = abs(covariance.sum(-1) - 1).sum(-1)
        misfit += abs(pt.trace(covariance, axis1=1, axis2=2) - options)
        is_inside = (misfit < SLACK * options) & (results > -np.inf)
        inverse = pt.where(is_inside[:, None, None], pt.linalg.inv(covariance), 0)
        return [pt.where(is_inside, results, -np.inf), inverse]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        (of_results, of_inverse), (_, inverse) = cotangents, outputs
        if is_connected(of_inverse):
            return super().pullback(inputs, outputs, cotangents)
        return [of_results[:, None, None] * inverse]
