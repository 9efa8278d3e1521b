"""The means and covariances of a model's Gaussian components, laid out as in `GaussianDraws`."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture import Components, diagonal_parameters, gaussian_parameters
from pymc_simplex._mixture.parameters import MeansAndSpreads
from pymc_simplex._ops.observed import known_value


def shared_moments(components: Components) -> MeansAndSpreads | None:
    """Return the moments if the components are Gaussian and the same for every row."""
    moments = _moments(components)
    return moments and _without_row_axes(*moments)


def own_moments(components: Components, model: pm.Model, rows: int) -> MeansAndSpreads | None:
    """Do as `shared_moments`, but leave out known errors that each row adds to the covariance.

    With a covariance of S_k + E_i for component k and row i, the component's own is S_k.
    """
    moments = _moments(components)
    if moments is None or _without_row_axes(*moments):
        return shared_moments(components)

    def is_known_error(term: TensorVariable) -> bool:
        value = known_value(term)
        return value is not None and rows in value.shape

    means, covariances, own_ndim = moments
    in_covariances = set(ancestors([covariances], model.free_RVs))
    # The means are rebuilt too, since PyMC broadcasts them against the covariances.
    rebuilt: dict[TensorVariable, TensorVariable] = {}
    for node in toposort([means, covariances], model.free_RVs):
        inputs = [rebuilt.get(term, term) for term in node.inputs]
        is_sum = node.op == pt.add and node.out in in_covariances and known_value(node.out) is None
        if is_sum:
            inputs = [pt.zeros((), x.dtype) if is_known_error(x) else x for x in inputs]
        if any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            rebuilt |= zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True)
    means, covariances = (rebuilt.get(x, x) for x in (means, covariances))
    return _without_row_axes(means, covariances, own_ndim)


def _moments(components: Components) -> tuple[TensorVariable, TensorVariable, int] | None:
    """Return the means, the covariances, and whether those are vectors (1) or matrices (2)."""
    if found := gaussian_parameters(components):
        return *found, 2
    return (*found, 1) if (found := diagonal_parameters(components)) else None


def _without_row_axes(
    means: TensorVariable, covariances: TensorVariable, own_ndim: int
) -> MeansAndSpreads | None:
    axes = [tuple(range(1, means.ndim - 1)), tuple(range(1, covariances.ndim - own_ndim))]
    pairs = list(zip((means, covariances), axes, strict=True))
    if not all(x.type.broadcastable[axis] for x, row_axes in pairs for axis in row_axes):
        return None
    return means.squeeze(axes[0]), covariances.squeeze(axes[1])
