"""What each cluster is like."""

import numpy as np
import pymc as pm
import xarray as xr

from pymc_simplex._summaries.fit import Fit, interval_ends
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import GaussianDraws, evenly_spread

# Sizes and bootstraps cost a random number for each row of each draw.
_MOST_RANDOM_DRAWS = 1_000


def cluster_table(
    idata: xr.DataTree,
    *,
    prob: float = 0.89,
    count: int | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Describe each cluster's weight, size, location and spread, with credible intervals.

    For Gaussian components, location and spread are their means and standard deviations. For any
    other, they are those of the rows in the cluster, with intervals from the Bayesian bootstrap;
    `relabel` gives the family's own parameters.

    Parameters
    ----------
    idata, count, model, var_name
        As in `membership`.
    prob : float
        The probability within the equal-tailed intervals.

    Returns
    -------
    Dataset
        `weight` and `size`, the number of fitted rows, have dims ``(cluster, stat)``. `location`
        and `spread` have ``(cluster, feature, stat)``, where `stat` is ``"mean"``, ``"lower"`` or
        ``"upper"``. `covariance` is the posterior mean, ``(cluster, feature, other_feature)``.
    """
    ends = interval_ends(prob)
    fit = Fit(idata, model, var_name)
    labelling = Labelling(fit.mixture, fit.rows, count)
    draws, components = labelling.draws, labelling.clusters
    some = evenly_spread(len(draws), _MOST_RANDOM_DRAWS)
    rng = np.random.default_rng(0)
    assignments = fit.mixture.assignments(fit.rows, draws[some], components[some], rng)
    sizes = np.array([np.bincount(draw, minlength=components.shape[1]) for draw in assignments])
    means, covariances = cluster_moments(fit, labelling)

    def describe(samples: np.ndarray) -> np.ndarray:
        return np.stack([samples.mean(axis=0), *np.quantile(samples, ends, axis=0)], axis=-1)

    per_cluster, per_feature = ("cluster", "stat"), ("cluster", "feature", "stat")
    table = xr.Dataset(
        {
            "weight": (per_cluster, describe(fit.mixture.weights[draws[:, None], components])),
            "size": (per_cluster, describe(sizes)),
            "location": (per_feature, describe(means)),
            "spread": (per_feature, describe(np.sqrt(np.linalg.diagonal(covariances)))),
            "covariance": (("cluster", "feature", "other_feature"), covariances.mean(axis=0)),
        },
        {
            "cluster": np.arange(components.shape[1]),
            "feature": fit.features,
            "other_feature": fit.features,
            "stat": ["mean", "lower", "upper"],
        },
        labelling.attrs | {"prob": prob},
    )
    return table.isel(cluster=slice(labelling.count))


def cluster_weights(
    idata: xr.DataTree,
    *,
    count: int | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Put the weights of every draw, whatever its count, in the order of the clusters.

    Parameters
    ----------
    idata, count, model, var_name
        As in `membership`.

    Returns
    -------
    DataArray
        Dims ``(chain, draw, cluster)``, with a column for each of the model's components. Those
        from the attribute `count` on hold the weight of spare components, heaviest first. Weights
        that differ between rows are averaged over the fitted rows.
    """
    fit = Fit(idata, model, var_name)
    labelling = Labelling(fit.mixture, fit.rows, count)
    components = labelling.components(np.arange(fit.size))
    weights = np.zeros_like(fit.mixture.weights)
    weights[:, : components.shape[1]] = np.where(
        components >= 0, np.take_along_axis(fit.mixture.weights, components, axis=1), 0.0
    )
    return xr.DataArray(
        weights.reshape(*fit.shape, -1),
        {"chain": fit.chains, "draw": fit.draws, "cluster": np.arange(weights.shape[1])},
        name="weight",
        attrs={"count": labelling.count},
    )


def cluster_moments(fit: Fit, labelling: Labelling) -> tuple[np.ndarray, np.ndarray]:
    """Return draws of each cluster's mean and covariance, and after them the spare components'."""
    if isinstance(fit.mixture, GaussianDraws):
        on = labelling.draws[:, None], labelling.clusters
        return fit.mixture.means[on], fit.mixture.covariances[on]
    some = evenly_spread(len(labelling.draws), _MOST_RANDOM_DRAWS)
    return _bootstrap_moments(fit, labelling.draws[some], labelling.clusters[some])


def _bootstrap_moments(
    fit: Fit, draws: np.ndarray, components: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the mean and covariance of the complete rows in each cluster."""
    rng = np.random.default_rng(0)
    rows = fit.rows.take(np.flatnonzero(~np.isnan(fit.rows.values).any(axis=1)))
    centre = rows.values.mean(axis=0)
    # With a leading one, a single weighted product holds the zeroth, first and second moments.
    extended = np.column_stack([np.ones(len(rows)), rows.values - centre])
    sums = np.zeros((*components.shape, extended.shape[1], extended.shape[1]))
    for tile in fit.mixture.tiles(rows, draws, components):
        weights = tile.probabilities * rng.standard_exponential(tile.log_density.shape)[:, None]
        block = extended[tile.rows]
        sums[tile.draws] += (weights[:, :, None] * block.T) @ block
    with np.errstate(invalid="ignore"):
        moments = sums / sums[..., :1, :1]
    means = moments[..., 0, 1:]
    covariances = moments[..., 1:, 1:] - means[..., None] * means[..., None, :]
    variances = np.einsum("...ii->...i", covariances)
    np.maximum(variances, 0, out=variances)
    return centre + means, covariances
