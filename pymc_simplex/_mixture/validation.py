"""Refusing, when the model is built, what is already known to be wrong with a mixture."""

import warnings

import numpy as np
import pymc as pm
from pymc.distributions.transforms import ChainedTransform, Ordered
from pymc.logprob.utils import ParameterValueError
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.components import Components, component_count, gaussian_parameters
from pymc_simplex._mixture.kernels.mixing_weights import WEIGHT_TOLERANCE
from pymc_simplex._ops.observed import known_length, known_value


def check_mixture(w: TensorVariable, components: Components) -> None:
    """Check the weights, and the scales of Gaussian components."""
    if w.ndim == 0:
        raise ValueError("w must have one weight for each component, got a scalar")
    if len(components) == 1 and components[0].ndim == components[0].owner.op.ndim_supp:
        raise ValueError("comp_dists must list two or more, or be one with an axis of components")
    lengths = known_length(w.shape[-1]), known_length(component_count(components))
    if len(set(lengths) - {None}) > 1:
        raise ValueError("w has {} weights, but comp_dists has {} components".format(*lengths))

    if (weights := known_value(w)) is not None:
        if not (weights >= -WEIGHT_TOLERANCE).all():
            raise ParameterValueError(f"weights must not be negative or NaN, got {weights.min()}")
        sums = np.ravel(weights.sum(-1, dtype=float))
        if (wrong := abs(sums - 1) > WEIGHT_TOLERANCE).any():
            raise ParameterValueError(f"weights must sum to 1, got a sum of {sums[wrong][0]:.6g}")

    gaussian = gaussian_parameters(components)
    if gaussian and (cov := known_value(gaussian[1])) is not None:
        if components[0].owner.op.ndim_supp == 0 and not (cov > 0).all():
            raise ParameterValueError("the components' sigma or tau must be positive")
        _check_covariances(cov)


def _check_covariances(cov: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        # On the scale of correlations, the test does not depend on the features' units.
        scales = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
        correlations = cov / scales[..., None] / scales[..., None, :]
    if not np.isfinite(correlations).all() or (np.linalg.eigvalsh(correlations) <= 0).any():
        raise ParameterValueError(
            "the components' covariances must be finite and positive definite"
        )
    if not np.allclose(correlations, correlations.mT, atol=1e-5):
        raise ParameterValueError("the components' covariances must be symmetric")


def check_columns(names: list[str], model: pm.Model, components: Components) -> None:
    """Refuse a frame whose columns are those of the components' parameters, in another order."""
    for rv in set(model.free_RVs).intersection(ancestors(components)):
        for dim in model.named_vars_to_dims.get(rv.name, ()):
            expected = [str(label) for label in model.coords.get(dim) or ()]
            if (
                names != expected
                and sorted(names) == sorted(expected)
                and not all(map(str.isdigit, names))
            ):
                raise ValueError(f"the data has columns {names}, but {rv.name!r} has {expected}")


def warn_of_tied_starts(model: pm.Model, components: Components) -> None:
    """Name the `initval` that ordered parameters need: PyMC starts them equal, which is invalid."""
    for rv in set(model.free_RVs).intersection(ancestors(components)):
        transform = model.rvs_to_transforms[rv]
        steps = transform.transform_list if isinstance(transform, ChainedTransform) else [transform]
        if model.rvs_to_initial_values[rv] is not None or not any(
            isinstance(step, Ordered) for step in steps
        ):
            continue
        if all(all(p.type.broadcastable[-1:]) for p in rv.owner.op.dist_params(rv.owner)):
            warnings.warn(
                f"{rv.name!r} is ordered but would start with ties. Give it increasing values,"
                f" as in pm.sample(initvals={{{rv.name!r}: np.linspace(low, high, K)}}).",
                stacklevel=3,
            )
