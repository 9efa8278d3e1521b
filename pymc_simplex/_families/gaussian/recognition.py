"""Finds the mixtures in a model for which the compiled moves are exact."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.mixture import MixtureRV
from pymc.logprob.transforms import LogTransform
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from pymc_simplex._families.gaussian.components import Standardise, component_distribution
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._families.gaussian.wishart import LogCholesky
from pymc_simplex._weights.transform import SparseWeightsTransform


@dataclass(frozen=True)
class RecognisedMixture:
    """An observed mixture of `GaussianComponents`, whose variables feed nothing else."""

    prior: GaussianPrior
    weights: TensorVariable
    mean: TensorVariable
    covariance: TensorVariable
    rate: TensorVariable
    observed: TensorVariable

    @property
    def variables(self) -> tuple[TensorVariable, ...]:
        """The free random variables."""
        return self.weights, self.mean, self.covariance, self.rate

    def data(self) -> np.ndarray:
        """Evaluate the observations, as rows by features."""
        values = np.asarray(self.observed.eval(mode="FAST_COMPILE"), dtype="float64")
        rows = values[:, None] if self.prior.is_vector else values
        if rows.shape[1] != len(self.prior.scale):
            raise ValueError(
                f"{self.mean.name} has {len(self.prior.scale)} features, "
                f"but the observations have {rows.shape[1]}"
            )
        if np.isinf(rows).any():
            raise ValueError(f"column {np.isinf(rows).any(0).argmax()} has infinite observations")
        if np.isnan(rows).all():
            raise ValueError(f"the mixture of {self.mean.name} has no observations")
        return rows


def gaussian_mixtures(model: pm.Model) -> Iterator[RecognisedMixture]:
    """Yield each mixture whose variables' conditional law is the one that the kernels sample."""
    for rv in model.observed_RVs:
        mixture = _match(model, rv)
        if mixture and _is_self_contained(model, rv, mixture):
            yield mixture


def feeding(model: pm.Model, sources: list[TensorVariable]) -> set[TensorVariable]:
    """Return the model's random variables that reach `sources` without passing through another."""
    return set(ancestors(sources, blockers=model.basic_RVs)).intersection(model.basic_RVs)


def _unpadded(variable: TensorVariable) -> TensorVariable:
    node = variable.owner
    if node and isinstance(node.op, DimShuffle) and node.op.is_left_expand_dims:
        return _unpadded(node.inputs[0])
    return variable


def _match(model: pm.Model, rv: TensorVariable) -> RecognisedMixture | None:
    if not isinstance(rv.owner.op, MixtureRV) or len(rv.owner.inputs) != 3:
        return None
    _, weights, component = rv.owner.inputs
    if type(component.owner.op) not in (NormalRV, MvNormalRV):
        return None
    parameters = [_unpadded(parameter) for parameter in component.owner.inputs[2:]]
    transform_of = model.rvs_to_transforms.get
    means = [v for v in feeding(model, parameters[:1]) if isinstance(transform_of(v), Standardise)]
    if len(means) != 1:
        return None
    mean, marker = means[0], transform_of(means[0])
    prior = marker.prior
    covariance, rate = map(model.named_vars.get, (marker.covariance_name, marker.rate_name))
    positive = LogCholesky if prior.has_matrices else LogTransform
    if not (
        isinstance(transform_of(weights), SparseWeightsTransform)
        and weights.type.shape == mean.type.shape[:1]
        and isinstance(transform_of(covariance), positive)
        and isinstance(transform_of(rate), positive)
        and rv.ndim == mean.ndim
    ):
        return None
    expected = component_distribution(prior, mean, covariance).owner
    if type(expected.op) is not type(component.owner.op) or not equal_computations(
        parameters, [_unpadded(parameter) for parameter in expected.inputs[2:]]
    ):
        return None
    return RecognisedMixture(prior, weights, mean, covariance, rate, model.rvs_to_values[rv])


def _is_self_contained(model: pm.Model, rv: TensorVariable, mixture: RecognisedMixture) -> bool:
    others = set(model.basic_RVs) - {rv, mixture.covariance}
    sources = [parameter for other in others for parameter in other.owner.inputs]
    return feeding(model, sources + model.potentials).isdisjoint(mixture.variables)
