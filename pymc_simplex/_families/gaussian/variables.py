"""The variables of a `GaussianPrior` in a model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._families.gaussian.kernels.priors import POOLING_SPREAD
from pymc_simplex._families.gaussian.kernels.rate import SHARPNESS_PRIOR
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._families.gaussian.wishart import InverseWishart, Wishart
from pymc_simplex._families.variables import ArrayTransform, Dimensions, mixed_by_column


class Standardise(ArrayTransform):
    """Measures the means from the data's centre in units of its range.

    A transform survives when PyMC copies a model, so the step method finds the prior here, and the
    prefix of the variables' names.
    """

    name = "standard"

    def __init__(self, prior: GaussianPrior, prefix: str) -> None:
        self.prior, self.prefix = prior, prefix
        # With a choice of variances, the means have one joint density.
        self.ndim_supp = 2 * (len(prior.mean_variances) > 1)

    def pack(self, value: Any, xp: Any = np) -> Any:
        return (value - self.prior.centre) / self.prior.scale

    def unpack(self, coordinates: Any, xp: Any = np) -> Any:
        return coordinates * self.prior.scale + self.prior.centre

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return (pt.zeros_like(value) + np.log(self.prior.scale)).sum(tuple(range(self.ndim_supp)))


def add_gaussian_variables(
    name: str, prior: GaussianPrior, axes: Dimensions, features: list[str]
) -> tuple[TensorVariable, TensorVariable]:
    """Add the variables, and return the means and covariances. A vector has no `features` axis."""
    transform = Standardise(prior, pm.modelcontext(None).name_for(name))
    mean = _mean(
        f"{name}_mean", prior, default_transform=transform, **axes(axes.component, *features)
    )
    shape, (floor, floor_slope) = (
        prior.least_shape,
        prior.floors * prior.scale[: prior.floors.shape[1]] ** 2,
    )
    if prior.typical_pooling:
        pooling = pm.LogNormal(f"{name}_pooling", np.log(prior.typical_pooling), POOLING_SPREAD)
        shape, floor = shape + pooling, floor + floor_slope * pooling
    sharpness = prior.sharpness
    if prior.learns_sharpness:
        sharpness = pm.Gamma(f"{name}_sharpness", *SHARPNESS_PRIOR, **axes(*features))
    hyper_rate = prior.hyper_shape / shape * sharpness / prior.scale**2
    batch = [] if prior.covariance_type == "tied" else [axes.component]
    if prior.has_matrices:
        matrix, identity = [*features, axes.add_second(features[0])], np.eye(len(prior.scale))
        rate = Wishart(f"{name}_rate", prior.hyper_shape, hyper_rate * identity, **axes(*matrix))
        return mean, InverseWishart(
            f"{name}_covariance", shape, rate + floor * identity, **axes(*batch, *matrix)
        )
    if prior.covariance_type != "diag" or prior.is_vector:
        features, hyper_rate, floor = [], hyper_rate[0], floor[0]
    rate = pm.Gamma(f"{name}_rate", prior.hyper_shape, hyper_rate, **axes(*features))
    return mean, pm.InverseGamma(
        f"{name}_covariance", shape, rate + floor, **axes(*batch, *features)
    )


def _mean(name: str, prior: GaussianPrior, **kwargs: Any) -> TensorVariable:
    if len(prior.mean_variances) == 1:
        return pm.Normal(name, prior.centre, prior.scale, **kwargs)
    deviations = prior.scale[:, None] * np.sqrt(prior.mean_variances)

    def log_joint(mean: TensorVariable, centre: TensorVariable) -> TensorVariable:
        log_densities = pm.Normal.logp((mean - centre)[..., None], 0, pt.as_tensor(deviations))
        return log_densities.sum(axis=0) + prior.log_variance_probabilities

    def draw(options: TensorVariable, centre: TensorVariable) -> TensorVariable:
        chosen = pt.as_tensor(deviations)[np.arange(len(deviations)), options]
        return pm.Normal.dist(centre, chosen, shape=kwargs["shape"])

    log_probabilities = prior.log_variance_probabilities
    return mixed_by_column(
        name, prior.centre, log_joint, draw, log_probabilities, prior.centre, **kwargs
    )
