"""Finds the mixtures in a model for which the compiled moves are exact."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.mixture import MixtureRV
from pymc.logprob.transforms import LogTransform
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from pymc_simplex._families.variables import ArrayTransform
from pymc_simplex._mixture import IndependentRV
from pymc_simplex._sampler.engine.chain import Prior
from pymc_simplex._weights.transform import SparseWeightsTransform


@dataclass(frozen=True)
class RecognisedMixture:
    """An observed mixture of a compiled family, whose variables feed nothing else."""

    prior: Prior
    weights: TensorVariable
    variables: dict[str, TensorVariable]  # by their names without the prefix
    observed: TensorVariable

    @property
    def free_RVs(self) -> list[TensorVariable]:
        return [self.weights, *self.variables.values()]

    def data(self) -> np.ndarray:
        """Evaluate the observations, as rows by columns."""
        values = np.asarray(self.observed.eval(mode="FAST_COMPILE"), dtype="float64")
        rows, name = values[:, None] if values.ndim == 1 else values, self.free_RVs[1].name
        if rows.shape[1] != self.prior.n_columns:
            raise ValueError(
                f"{name} has {self.prior.n_columns} features, "
                f"but the observations have {rows.shape[1]}"
            )
        if np.isinf(rows).any():
            raise ValueError(f"column {np.isinf(rows).any(0).argmax()} has infinite observations")
        if len(self.prior.arrange(rows)) == 0:
            raise ValueError(f"the mixture of {name} has no observations")
        return rows


def exact_mixtures(
    model: pm.Model, find_prior: Callable[..., tuple[Prior, str] | None]
) -> Iterator[RecognisedMixture]:
    """Yield each mixture whose variables' conditional law is the one that the kernels sample."""
    transform_of = model.rvs_to_transforms.get
    for rv in model.observed_RVs:
        is_mixture = isinstance(rv.owner.op, MixtureRV) and len(rv.owner.inputs) == 3
        if not (is_mixture and (found := find_prior(model, rv))):
            continue
        (prior, prefix), weights = found, rv.owner.inputs[1]
        variables = {x: model.named_vars.get(f"{prefix}_{x}") for x in prior.variable_names}
        mixture = RecognisedMixture(prior, weights, variables, model.rvs_to_values[rv])
        if (
            isinstance(transform_of(weights), SparseWeightsTransform)
            and all(
                isinstance(transform_of(x), ArrayTransform | LogTransform)
                for x in variables.values()
            )
            and weights.type.shape == mixture.free_RVs[1].type.shape[:1]
            and _is_self_contained(model, rv, mixture)
        ):
            yield mixture


def feeding(model: pm.Model, sources: list[TensorVariable]) -> set[TensorVariable]:
    """Return the model's random variables that reach `sources` without passing through another."""
    return set(ancestors(sources, blockers=model.basic_RVs)).intersection(model.basic_RVs)


def is_same_distribution(resized: TensorVariable, expected: TensorVariable) -> bool:
    """Tell whether two distributions differ in nothing but their size."""
    nodes = resized.owner, expected.owner
    if type(nodes[0].op) is not type(nodes[1].op):
        return False
    if isinstance(nodes[0].op, IndependentRV):
        return is_same_distribution(nodes[0].inputs[0], nodes[1].inputs[0])
    return equal_computations(*([*map(_unpadded, node.inputs[2:])] for node in nodes))


def _unpadded(variable: TensorVariable) -> TensorVariable:
    node = variable.owner
    if node and isinstance(node.op, DimShuffle) and node.op.is_left_expand_dims:
        return _unpadded(node.inputs[0])
    return variable


def _is_self_contained(model: pm.Model, rv: TensorVariable, mixture: RecognisedMixture) -> bool:
    others = set(model.basic_RVs) - {rv, *mixture.variables.values()}
    sources = [parameter for other in others for parameter in other.owner.inputs]
    return feeding(model, sources + model.potentials).isdisjoint(mixture.free_RVs)
