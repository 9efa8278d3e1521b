"""Refusing, when the model is built, what is already known to be wrong with a mixture."""

import warnings

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import ChainedTransform, Ordered
from pymc.logprob.utils import ParameterValueError
from pymc.vartypes import discrete_types
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.independent import IndependentRV
from pymc_simplex._mixture.log_sum import on_simplex
from pymc_simplex._mixture.masses import check_masses
from pymc_simplex._mixture.parameters import (
    Components,
    component_count,
    diagonal_parameters,
    gaussian_parameters,
)
from pymc_simplex._ops.observed import known_length, known_value


def check_mixture(w: TensorVariable, components: Components) -> None:
    """Check the weights, and the scales of Gaussian components."""
    if w.ndim == 0:
        raise ValueError("w must have one weight for each component, got a scalar")
    if len(components) == 1 and components[0].ndim == components[0].owner.op.ndim_supp:
        raise ValueError("comp_dists must list two or more, or be one with an axis of components")
    lengths = known_length(w.shape[-1]), known_length(component_count(components))
    if len(set(lengths) - {None}) > 1:
        message = "w has {} weights, but comp_dists has {} components".format(*lengths)
        first = components[0]
        if not components[1:] and first.ndim > 1 and known_length(first.shape[-2]) == lengths[0]:
            message += "; if its last axis holds the items of a row, wrap it in ps.Independent.dist"
        raise ValueError(message)
    if len(ranks := {each.owner.op.ndim_supp for each in components}) > 1:
        raise ValueError(f"the components must have the same number of support axes, got {ranks}")
    check_masses(components)

    if (weights := known_value(w)) is not None and not known_value(on_simplex(w)):
        sums = np.ravel(weights.sum(-1, dtype=float))
        raise ParameterValueError(
            "weights must not be negative and must sum to 1, got a sum of "
            f"{sums[abs(sums - 1).argmax()]:.6g} and a least weight of {weights.min():.6g}"
        )

    gaussian = gaussian_parameters(components)
    if gaussian and (cov := known_value(gaussian[1])) is not None:
        if components[0].owner.op.ndim_supp == 0 and not (cov > 0).all():
            raise ParameterValueError("the components' sigma or tau must be positive")
        _check_covariances(cov)
    diagonal = diagonal_parameters(components)
    if diagonal and (variances := known_value(diagonal[1])) is not None and (variances <= 0).any():
        raise ParameterValueError("the components' sigma or tau must be positive")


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


def check_resizing(components: Components) -> None:
    """Refuse a `CustomDist` that would give all the rows the same draw."""
    for each in components:
        is_custom = isinstance(each.owner.op, CustomSymbolicDistRV)
        if is_custom and change_dist_size(each, 2, expand=True).ndim == each.ndim:
            raise ValueError("a CustomDist's dist= function must pass its size on to what it draws")


def check_whole_columns(components: Components, data: TensorVariable) -> None:
    """Check the data of each column that an `Independent` gives a discrete family."""
    node = components[0].owner
    if components[1:] or not isinstance(node.op, IndependentRV) or not node.inputs[1:]:
        return
    if (values := known_value(data)) is None:
        return
    for j, (column, cells) in enumerate(zip(node.inputs, values.T, strict=False)):
        if column.dtype in discrete_types and (fractions := cells[cells % 1 > 0]).size:
            raise ValueError(f"column {j} of the data must be whole numbers, got {fractions[0]:g}")


def check_groups(w: TensorVariable, groups: TensorVariable, n_rows: int | None) -> None:
    """Check that there is an id for each row, and weights for all the groups or for each."""
    if (ids := known_value(groups)) is None:
        return
    if np.isnan(ids).any():
        raise ValueError(f"groups has a missing id in row {np.isnan(ids).argmax()}")
    if n_rows not in (None, len(ids)):
        raise ValueError(f"groups has {len(ids)} ids, but there are {n_rows} rows")
    n_groups = len(np.unique(ids))
    if w.ndim > 2 or (w.ndim == 2 and known_length(w.shape[0]) not in (None, 1, n_groups)):
        shape = tuple(known_length(length) for length in w.shape)
        raise ValueError(
            f"w must be one vector, or one for each of the {n_groups} groups in the order of their "
            f"sorted ids; got shape {shape}"
        )


def warn_of_a_class_for_each_cell(name: str, w: TensorVariable, data: TensorVariable) -> None:
    """Tell a user whose scalar mixture is given a table, unless the weights follow its axes."""
    has_columns = data.ndim > 1 and known_length(data.shape[-1]) != 1
    if has_columns and all(w.type.broadcastable[:-1]):
        warnings.warn(
            f"every cell of the table observed for {name!r} will get a component of its own. For "
            "the cells of a row to share one, wrap the components in ps.Independent.dist(...), "
            "with the items along their last axis. If this is meant, flatten the data.",
            stacklevel=5,
        )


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
