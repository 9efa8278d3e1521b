"""The coefficients of groups that were not fitted."""

import operator
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms

from pymc_simplex._effects import Effects, find_effects
from pymc_simplex._effects.groups import Segments
from pymc_simplex._effects.likelihood import Likelihood
from pymc_simplex._effects.sampler import follow_populations
from pymc_simplex._summaries.effects_fit import SCORED, stored_covariates
from pymc_simplex._summaries.fit import flat, read_posterior
from pymc_simplex._summaries.reading import check_tree, choose
from pymc_simplex._summaries.tiles import evenly_spread


def score_groups(
    idata: xr.DataTree,
    *,
    draws: int = 500,
    model: pm.Model | None = None,
    var_name: str | None = None,
    random_seed: Any = None,
) -> xr.DataTree:
    """Draw the `RandomEffects` of new groups, given their own rows and a fitted population.

    The new rows do not change the population or any shared parameter. No fitted group's
    coefficients are used, even if a new group has the same label.

    Parameters
    ----------
    idata : DataTree
        The result of ``pm.sample`` on the fitted groups.
    draws : int, default 500
        About how many of its draws to use, spread evenly over the chains.
    model : Model, optional
        The same model, built again with the new groups' data. By default, that of the enclosing
        ``with`` block.
    var_name : str, optional
        The random effects, if the model has several.
    random_seed : int or Generator, optional
        Makes the result reproducible.

    Returns
    -------
    DataTree
        A posterior for `model`, in which the effects are those of the new groups. Pass it to
        ``pm.sample_posterior_predictive`` for their next rows, and as the `data` of `membership`
        for their segments.
    """
    check_tree(idata)
    if operator.index(draws) < 1:
        raise ValueError(f"draws must be at least 1, got {draws}")
    model = pm.modelcontext(model)
    if not (found := find_effects(model)):
        raise ValueError("the model has no RandomEffects")
    effects = choose(found, var_name, "RandomEffects")
    name, posterior = effects.rv.name, read_posterior(idata)
    fitted = [rv.name for rv in model.free_RVs if rv is not effects.rv]
    if imputed := [x.removesuffix("_unobserved") for x in fitted if x.endswith("_unobserved")]:
        raise ValueError(f"{imputed[0]} has missing values; leave those rows out of the model")
    _check_fitted(posterior, model, fitted)
    kept = evenly_spread(posterior.sizes["draw"], -(-draws // posterior.sizes["chain"]))
    posterior = posterior[fitted].isel(draw=kept)

    # The tree has the other variables in their own units, and not as a sampler's coordinates.
    plain = remove_value_transforms(model, [x for x in model.free_RVs if x not in effects.free_RVs])
    likelihood = Likelihood(plain, find_effects(plain)[name], [])
    start = np.zeros(effects.rv.type.shape)
    values = {x: flat(posterior, x).astype(plain[x].dtype) for x in likelihood.fixed_names}
    populations = _populations(posterior, effects, idata)
    points = [{name: start} | {x: values[x][i] for x in values} for i in range(len(populations))]
    likelihood.find_owners(points[0])
    rng = np.random.default_rng(random_seed)
    vectors = follow_populations(rng, likelihood, points, populations) * effects.prior.scale

    dims = model.named_vars_to_dims[name]
    vectors = vectors.reshape(posterior.sizes["chain"], len(kept), *start.shape)
    coords = {dims[0]: list(model.coords[dims[0]] or range(len(start)))}
    posterior = posterior.assign({name: xr.DataArray(vectors, coords, ("chain", "draw", *dims))})
    groups = {"posterior": posterior.assign_attrs({SCORED: name})}
    if effects.slope is not None:
        table = f"{name}_covariates"
        covariates = {table: (model.named_vars_to_dims[table], effects.covariates)}
        groups["constant_data"] = xr.Dataset(covariates, coords)
    return xr.DataTree.from_dict(groups)


def _check_fitted(posterior: xr.Dataset, model: pm.Model, names: list[str]) -> None:
    """Refuse a variable whose draws are missing, or are those of other people or columns."""
    shapes = pm.compile([], [model[name].shape for name in names], mode="FAST_COMPILE")()
    for name, shape in zip(names, shapes, strict=True):
        if name not in posterior or posterior[name].shape[2:] != tuple(shape):
            raise ValueError(f"the posterior has no {name} of shape {tuple(shape.tolist())}")
        for dim in posterior[name].dims[2:]:
            own, stored = model.coords.get(dim), posterior.get_index(dim).tolist()
            if own is not None and list(own) != stored:
                raise ValueError(f"{name} was fitted with other coordinates of {dim}: {stored[:9]}")


def _populations(posterior: xr.Dataset, effects: Effects, idata: xr.DataTree) -> list[Segments]:
    """List each draw's segments, in units of the prior's scale."""
    scale, weights = effects.prior.scale, flat(posterior, effects.weights.name).astype(float)
    means = flat(posterior, effects.segments["mean"].name) / scale
    covariances = flat(posterior, effects.segments["covariance"].name) / np.outer(scale, scale)
    shifts, slopes = effects.covariates, np.zeros((len(weights), 0, len(scale)))
    if effects.slope is not None:
        shifts = shifts - stored_covariates(idata, effects.rv.name).mean(axis=0)
        slopes = flat(posterior, effects.slope.name) / scale
    return [
        Segments(
            weights[i, on], means[i, on], np.linalg.inv(covariances[i, on]), shifts @ slopes[i]
        )
        for i, on in enumerate(weights > 0)
    ]
