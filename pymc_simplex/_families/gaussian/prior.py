"""The hierarchical prior of Gaussian components, scaled to a table of data."""

from dataclasses import dataclass

import numpy as np

from pymc_simplex._families.gaussian.kernels.mixture_state import DIAGONAL, FULL, SPHERICAL, TIED
from pymc_simplex._families.gaussian.table import refuse_collinear_columns
from pymc_simplex._families.gaussian.ties import hidden_scatter
from pymc_simplex._tables.numbers import Table

_STRUCTURES = {"full": FULL, "tied": TIED, "diag": DIAGONAL, "spherical": SPHERICAL}
# The shapes of the precision's and of the rate's gamma laws, in one dimension.
_SHAPES = {"malsiner-walli": (2.5, 0.5), "richardson-green": (2.0, 0.2)}


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """For data in units of `scale` around `centre`, the prior is

    mean ~ N(0, I), precision ~ W(shape, floor + rate), rate ~ W(hyper_shape, hyper_rate I),

    with W a Wishart, or a gamma law for each variance of a diagonal or spherical covariance.
    """  # noqa: D400

    structure: int
    is_vector: bool
    centre: np.ndarray
    scale: np.ndarray
    shape: float
    hyper_shape: float
    hyper_rate: float
    floor: np.ndarray

    @property
    def has_matrices(self) -> bool:
        """Whether the model holds covariances as matrices rather than as variances."""
        return self.structure < DIAGONAL and not self.is_vector


def scale_prior(table: Table, covariance_type: str, prior: str) -> GaussianPrior:
    """Fit the prior's location, scale and floor to the data."""
    if covariance_type not in _STRUCTURES:
        raise ValueError(
            f"covariance_type must be one of {list(_STRUCTURES)}, got {covariance_type!r}"
        )
    if prior not in _SHAPES:
        raise ValueError(f"prior must be one of {list(_SHAPES)}, got {prior!r}")
    structure = _STRUCTURES[covariance_type]
    if table.is_vector and structure != TIED:
        structure = SPHERICAL
    low, high = np.nanmin(table.values, axis=0), np.nanmax(table.values, axis=0)
    centre = (low + high) / 2 if prior == "richardson-green" else np.nanmedian(table.values, axis=0)
    scale = high - low
    shape, hyper_shape = _SHAPES[prior]
    if structure < DIAGONAL:
        refuse_collinear_columns(table)
        shape, hyper_shape = shape + (len(scale) - 1) / 2, hyper_shape + (len(scale) - 1) / 2
    floor = hidden_scatter(table) / 2
    if structure == SPHERICAL:
        scale, floor = np.full_like(scale, scale.max()), np.full_like(floor, floor.sum())
    # Richardson and Green's rate of 10 / range^2 is this same formula.
    hyper_rate = 100 * hyper_shape / shape
    return GaussianPrior(
        structure, table.is_vector, centre, scale, shape, hyper_shape, hyper_rate, floor / scale**2
    )
