"""From sparse weights back to coordinates, drawing what the weights leave open."""

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.normalizer import RowOp, broadcast_rows
from pymc_simplex._weights.kernels.fold import fold, variate_shapes


class Fold(RowOp):
    """From weights, log P(count = 1..K), the geometry and random variates to K coordinates.

    It only makes starting points, which PyMC does not compute under JAX, so it has no definition.
    """

    kernel = staticmethod(fold)


def draw_coordinates(
    weights: TensorVariable, log_prior: TensorVariable, geometry: np.ndarray
) -> TensorVariable:
    """Draw the K + 1 coordinates from their distribution given the weights."""
    batch, shapes = weights.shape[:-1], variate_shapes(log_prior.type.shape[-1], geometry)
    rng = normalize_rng_param(None)
    rng, variates = pt.random.gamma(
        shapes, scale=1.0, size=(*batch, len(shapes)), rng=rng, return_next_rng=True
    )
    # This leaves out the last coordinate's ripples, of at most 3%, on which nothing depends.
    _, last = pt.random.normal(size=(*batch, 1), rng=rng, return_next_rng=True)
    rows = broadcast_rows(weights.astype("float64"), log_prior, pt.constant(geometry), variates)
    return pt.concatenate([Fold()(*rows), last], -1)
