"""The posterior predictive density."""

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.intervals import interval_ends
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.tiles import DataRows, evenly_spread

# Quantiles need every draw at hand, so many rows get a band from fewer draws.
_BAND_CELLS, _FEWEST_BAND_DRAWS = 2**24, 400


def predictive_density(
    idata: xr.DataTree,
    data: ArrayLike | None = None,
    *,
    prob: float | None = 0.89,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Compute the mixture's density at each row, averaged over the draws of every count.

    Parameters
    ----------
    idata, data, model, var_name
        As in `membership`. A row with missing features gets the density of the others, so NaN
        columns give marginal densities.
    prob : float or None
        The probability within the pointwise equal-tailed band. None saves computing the band.

    Returns
    -------
    Dataset
        `density`, `log_density` and the band's `lower` and `upper` ends, each with dim ``row``.
    """
    fit = read_fit(idata, model, var_name, "component")
    rows, index = fit.new_rows(data)
    return xr.Dataset(
        {name: (fit.unit, values) for name, values in density_at(fit.mixture, rows, prob).items()},
        fit.coords(index),
        {} if prob is None else {"prob": prob},
    )


def density_at(mixture: MixtureDraws, rows: DataRows, prob: float | None) -> dict[str, np.ndarray]:
    """Compute the variables of `predictive_density`."""
    band = {}
    if prob is not None:
        ends = interval_ends(prob)
        wanted = max(_BAND_CELLS // max(len(rows), 1), _FEWEST_BAND_DRAWS)
        draws = mixture.draws_for(rows)
        draws = draws[evenly_spread(len(draws), wanted)]
        samples = np.empty((len(rows), len(draws)))
        for tile in mixture.tiles(rows, draws, mixture.components_on(draws)):
            samples[tile.rows, tile.draws] = np.exp(tile.log_density).T
        band["lower"], band["upper"] = np.quantile(samples, ends, axis=1, overwrite_input=True)
    log_density = mixture.log_mean_density(rows)
    return {"density": np.exp(log_density), "log_density": log_density, **band}
