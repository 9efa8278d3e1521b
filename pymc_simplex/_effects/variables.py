"""The random variable of the groups' vectors, and how to find it and its population in a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._mixture import SparseMixture
from pymc_simplex._weights import log_count_prior


class GroupVectorsRV(SymbolicRandomVariable):
    """For each group, its offset plus a draw from a mixture of normals."""

    name = "random_effects"
    extended_signature = "[rng],[size],(k),(k,d),(k,d,d),(d)->[rng],(d)"
    _print_name = ("RandomEffects", "\\operatorname{RandomEffects}")

    @classmethod
    def rv_op(cls, *parameters: TensorVariable, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        weights, means, covariances, offsets = inner = [x.type() for x in parameters]
        next_rng, labels = pt.random.categorical(
            weights.ravel(), size=offsets.shape[:1], rng=rng, return_next_rng=True
        )
        next_rng, noise = pt.random.normal(size=offsets.shape, rng=next_rng, return_next_rng=True)
        factors = pt.linalg.cholesky(covariances)[labels]
        draw = offsets + means[labels] + (factors * noise[:, None]).sum(-1)
        draw = pt.specify_shape(draw, offsets.type.shape).astype(means.dtype)
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, draw])(rng, size, *parameters)


class GroupVectors(Continuous):
    """A `GroupVectorsRV` as a PyMC distribution."""

    rv_type = GroupVectorsRV
    rv_op = GroupVectorsRV.rv_op

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> TensorVariable:
        """Take the weights, the means, the covariances and the offsets."""
        return super().dist(list(map(pt.as_tensor, parameters)), **kwargs)

    def support_point(rv: TensorVariable, size: Any, *parameters: TensorVariable) -> Any:
        return pt.zeros_like(parameters[-1], rv.dtype)

    def logp(
        value: TensorVariable, weights: Any, means: Any, covariances: Any, offsets: Any
    ) -> Any:
        mixture = SparseMixture.dist(weights, pm.MvNormal.dist(means, cov=covariances))
        return pm.logp(mixture, value - offsets)


@dataclass(frozen=True, eq=False)
class Effects:
    """The variables that one call of `RandomEffects` added to a model."""

    rv: TensorVariable
    prior: GaussianPrior
    weights: TensorVariable
    segments: dict[str, TensorVariable]  # by the names that the prior has for them
    slope: TensorVariable | None
    covariates: np.ndarray  # (groups, covariates), which may have no columns

    @property
    def population(self) -> list[TensorVariable]:
        slopes = [] if self.slope is None else [self.slope]
        return [self.weights, *self.segments.values(), *slopes]

    @property
    def count_prior(self) -> np.ndarray:
        return np.exp(log_count_prior(self.weights).eval(mode="FAST_COMPILE"))

    @property
    def free_RVs(self) -> list[TensorVariable]:
        return [self.rv, *self.population]


def spreads(covariates: np.ndarray) -> np.ndarray:
    """Return the standard deviations, with 1 for a constant, as in a model of one new group."""
    return np.where(np.ptp(covariates, axis=0) > 0, covariates.std(axis=0), 1)


def find_effects(model: pm.Model) -> dict[str, Effects]:
    """Return a model's random effects by name, unless part of one has been fixed or observed."""
    found = {}
    for rv in model.free_RVs:
        if not isinstance(rv.owner.op, GroupVectorsRV):
            continue
        weights, mean, _, _ = rv.owner.op.dist_params(rv.owner)
        if mean not in model.free_RVs:
            continue
        prior, named = model.rvs_to_transforms[mean].prior, model.named_vars
        segments = {x: named.get(f"{rv.name}_segment_{x}") for x in prior.variable_names}
        slope = named.get(f"{rv.name}_slope")
        covariates = np.zeros((rv.type.shape[0], 0))
        if slope is not None:
            covariates = named[f"{rv.name}_covariates"].data.astype(float)
        effects = Effects(rv, prior, weights, segments, slope, covariates)
        if set(effects.population) <= set(model.free_RVs):
            found[rv.name] = effects
    return found
