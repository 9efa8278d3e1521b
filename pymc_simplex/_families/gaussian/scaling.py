"""Fitting the prior of Gaussian components to the units and the size of a table."""

import numpy as np
from scipy.special import ndtri

from pymc_simplex._families.gaussian.checks import (
    refuse_collinear_columns,
    refuse_flat_columns,
    refuse_two_valued_columns,
)
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._families.gaussian.ties import hidden_scatter, rounding_step
from pymc_simplex._tables.numbers import Table

_COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
# The shapes of the precision's and of the rate's gamma laws, in one dimension.
SHAPES = {"adaptive": (2.5, 0.5), "malsiner-walli": (2.5, 0.5), "richardson-green": (2.0, 0.2)}
# A typical deviation is a tenth of the range. Richardson and Green's 10 / range^2 is this too.
SHARPNESS = 100.0
POOLING_PER_FEATURE = 3.0
_IRRELEVANT_SPREAD = 0.01
# Up to this many features, a component has too few parameters to gain from sharing them.
FEW_FEATURES = 4


def scale_prior(table: Table, covariance_type: str, prior: str) -> GaussianPrior:
    """Check that Gaussians can fit the table, and fit the prior's location and scale to it."""
    if covariance_type not in _COVARIANCE_TYPES:
        raise ValueError(
            f"covariance_type must be one of {list(_COVARIANCE_TYPES)}, got {covariance_type!r}"
        )
    if prior not in SHAPES:
        raise ValueError(f"prior must be one of {list(SHAPES)}, got {prior!r}")
    refuse_flat_columns(table)
    if prior == "adaptive":
        refuse_two_valued_columns(table)
    values, size = table.values, table.values.shape[1]
    n_rows = int((~np.isnan(values).all(axis=1)).sum())
    is_pooled = prior == "adaptive" and size > FEW_FEATURES
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    centre = (low + high) / 2 if prior == "richardson-green" else np.nanmedian(values, axis=0)
    scale, (shape, hyper_shape) = high - low, SHAPES[prior]
    if covariance_type in ("full", "tied"):
        if not (is_pooled and n_rows <= size):
            refuse_collinear_columns(table)
        shape, hyper_shape = shape + (size - 1) / 2, hyper_shape + (size - 1) / 2
    steps = np.array([rounding_step(column) for column in values.T])
    floors = np.array([hidden_scatter(table) / 2, steps**2 / 12])
    if covariance_type == "spherical":
        scale = np.full(size, scale.max())
        floors = np.array([[floors[0].sum()], [floors[1].mean()]])

    pooling, variances, log_probabilities = 0.0, np.ones(1), np.zeros((size, 1))
    if is_pooled:
        pooling = POOLING_PER_FEATURE * size * (covariance_type != "tied")
        variances, log_probabilities = mean_options(list(values.T), 1.0, FEW_FEATURES)
        if covariance_type in ("full", "tied"):
            hyper_shape += extra_hyper_shape(size, n_rows)
    return GaussianPrior(
        covariance_type,
        table.is_vector,
        centre,
        scale,
        shape,
        hyper_shape,
        SHARPNESS,
        len(variances) > 1 and covariance_type in ("full", "tied"),
        floors / scale[: floors.shape[1]] ** 2,
        pooling,
        variances,
        log_probabilities,
    )


def mean_options(
    columns: list[np.ndarray], spread: float, n_active: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior variances that a column's means may have, and their log probabilities.

    The means have this `spread`, in ranges, or hardly any, and the wider the table, the more of
    its columns are expected to be irrelevant. A component that could be like the others in every
    column would cost next to nothing, so the `n_active` that look least normal are always relevant.
    """
    irrelevant = (len(columns) + 1) / (len(columns) + 25)
    log_probabilities = np.tile(np.log([1 - irrelevant, irrelevant]), (len(columns), 1))
    log_probabilities[_least_normal(columns)[:n_active]] = 0, -np.inf
    return np.array([spread, _IRRELEVANT_SPREAD]) ** 2, log_probabilities


def extra_hyper_shape(size: int, n_rows: int) -> float:
    """Draw the typical covariance towards its diagonal, if the rows are few for the columns."""
    return 3 * size**2 / n_rows


def _least_normal(columns: list[np.ndarray]) -> np.ndarray:
    """Order the columns by how crooked their normal quantile plots are."""
    columns = [np.sort(column[~np.isnan(column)]) for column in columns]
    normals = [ndtri((np.arange(len(column)) + 0.5) / len(column)) for column in columns]
    return np.argsort([np.corrcoef(pair)[0, 1] for pair in zip(columns, normals, strict=True)])
