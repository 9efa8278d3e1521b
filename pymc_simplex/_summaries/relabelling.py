"""Undo label switching in an ArviZ tree."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr

from pymc_simplex._summaries.columns import read_columns
from pymc_simplex._summaries.component_axes import Ownership, find_ownership
from pymc_simplex._summaries.count import CountWarning
from pymc_simplex._summaries.description import category_coords
from pymc_simplex._summaries.fit import Fit, Level, as_index
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.profiles import row_profiles
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.tiles import evenly_spread
from pymc_simplex._summaries.weights import population_weights

_DIMS = ("chain", "draw")
_GROUPS_OF_DRAWS = ("sample_stats", "log_likelihood", "log_prior", "posterior_predictive")
_GROUPS_OF_DATA = ("observed_data", "constant_data")


def relabel(
    idata: xr.DataTree,
    *,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    """Permute the components of each draw, so that a label means one cluster in all of them.

    Only draws in which `count` components are on are kept, and only those components. Draws are
    matched by the rows that their components claim, so any family and dimension will do. Every
    variable that belongs to the components is permuted, and gets the dim ``cluster``.

    A cluster that joins several components has no parameters of its own. At that level the
    components' variables give way to draws of what `cluster_table` reports: the weights,
    `cluster_location`, `cluster_spread` and `cluster_probability`.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.

    Returns
    -------
    DataTree
        A new tree for ``az.summary`` and trace plots. The posterior's attributes give the `count`,
        the `share` of the draws that have it, and the share `kept` after thinning the chains to
        one length. `relabelled` names the permuted variables, and `dropped` those that depend on
        the labels but can't be permuted, such as stick-breaking fractions.

    Warns
    -----
    CountWarning
        If a chain is left out for having almost no draws with this count.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> with pm.Model():
    ...     mu = pm.Normal("mu", shape=2)
    ...     _ = ps.SparseMixture("y", [0.5, 0.5], pm.Normal.dist(mu), observed=[-2.0, -1.0, 2.0])
    ...     draws = np.array([[[-1.0, 1.0], [1.1, -1.1]]])
    ...     swapping = az.from_dict({"posterior": {"mu": draws}})
    ...     ps.relabel(swapping).posterior["mu"].values
    array([[[-1. ,  1. ],
            [-1.1,  1.1]]])
    """
    fit = read_fit(idata, model, var_name, level)
    labelling = Labelling(fit, count)
    kept = _chains_of_one_length(fit, labelling)
    chains, draws = np.unravel_index(kept, fit.shape)
    in_order = labelling.components(kept.ravel())
    components = in_order[:, : labelling.count].reshape(*kept.shape, -1)
    kept_coords = {"chain": fit.chains[chains[:, 0]], "draw": np.arange(kept.shape[1])}

    def select(group: xr.Dataset) -> xr.Dataset:
        group = group.sel(chain=fit.chains, draw=fit.draws).drop_vars(["chain", "draw"])
        places = {"chain": xr.Variable(_DIMS, chains), "draw": xr.Variable(_DIMS, draws)}
        return group.isel(places, missing_dims="ignore").assign_coords(kept_coords)

    axes, variable_sets, unpermutable = find_ownership(fit) if fit.graph else _by_dims(fit)
    if fit.level == "cluster":
        unpermutable = [*axes, *(name for names in variable_sets for name in names), *unpermutable]
        axes, variable_sets = {}, []
    transformed = [name for name in fit.posterior.data_vars if str(name).endswith("__")]
    posterior = fit.posterior.drop_vars([*unpermutable, *transformed], errors="ignore")
    shared = select(posterior.drop_vars(axes, errors="ignore"))
    variables = {
        name: _permuted(array.variable, 2 + axes[name], chains, draws, components)
        if name in axes
        else shared[name].variable
        for name, array in posterior.data_vars.items()
    }
    for names in variable_sets:
        stacked = np.stack([variables[name].values for name in names], axis=2)
        for cluster, name in enumerate(names[: labelling.count]):
            own = stacked[*np.indices(kept.shape), components[..., cluster]]
            variables[name] = variables[name].copy(data=own)
        for name in names[labelling.count :]:
            del variables[name]

    used = {dim for variable in variables.values() for dim in variable.dims} - {"cluster"}
    coords = {dim: posterior[dim].variable for dim in used} | kept_coords
    coords["cluster"] = labelling.names
    result = xr.Dataset(variables, coords)
    if fit.level == "cluster":
        result = result.merge(_cluster_draws(fit, kept, in_order, labelling.count))
        unpermutable = [name for name in unpermutable if name not in result]
    attrs = labelling.attrs | {
        "kept": kept.size / fit.size,
        "relabelled": ", ".join([*axes, *(name for names in variable_sets for name in names)]),
        "dropped": ", ".join(unpermutable),
    }
    groups = {"posterior": result.assign_attrs(posterior.attrs | attrs)}
    for name, group in idata.children.items():
        if name in _GROUPS_OF_DRAWS:
            groups[name] = select(group.to_dataset())
        elif name in _GROUPS_OF_DATA:
            groups[name] = group.to_dataset().copy(deep=True)
    return xr.DataTree.from_dict(groups)


def _cluster_draws(fit: Fit, kept: np.ndarray, in_order: np.ndarray, count: int) -> xr.Dataset:
    """Describe joined clusters by their weights and their rows, as they have no parameters."""
    columns, dims = read_columns(fit), (*_DIMS, "cluster")
    weights = population_weights(fit, kept.ravel(), in_order, fit.rows.survey_weight)[:, :count]
    profiles = row_profiles(fit, columns, kept.ravel(), in_order, count, fit.rows.survey_weight)
    features = as_index([column.label for column in columns if column.categories is None])
    result = xr.Dataset({fit.weights_name: (dims, weights.reshape(*kept.shape, count))})
    for name, draws in zip(("location", "spread", "probability"), profiles, strict=True):
        if draws.size:
            dim, labels = "feature", features
            if name == "probability":
                dim, labels = "category", category_coords(columns)["category"]
            draws = draws.reshape(*kept.shape, count, -1)
            result[f"cluster_{name}"] = xr.DataArray(draws, {dim: labels}, (*dims, dim))
    return result


def _by_dims(fit: Fit) -> Ownership:
    """Read off the package's own tree which variables belong to the components."""
    dim = fit.posterior[fit.weights_name].dims[-1]
    arrays = {str(name): array for name, array in fit.posterior.data_vars.items()}
    axes = {n: a.dims.index(dim) - 2 for n, a in arrays.items() if dim in a.dims}
    return Ownership(axes, [], [])


def _permuted(
    variable: xr.Variable, axis: int, chains: np.ndarray, draws: np.ndarray, order: np.ndarray
) -> xr.Variable:
    """Gather only what is kept, which is a small part of a variable with many spare components."""
    values = np.moveaxis(variable.values, axis, 2)[chains[..., None], draws[..., None], order]
    dims = (*variable.dims[:axis], "cluster", *variable.dims[axis + 1 :])
    return xr.Variable(dims, np.moveaxis(values, 2, axis), variable.attrs)


def _chains_of_one_length(fit: Fit, labelling: Labelling) -> np.ndarray:
    """Thin each chain's draws of the count to the length of the shortest that is worth keeping."""
    by_chain = [labelling.draws[labelling.draws // fit.shape[1] == i] for i in range(fit.shape[0])]
    lengths = np.array([len(draws) for draws in by_chain])
    worthwhile = 10 * lengths >= lengths.max()
    if not worthwhile.all():
        warnings.warn(
            f"Chains {fit.chains[~worthwhile].tolist()} are left out: they have almost no draws "
            f"with {labelling.count} {fit.level}s. See count_summary for whether the chains agree.",
            CountWarning,
            stacklevel=3,
        )
    length = lengths[worthwhile].min()
    return np.array(
        [by_chain[i][evenly_spread(lengths[i], length)] for i in np.flatnonzero(worthwhile)]
    )
