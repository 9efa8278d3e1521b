"""Choosing how to read a tree: by itself, with its model's mixture, or for its weights alone."""

from dataclasses import replace

import pymc as pm
import xarray as xr

from pymc_simplex._effects import Effects, find_effects
from pymc_simplex._summaries.effects_fit import effects_fit
from pymc_simplex._summaries.fit import Fit, Level
from pymc_simplex._summaries.model_fit import model_fit
from pymc_simplex._summaries.observed import observed_mixtures
from pymc_simplex._summaries.saved_fit import is_saved_fit, saved_fit
from pymc_simplex._summaries.weights_fit import WeightsFit, weights_fit
from pymc_simplex._weights import is_sparse_weights


def read_fit(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    var_name: str | None = None,
    level: Level | None = None,
) -> Fit:
    """Read the tree of an estimator, or of a model with an observed mixture."""
    check_tree(idata)
    if level not in (None, "cluster", "component"):
        raise ValueError(f"level must be 'cluster' or 'component', got {level!r}")
    fit = (
        saved_fit(idata)
        if is_saved_fit(idata)
        else _with_model(idata, pm.modelcontext(model), var_name)
    )
    return fit if level in (None, fit.level) else replace(fit, level=level, cluster_names=())


def read_fit_or_weights(
    idata: xr.DataTree, model: pm.Model | None, var_name: str | None, level: Level | None
) -> Fit | WeightsFit:
    """Do as `read_fit`, or read `SparseWeights` if they are named or if there is no mixture."""
    check_tree(idata)
    if not is_saved_fit(idata):
        model = pm.modelcontext(model)
        found = {rv.name: rv for rv in model.free_RVs if is_sparse_weights(rv)}
        if var_name in found or (found and not (observed_mixtures(model) or find_effects(model))):
            if level not in (None, "component"):
                raise ValueError(f"SparseWeights alone have only components, got level={level!r}")
            return weights_fit(idata, model, choose(found, var_name, "SparseWeights"))
    return read_fit(idata, model, var_name, level)


def _with_model(idata: xr.DataTree, model: pm.Model, var_name: str | None) -> Fit:
    if not (found := observed_mixtures(model) | find_effects(model)):
        raise ValueError(
            "the model has no observed SparseMixture or Mixture. For a mixture of coefficients, "
            "use RandomEffects; in place of minibatches, build the model again with all the rows"
        )
    chosen = choose(found, var_name, "mixtures")
    if isinstance(chosen, Effects):
        return effects_fit(idata, chosen)
    return model_fit(idata, model, chosen)


def check_tree(idata: xr.DataTree) -> None:
    """Refuse anything but the result of sampling."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("idata must be a DataTree with a posterior group, as from pm.sample()")
    if "relabelled" in idata.posterior.attrs:
        raise ValueError("this tree is already relabelled; pass the result of pm.sample()")


def choose[T](found: dict[str, T], var_name: str | None, kind: str) -> T:
    """Return the variable that is named, or the only one."""
    if var_name is None and len(found) == 1:
        return next(iter(found.values()))
    if var_name not in found:
        raise ValueError(f"var_name must be one of the {kind} {list(found)}, got {var_name!r}")
    return found[var_name]
