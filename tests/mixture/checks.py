"""What the tests of mixtures share: quick evaluation, and a direct sum to compare with."""

import numpy as np
import pymc as pm
from scipy.special import logsumexp

import pymc_simplex as ps


def evaluate(expression, inputs=None):
    with np.errstate(all="ignore"):
        return expression.eval(inputs, mode="FAST_COMPILE")


def observed_logps(w, components, observed, **kwargs):
    """Return the log-likelihood of each unit, by the route that a sampler takes."""
    with pm.Model() as model:
        ps.SparseMixture("y", w, components, observed=observed, **kwargs)
    assert not model.free_RVs
    return evaluate(model.logp(sum=False)[0])


def direct_sum(w, logps, groups=None):
    """Mix (rows, components) log densities, after adding up the rows of each group."""
    if groups is not None:
        logps = np.array([logps[np.asarray(groups) == each].sum(0) for each in np.unique(groups)])
    with np.errstate(divide="ignore"):
        return logsumexp(logps + np.log(w), axis=-1)


def value_and_gradient(model, point, mode="FAST_COMPILE"):
    function = model.logp_dlogp_function(ravel_inputs=True, mode=mode)
    with np.errstate(all="ignore"):
        return np.hstack(function(np.ravel(point).astype(float)))


def with_central_differences(function, point, step=1e-6):
    point = np.asarray(point, float)
    shifts = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + shift) - function(point - shift)) / (2 * step) for shift in shifts]
    return np.array([function(point), *slopes])
