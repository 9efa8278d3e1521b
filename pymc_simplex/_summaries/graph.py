"""The weights and components of a model's mixture, as formulas of the posterior's variables."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.vartypes import discrete_types
from pytensor.graph import Apply, ancestors
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_simplex._mixture import Components, censored_logps, resized, unit_logps
from pymc_simplex._summaries.formula import Formula, stored_variables
from pymc_simplex._summaries.gaussian_graph import own_moments, shared_moments
from pymc_simplex._summaries.observed import ObservedMixture, uncensored


class MixtureGraph:
    """The formulas of one observed mixture, which compile when they are first used.

    Attributes
    ----------
    stored : frozenset of str
        The model's variables that are read from the posterior.
    row_shape : tuple
        The shape of one observation.
    per_row : bool
        Whether the weights, the components or the limits of censoring differ between rows.
    gaussian : pair of tensors, or None
        The means and covariances, if these say all about the density of every row.
    """

    def __init__(self, model: pm.Model, observed: ObservedMixture, names: frozenset[str]) -> None:
        self.model, self.observed, self.name = model, observed, observed.name
        self.weights, self.components, self.groups = observed.parts
        self.stored = stored_variables(model, names)
        self.ndim_supp = self.components[0].owner.op.ndim_supp
        shape = observed.present_data(model).shape
        self.row_shape = shape[len(shape) - self.ndim_supp :]
        self.row_ndim = observed.mixture.ndim - self.ndim_supp
        self.is_discrete = all(uncensored(each).dtype in discrete_types for each in self.components)
        self.gaussian = None if observed.limits else shared_moments(self.components)
        self.weights_per_row = not all(self.weights.type.broadcastable[:-1])
        self.per_row = self.weights_per_row or not self._rows_are_alike()
        if (self.per_row or self.groups is not None) and self.row_ndim > 1:
            raise ValueError(
                f"summaries need the rows along one axis, but {self.name!r} has {self.row_ndim} "
                "such axes; flatten them, or make a row's cells one observation with Independent"
            )
        self.value = pt.tensor(dtype="float64", shape=(None, *self.row_shape))
        self._log_terms: dict[tuple[bool, bool], Formula] = {}

    def formula(self, *outputs: TensorVariable) -> Formula:
        return Formula(outputs, self.model, self.stored)

    @cached_property
    def mean_weights(self) -> Formula:
        return self.formula(self.weights.mean(tuple(range(self.weights.ndim - 1))))

    @cached_property
    def moments(self) -> Formula | None:
        """The means and covariances of Gaussian components, before any errors or censoring."""
        rows = len(np.atleast_1d(self.observed.present_data(self.model)))
        found = own_moments([*map(uncensored, self.components)], self.model, rows)
        return None if found is None else self.formula(*found)

    @cached_property
    def group_ids(self) -> Formula:
        return self.formula(self.groups)

    def logps(
        self,
        chosen: TensorVariable,
        gaps: bool,
        groups: TensorVariable | None,
        *parts: TensorVariable,
    ) -> TensorVariable:
        """Return the (chosen, rows or groups) log densities of `value`, which may have `gaps`.

        `parts` stand for the components, followed by the limits of censoring if there are any.
        """
        components = _for_rows(parts[: len(self.components)], self.value.shape[0])
        limits = parts[len(self.components) :]
        # The components look at the data for gaps, and without any they have less to do.
        value = self.value.astype("int64") if self.is_discrete and not gaps else self.value
        cells = np.full((1, *self.row_shape), np.nan if gaps else 0.5, value.dtype)
        sample = pytensor.shared(cells, shape=self.value.type.shape)
        if limits:
            logps = censored_logps(components, sample, *limits)[chosen]
        else:
            logps = unit_logps(components, sample, groups, chosen)
        logps = _as_matrix(graph_replace(logps, {sample: value}))
        size = self.value.shape[0] if groups is None else logps.shape[1]
        return pt.broadcast_to(logps, (chosen.shape[0], size))

    def log_terms(self, gaps: bool, grouped: bool) -> Formula:
        """Give log(weight * density) from rows, some components, and any rows' group numbers."""
        chosen, groups = pt.lvector(), pt.lvector() if grouped else None

        def build(weights: TensorVariable, *parts: TensorVariable) -> list[TensorVariable]:
            log_weights = pt.log(_as_matrix(pt.moveaxis(weights[..., chosen], -1, 0)))
            return [log_weights + self.logps(chosen, gaps, groups, *parts)]

        if (gaps, grouped) not in self._log_terms:
            formula = self.formula(self.weights, *self.components, *self.observed.limits)
            arguments = [self.value, chosen, groups][: 2 + grouped]
            self._log_terms[gaps, grouped] = formula.then(build, *arguments)
        return self._log_terms[gaps, grouped]

    def as_table(self, data: np.ndarray) -> np.ndarray:
        """Shape data as (rows, features). Any axes before those of an observation count as rows."""
        return np.reshape(data, (-1, math.prod(self.row_shape)))

    def as_value(self, table: np.ndarray) -> np.ndarray:
        """Shape a (rows, features) table as `value`."""
        if self.is_discrete and (table % 1 > 0).any():
            raise ValueError(f"{self.name!r} is discrete, but the data has fractions")
        return table.reshape(-1, *self.row_shape).astype("float64")

    def _rows_are_alike(self) -> bool:
        """Tell whether all rows are known to have the same components and limits."""
        own_axes = (len(self.components) == 1) + self.ndim_supp
        return self.gaussian is not None or (
            all(self._is_shared(component, own_axes) for component in self.components)
            and all(self._is_shared(limit, 0) for limit in self.observed.limits)
        )

    def _is_shared(self, variable: TensorVariable, own_axes: int) -> bool:
        """Tell whether a distribution or parameter is the same along all but its last axes."""
        op = variable.owner and variable.owner.op
        if (
            not isinstance(op, RandomVariable | SymbolicRandomVariable)
            or variable in self.model.basic_RVs
        ):
            return all(variable.type.broadcastable[: max(0, variable.ndim - own_axes)])
        return op.ndims_params is not None and all(
            self._is_shared(parameter, own_axes - op.ndim_supp + core)
            for parameter, core in zip(op.dist_params(variable.owner), op.ndims_params, strict=True)
        )


class _Graphs(dict[Any, MixtureGraph]):
    """A cache that a copy or a pickle of the model leaves behind."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


def mixture_graph(
    model: pm.Model, observed: ObservedMixture, names: frozenset[str]
) -> MixtureGraph:
    """Reuse what earlier summaries compiled. It is kept on the model, so that it dies with it."""
    graphs = vars(model).setdefault("_pymc_simplex_graphs", _Graphs())
    if (observed.rv, names) not in graphs:
        graphs[observed.rv, names] = MixtureGraph(model, observed, names)
    return graphs[observed.rv, names]


def _for_rows(components: Components, rows: TensorVariable) -> Components:
    """Resize the components, and keep their parameters.

    On resizing a `CustomDist(dist=...)`, PyMC puts back the parameters that it was first built
    with. Those are random variables of the model, which would be drawn afresh instead of read.
    """

    def custom_nodes(variables: Components) -> list[Apply]:
        nodes = (variable.owner for variable in ancestors(variables) if variable.owner)
        return [node for node in nodes if isinstance(node.op, CustomSymbolicDistRV)]

    # Each CustomDist has a class of its own.
    present = {type(node.op): node.op.dist_params(node) for node in custom_nodes(components)}
    components = resized(components, (rows,))
    stale = {
        old: new
        for node in custom_nodes(components)
        for old, new in zip(node.op.dist_params(node), present.get(type(node.op), ()), strict=False)
        if old is not new
    }
    return graph_replace(components, stale, strict=False) if stale else components


def _as_matrix(x: TensorVariable) -> TensorVariable:
    """Keep the components' axis and that of the rows, which is the last."""
    return x[:, None] if x.ndim == 1 else x.squeeze(tuple(range(1, x.ndim - 1)))
