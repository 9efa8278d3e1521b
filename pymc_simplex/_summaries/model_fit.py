"""An ArviZ tree read together with the PyMC model that it was sampled from."""

from functools import cache

import numpy as np
import pymc as pm
import xarray as xr
from pymc.vartypes import discrete_types
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture import IndependentRV
from pymc_simplex._summaries.any_family import GraphDraws
from pymc_simplex._summaries.fit import Fit, flat, read_posterior
from pymc_simplex._summaries.graph import MixtureGraph, mixture_graph
from pymc_simplex._summaries.mixture import GaussianDraws, MixtureDraws
from pymc_simplex._summaries.model_rows import ModelRows
from pymc_simplex._summaries.observed import ObservedMixture, uncensored
from pymc_simplex._summaries.table_draws import TableDraws
from pymc_simplex._summaries.weights_fit import count_prior_of
from pymc_simplex._weights import is_sparse_weights

# The Ops whose values are categories. Going by name spares importing the models of choice.
_CATEGORICAL_OPS = {"categorical", "perturbed_categorical"}


def model_fit(idata: xr.DataTree, model: pm.Model, observed: ObservedMixture) -> Fit:
    """Read a mixture that a user has written."""
    posterior = read_posterior(idata)
    graph = mixture_graph(model, observed, frozenset(map(str, posterior.data_vars)))
    values = {name: flat(posterior, name) for name in graph.stored}
    data = ModelRows(idata, posterior, graph)
    size, constants = posterior.sizes["chain"] * posterior.sizes["draw"], data.rows.constants

    components: MixtureDraws = GraphDraws(graph, values, size, data.rows)
    weights = components.weights
    if not np.allclose(weights.sum(axis=1), 1, atol=1e-4):
        raise ValueError("the weights of every draw must be nonnegative and sum to one")

    @cache
    def gaussians() -> GaussianDraws | None:
        if graph.moments is None:
            return None
        means, covariances = graph.moments.at_every_draw(values, constants)
        means = np.broadcast_to(means, (*weights.shape, len(data.features)))
        return GaussianDraws(weights, means, covariances)

    @cache
    def count_prior() -> np.ndarray:
        return count_prior_of(graph.weights, model, weights.shape[1])

    # The package's own families have kernels, which are much faster than the model's graph.
    if not graph.per_row and graph.groups is None:
        if data.table_columns is not None:
            node = graph.components[0].owner
            draws = graph.formula(*node.op.dist_params(node)).at_every_draw(values, constants)
            parameters = {
                f"c_{name}": np.broadcast_to(x, (size, *x.shape[1:]))
                for name, x in zip(node.op.names, draws, strict=True)
            }
            components = TableDraws(weights, data.table_columns, parameters, "c")
        elif graph.gaussian is not None:
            components = gaussians() or components

    families = {j: _families(graph, j) for j in range(len(data.features))}
    return Fit(
        posterior=posterior,
        count_prior=count_prior,
        count_is_fixed=lambda: is_sparse_weights(graph.weights) and count_prior()[-1] == 1,
        components=components,
        rows=data.rows,
        new_rows=data.new_rows,
        unit="row" if graph.groups is None else "group",
        index=data.index,
        row_index=data.row_index,
        features=data.features,
        discrete=[j for j, each in families.items() if all(map(_is_discrete, each))],
        categorical=[j for j, each in families.items() if all(map(_is_categorical, each))],
        table_columns=data.table_columns,
        gaussians=gaussians,
        graph=graph,
        per_row=graph.per_row,
        weights_name=graph.weights.name or "weight",
        level="component" if data.table_columns is None else "cluster",
    )


def _families(graph: MixtureGraph, feature: int) -> list[TensorVariable]:
    """Return each component's distribution of one feature, or of the row if it is joint."""

    def of_feature(component: TensorVariable) -> TensorVariable:
        node = component.owner
        if isinstance(node.op, IndependentRV):
            return node.inputs[feature if node.inputs[1:] else 0]
        return component

    return [uncensored(of_feature(component)) for component in graph.components]


def _is_discrete(family: TensorVariable) -> bool:
    return family.dtype in discrete_types


def _is_categorical(family: TensorVariable) -> bool:
    return getattr(family.owner.op, "name", None) in _CATEGORICAL_OPS
