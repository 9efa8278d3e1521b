"""Which cluster each row belongs to: the probabilities, and draws from them."""

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.tiles import evenly_spread

_MOST_ASSIGNMENTS = 10**9


def membership(
    idata: xr.DataTree,
    data: ArrayLike | None = None,
    *,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Compute each row's posterior probability of belonging to each cluster.

    The probabilities ``w_k f_k(y) / sum_j w_j f_j(y)`` are averaged over the relabelled draws in
    which `count` components are on. They take for granted that the row is not stray, which
    `stray_probability` is about. If `count` is the most probable one and a chain has stayed at
    another, that chain takes part too, so that the disagreement shows.

    Parameters
    ----------
    idata : DataTree
        The result of ``pm.sample``.
    data : array_like or DataFrame, optional
        New rows. By default, the model's observed data, which `pm.set_data` may have changed.
        Columns are matched by name, and missing features (NaN or masked) are marginalised.
    count : int, optional
        The number of components to condition on. By default, the most probable one. If every draw
        has more components, as with Dirichlet weights, the clusters are the `count` heaviest, and
        each row's probabilities sum to less than one by its chance of being in a spare component.
        At the level of clusters, some draw must have the count.
    level : {"cluster", "component"}, optional
        At the level of clusters, each draw's components are grouped into clusters, and `count`
        counts those. That is the default for `TableComponents` and `BayesianClustering`.
        For other mixtures, each component is a cluster of its own by default.
    model : Model, optional
        By default, the model of the enclosing ``with`` block. An estimator's `idata_` needs none.
    var_name : str, optional
        The observed mixture, if the model has several.

    Returns
    -------
    DataArray
        Dims ``(row, cluster)``, on the data's index, or ``(group, cluster)`` if the mixture has
        `groups`. The attributes are `count` and the `share` of draws that have it. A row that no
        component can produce is NaN.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> with pm.Model():
    ...     mu = pm.Normal("mu", shape=2)
    ...     _ = ps.SparseMixture("y", [0.5, 0.5], pm.Normal.dist(mu), observed=[-2.0, -1.0, 2.0])
    ...     draws = np.array([[[-1.0, 1.0], [1.0, -1.0]]])
    ...     swapping = az.from_dict({"posterior": {"mu": draws}})
    ...     ps.membership(swapping, [-1.0, 0.0]).values.round(2)
    array([[0.88, 0.12],
           [0.5 , 0.5 ]])
    """
    fit = read_fit(idata, model, var_name, level)
    rows, index = fit.new_rows(data)
    labelling = Labelling(fit, count)
    return xr.DataArray(
        labelling.membership(rows).T,
        fit.coords(index, cluster=labelling.names),
        (fit.unit, "cluster"),
        name="membership",
        attrs=labelling.attrs,
    )


def stray_probability(
    idata: xr.DataTree,
    data: ArrayLike | None = None,
    *,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Compute each row's posterior probability of belonging to no cluster.

    A row is stray if it comes from the flat background of `TableComponents`, or, at the level of
    clusters, from a component that holds only a few rows, apart from all others. A row whose
    probability is above a half gets the label -1. Draws of every count take part.

    Parameters
    ----------
    idata, data, level, model, var_name
        As in `membership`.

    Returns
    -------
    DataArray
        Dim ``row``, on the data's index.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.tile([0.0, 50.0], (1, 4, 1))}})
    >>> with pm.Model():
    ...     components = pm.Normal.dist(pm.Normal("mu", shape=2))
    ...     _ = ps.SparseMixture("y", [0.99, 0.01], components, observed=[0.0] * 99 + [50.0])
    ...     ps.stray_probability(idata, [1.0, 49.0], level="cluster").values.round(2)
    array([0., 1.])
    """
    fit = read_fit(idata, model, var_name, level)
    rows, index = fit.new_rows(data)
    strays = fit.mixture.stray_probability(rows)
    return xr.DataArray(strays, fit.coords(index), fit.unit, name="stray_probability")


def sample_assignments(
    idata: xr.DataTree,
    data: ArrayLike | None = None,
    *,
    draws: int | None = None,
    count: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Draw the discrete assignment of every row, which the mixture's likelihood summed out.

    Draws of every count take part. A component that matches none of the `count` clusters gets the
    number `count` or a higher one, heaviest first.

    Parameters
    ----------
    idata, data, count, level, model, var_name
        As in `membership`.
    draws : int, optional
        How many evenly spaced draws of each chain to use. By default, all. The result may hold
        up to 10^9 assignments.
    random_seed : int or Generator, optional

    Returns
    -------
    DataArray
        Cluster numbers, with dims ``(chain, draw, row)``, and -1 for a row that is stray or that
        no component can produce.
    """
    fit = read_fit(idata, model, var_name, level)
    rows, index = fit.new_rows(data)
    if draws is not None and draws < 1:
        raise ValueError(f"draws must be at least 1, got {draws}")
    chosen = fit.thinned(len(fit.draws))
    chosen = chosen[:, rows.have(chosen).all(axis=0)]
    chosen = chosen[:, evenly_spread(chosen.shape[1], draws or len(fit.draws))]
    if chosen.size * len(rows) > _MOST_ASSIGNMENTS:
        most = _MOST_ASSIGNMENTS // len(fit.chains) // len(rows)
        raise ValueError(
            f"{chosen.size:,} draws of {len(rows):,} rows are more than "
            f"{_MOST_ASSIGNMENTS:,} assignments; pass draws={most} or fewer"
        )
    labelling = Labelling(fit, count)
    rng = np.random.default_rng(random_seed)
    components = labelling.components(chosen.ravel())
    assignments = fit.mixture.assignments(rows, chosen.ravel(), components, rng)
    return xr.DataArray(
        assignments.reshape(*chosen.shape, len(rows)),
        fit.coords(index, chain=fit.chains, draw=fit.draws[chosen[0]]),
        ("chain", "draw", fit.unit),
        name="assignment",
        attrs={"count": labelling.count},
    )
