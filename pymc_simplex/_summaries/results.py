"""Draws from the bootstrap as a tree for ArviZ, and any draws as a pandas table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.intervals import interval_ends
from pymc_simplex._summaries.labelling import Labelling


def result_tree(
    fit: Fit,
    labelling: Labelling,
    variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]],
    coords: dict[str, Any],
    **attrs: Any,
) -> xr.DataTree:
    """Cut (replicates, clusters, *dims) variables into chains, and leave out the empty ones.

    The replicates follow the order of the fit's draws, so chains that disagree show in R-hat.
    """
    posterior = xr.Dataset(
        {
            name: (("chain", "draw", "cluster", *dims), np.stack(np.split(x, len(fit.chains))))
            for name, (dims, x) in variables.items()
        },
        {"chain": fit.chains, "cluster": labelling.names} | coords,
        labelling.attrs | attrs,
    )
    posterior = posterior.drop_dims([dim for dim, size in posterior.sizes.items() if size == 0])
    posterior["draw"] = np.arange(posterior.sizes["draw"])
    return xr.DataTree.from_dict({"posterior": posterior})


def summary_table(draws: xr.DataTree | xr.DataArray, prob: float = 0.89) -> pd.DataFrame:
    """Give the mean, standard deviation and interval of each quantity, as a plain pandas table.

    Parameters
    ----------
    draws : DataTree or DataArray
        The result of `cluster_outcomes` or `cluster_regression`, or any array with the dims
        `chain` and `draw`, such as a contrast or the odds ratios.
    prob : float
        The probability within the equal-tailed intervals.

    Returns
    -------
    DataFrame
        The columns are `mean`, `sd`, `lower` and `upper`. An array's index is made of its other
        dims, and a tree's of `variable`, `term` and `cluster`.

    Examples
    --------
    >>> import pymc_simplex as ps, xarray as xr
    >>> draws = xr.DataArray([[0.0, 1.0, 2.0]], dims=("chain", "draw"), name="gap")
    >>> ps.summary_table(draws, prob=0.5)
         mean   sd  lower  upper
    gap   1.0  1.0    0.5    1.5
    """
    if isinstance(draws, xr.DataTree):
        posterior = draws["posterior"] if "posterior" in draws.children else draws
        tables = {name: summary_table(_by_term(x), prob) for name, x in posterior.data_vars.items()}
        return pd.concat(tables, names=["variable"])
    if not isinstance(draws, xr.DataArray) or not {"chain", "draw"} <= set(draws.dims):
        raise TypeError(
            "draws must be the result of cluster_outcomes or cluster_regression, or a DataArray "
            "with the dims chain and draw; other results have a to_pandas() for each variable"
        )
    over, draws = ("chain", "draw"), draws.reset_coords(drop=True)
    lower, upper = draws.quantile(interval_ends(prob), over, skipna=False).drop_vars("quantile")
    stats = xr.Dataset(
        {"mean": draws.mean(over), "sd": draws.std(over, ddof=1), "lower": lower, "upper": upper}
    )
    if not stats.dims:
        return stats.to_pandas().to_frame(draws.name or 0).T
    return stats.to_dataframe([dim for dim in draws.dims if dim not in over])


def _by_term(variable: xr.DataArray) -> xr.DataArray:
    """Give an outcome's, a category's and a covariate's dim one name, ahead of the clusters."""
    others = [dim for dim in variable.dims if dim not in ("chain", "draw", "cluster")]
    if "cluster" not in variable.dims or len(others) > 1:
        raise ValueError(
            f"{variable.name!r} is not from cluster_outcomes or cluster_regression; pass one "
            "variable of this tree, or use az.summary"
        )
    named = variable.rename({others[0]: "term"}) if others else variable.expand_dims(term=[""])
    return named.transpose(..., "term", "cluster")
