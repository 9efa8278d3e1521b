"""The PyMC transform that puts `SparseWeights` in its unconstrained coordinates."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.hooks import suited_to_rows
from pymc_simplex._mixture.kernels.mixing_weights import WEIGHT_TOLERANCE
from pymc_simplex._ops.detach import is_draw
from pymc_simplex._ops.normalizer import broadcast_rows
from pymc_simplex._weights.fold import draw_coordinates
from pymc_simplex._weights.unfold import Unfold

# Assumed where the likelihood is no `SparseMixture`, and so does not tell its rows.
_USUAL_ROWS = 500


def is_on_simplex(weights: TensorVariable) -> TensorVariable:
    """Tell for each row whether it is nonnegative and sums to one, up to rounding."""
    return (weights >= 0).all(-1) & (abs(weights.sum(-1) - 1) <= WEIGHT_TOLERANCE)


class SparseWeightsTransform(Transform):
    """Maps K + 1 unconstrained coordinates onto the whole simplex, its faces included.

    The map is many to one, so `log_jac_det` also holds the density of what the weights leave open.
    That density suits the number of `rows` that the mixtures with these weights had when they were
    built. It never changes afterwards, so all the steps of a chain agree on it.
    """

    name = "sparse"
    ndim_supp = 1
    rows: float = 0

    @property
    def geometry(self) -> np.ndarray:
        """The shape and rate of the total mass, and the height of the ripples.

        They affect only how well NUTS alone mixes. The constants were chosen by the ESS of the
        count, on Gaussian mixtures of up to 5,000 rows.
        """
        n = self.rows or _USUAL_ROWS
        # A component starts to matter at a weight of 1 / n, where its coordinate is total / n. If
        # that is too large NUTS seldom crosses it, and if it is too small the density is too steep.
        total = 0.7 + n / (80 + n**0.5)
        # A small shape lets the large weights move freely, but makes that distance vary too.
        shape = 1 + n / (10 + (n / 70) ** 1.5)
        # A component's parameters have a much narrower posterior when it is on than when it is off.
        # Ripples make NUTS tune its steps to be short enough for the former.
        ripple = 0.03 * n / (n + 100)
        return np.array([shape, shape / total, ripple])

    def forward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        value = pt.as_tensor(value)
        # SMC takes transformed draws of the weights to be draws from the coordinates' prior.
        if is_draw(value):
            return draw_coordinates(value, inputs[-1], self.geometry).astype(value.dtype)
        value, log_prior = broadcast_rows(value, inputs[-1])
        count = (value > 0).sum(-1, keepdims=True)
        value = check_parameters(
            value,
            is_on_simplex(value),
            pt.take_along_axis(log_prior, count - 1, axis=-1) > -np.inf,
            msg="initial weights must sum to 1, and count must allow their number of nonzeros",
            can_be_replaced_by_ninf=False,
        )
        shape, rate, _ = self.geometry
        mass = value * ((shape + count) / rate)
        # Deep enough that the samplers' jitter leaves a zero weight at zero.
        z = pt.where(value > 0, pt.log1p(mass), -2)
        least = (log_prior > -np.inf).argmax(-1, keepdims=True)
        pivot = -pt.take_along_axis(pt.sort(-z), least, axis=-1)
        # nutpie refuses a start with a zero gradient, as the last coordinate has at zero.
        parts = [z + pt.log1mexp(-pivot), pt.full_like(pivot, 0.1)]
        return pt.concatenate(parts, -1).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._unfold(value, inputs[-1])[0].astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._unfold(value, inputs[-1])[1][..., 1].astype(value.dtype)

    def _unfold(self, value: TensorVariable, log_prior: TensorVariable) -> list[TensorVariable]:
        rows = [pt.as_tensor(value), log_prior, pt.constant(self.geometry, dtype="float64")]
        return Unfold()(*(broadcast_rows(*rows) if max(row.ndim for row in rows) > 1 else rows))


@suited_to_rows.register
def _with_more_rows(transform: SparseWeightsTransform, rows: float) -> SparseWeightsTransform:
    suited = SparseWeightsTransform()  # Copies of the model may share the old one.
    suited.rows = transform.rows + rows
    return suited
