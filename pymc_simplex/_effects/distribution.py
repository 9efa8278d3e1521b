"""`RandomEffects`, which adds the groups' vectors and their population to a model."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._effects.variables import GroupVectors, spreads
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._families.gaussian.variables import add_gaussian_variables
from pymc_simplex._families.variables import Dimensions, column_coordinates
from pymc_simplex._tables.frames import read_frame
from pymc_simplex._tables.numbers import read_numbers
from pymc_simplex._tables.rows import INDEX_BY_GROUP, match_groups
from pymc_simplex._tables.text import check_identifiers
from pymc_simplex._weights import SparseWeights, log_count_probabilities

_POOLING_PER_COEFFICIENT = 3.0
# A sweep takes time in the cube of this number, for every group and segment.
_MOST_COEFFICIENTS = 100


def RandomEffects(
    name: str,
    groups: Any,
    *,
    shape: int | None = None,
    dims: str | Sequence[str] | None = None,
    max_segments: int = 8,
    covariates: Any = None,
    scale: Any = 2.5,
    count: Any = None,
) -> TensorVariable:
    r"""Give each group a vector of coefficients, from an unknown number of normal segments.

    .. math::

        b_i \sim \sum_k w_k N(\mu_k + \Delta^T (x_i - \bar x), \Sigma_k)

    The weights are `SparseWeights`, and each entry of a mean is :math:`N(0, \text{scale}^2)`. The
    covariances are inverse Wishart around a typical one, and the model learns both that and how
    closely they follow it. `pm.sample` uses `RandomEffectsStep`, whatever the likelihood is.

    Parameters
    ----------
    name : str
        The model gains `{name}`, of shape (groups, D), and the whole population's `{name}_mean` and
        `{name}_sd`. The segments are in `{name}_weights` and in the variables that start with
        `{name}_segment_`, and :math:`\Delta` is `{name}_slope`.
    groups : array_like of shape (rows,)
        The label of each row's group, such as a person's name or number.
    shape : int, optional
        D, the number of coefficients.
    dims : str or pair of str, optional
        The model's dimension for the coefficients, which may stand in for `shape`, or those for the
        groups and the coefficients. If the model has coordinates for the groups, they list all the
        groups, whether or not those have rows. Otherwise the groups are sorted by label.
    max_segments : int, default 8
        The most segments. With 1, the population is one normal distribution.
    covariates : array_like or DataFrame of shape (groups, C), optional
        Numbers that shift each group's mean. A data frame is matched to the groups by its index,
        and an array is in the order of the groups.
    scale : float or array_like of shape (D,), default 2.5
        About how large a coefficient may be. `pm.sample` warns if one is far from that.
    count : array_like or unnamed distribution, optional
        The prior on the number of segments, as for `SparseWeights`, with fixed parameters.

    Returns
    -------
    TensorVariable of shape (rows, D)
        The coefficients of each row's group.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> person, day, y = ["ann", "ann", "bo", "bo"], [0, 1, 0, 2], [0.3, 1.1, 0.2, -0.9]
    >>> with pm.Model() as model:
    ...     b = ps.RandomEffects("b", groups=person, shape=2)
    ...     y = pm.Normal("y", b[:, 0] + b[:, 1] * day, pm.HalfNormal("noise"), observed=y)
    >>> model.coords["b_group"]
    ('ann', 'bo')
    """
    if operator.index(max_segments) < 1:
        raise ValueError(f"max_segments must be at least 1, got {max_segments}")
    model = pm.modelcontext(None)
    full_name, given = model.name_for(name), [dims] if isinstance(dims, str) else list(dims or [])
    if len(given) > 2:
        raise ValueError(f"dims must name the coefficients, or the groups and those; got {dims}")
    group, coefficient = [f"{full_name}_group", f"{full_name}_coefficient"][
        : 2 - len(given)
    ] + given
    size = _count_coefficients(model, shape, coefficient)
    labels, positions = _read_groups(groups, model.coords.get(group))
    prior = effects_prior(_read_scale(scale, size), max_segments)
    probabilities = np.exp(log_count_probabilities(count, max_segments))
    table = None if covariates is None else _read_covariates(covariates, labels)

    axes = Dimensions(name, max_segments, [f"{full_name}_segment", coefficient], size)
    axes.add(coefficient, range(size))
    axes.add(group, labels.tolist())
    weights = SparseWeights(f"{name}_weights", probabilities, **axes(axes.component))
    means, covariances = add_gaussian_variables(f"{name}_segment", prior, axes, [coefficient])
    # Through this link to the groups' dimension, PyMC notices a posterior of other groups.
    offsets = pt.specify_shape(pt.zeros((model.dim_lengths[group], size)), (len(labels), size))
    if table is not None:
        dim, values = axes.add(f"{full_name}_covariate", table.columns.tolist()), table.to_numpy()
        stored = pt.constant(values, name=f"{full_name}_covariates", dtype="float64")
        model.register_data_var(stored, dims=(group, dim))
        spread = prior.scale / spreads(values)[:, None]
        slope = pm.Normal(f"{name}_slope", 0, spread, **axes(dim, coefficient))
        offsets += (floatX(values - values.mean(axis=0))[..., None] * slope).sum(axis=1)
    vectors = GroupVectors(name, weights, means, covariances, offsets, **axes(group, coefficient))

    mean = pm.Deterministic(f"{name}_mean", (weights[:, None] * means).sum(0), dims=coefficient)
    variances = pt.diagonal(covariances, axis1=1, axis2=2) + (means - mean) ** 2
    variance = (weights[:, None] * variances).sum(0) + (offsets**2).mean(0)
    pm.Deterministic(f"{name}_sd", pt.sqrt(variance), dims=coefficient)
    return vectors[positions]


def effects_prior(scale: np.ndarray, max_segments: int) -> GaussianPrior:
    """State the prior of the segments, as one of the Gaussian family."""
    size = len(scale)
    return GaussianPrior(
        covariance_type="full",
        is_vector=False,
        centre=np.zeros(size),
        scale=scale,
        least_shape=size / 2 + 2,
        # The typical covariance has the correlations of LKJ(2), and so is seldom near singular.
        hyper_shape=(size + 3) / 2,
        sharpness=10.0,
        learns_sharpness=True,
        floors=np.zeros((2, size)),
        typical_pooling=_POOLING_PER_COEFFICIENT * size * (max_segments > 1),
        mean_variances=np.ones(1),
        log_variance_probabilities=np.zeros((size, 1)),
    )


def _count_coefficients(model: pm.Model, shape: Any, dim: str) -> int:
    if shape is None and dim not in model.dim_lengths:
        raise ValueError("give the number of coefficients as shape=, or as dims= with coordinates")
    size = model.dim_lengths[dim].eval(mode="FAST_COMPILE") if shape is None else shape
    if np.size(size) != 1 or np.ravel(size)[0] not in range(1, _MOST_COEFFICIENTS + 1):
        raise ValueError(
            f"shape must be one number of coefficients, from 1 to {_MOST_COEFFICIENTS}; got {size}"
        )
    return int(np.ravel(size)[0])


def _read_groups(groups: Any, known: Sequence[Any] | None) -> tuple[pd.Index, np.ndarray]:
    """Return the groups' labels, and each row's position among them."""
    if isinstance(groups, Variable):
        raise TypeError(
            "groups must be the labels themselves, not pm.Data; for other rows or other people, "
            "build the model again"
        )
    frame = read_frame(groups)
    if not frame.is_vector or frame.cells.empty:
        raise ValueError(f"groups must have one label for each row, got {frame.cells.shape}")
    ids = frame.cells.iloc[:, 0]
    if ids.isna().any():
        raise ValueError(f"groups has no label in row {ids.isna().argmax()}")
    labels = pd.Index(list(pd.factorize(ids, sort=True)[1] if known is None else known))
    if labels.nlevels > 1:
        raise ValueError("groups must be numbers or text, not tuples; join the parts of each label")
    check_identifiers(ids, "groups")
    if labels.has_duplicates:
        raise ValueError(
            f"the model's coordinates repeat the group {labels.value_counts().idxmax()}"
        )
    positions = labels.get_indexer(ids)
    if (positions < 0).any():
        raise ValueError(f"the model's coordinates lack the group {ids.iloc[positions.argmin()]}")
    return labels, positions


def _read_scale(scale: Any, size: int) -> np.ndarray:
    values = np.array(scale, float)
    if values.shape not in [(), (size,)] or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"scale must be one positive number or {size} of them, got {scale}")
    return values * np.ones(size)


def _read_covariates(covariates: Any, labels: pd.Index) -> pd.DataFrame:
    """Return a row of numbers for each group, in the groups' order."""
    table = read_numbers(covariates, "turn categories into columns with pd.get_dummies")
    names = column_coordinates(table.labels, table.values.shape[1])
    frame = pd.DataFrame(table.values, table.index, names)
    if isinstance(covariates, pd.DataFrame | pd.Series):
        if (frame := match_groups(frame, labels)) is None:
            raise ValueError(f"covariates must {INDEX_BY_GROUP}")
    elif len(frame) != len(labels):
        raise ValueError(f"covariates has {len(frame)} rows, but there are {len(labels)} groups")
    for row, column in np.argwhere(frame.isna().to_numpy())[:1]:
        raise ValueError(f"{table.describe(column)} of covariates is missing for {labels[row]}")
    return frame
