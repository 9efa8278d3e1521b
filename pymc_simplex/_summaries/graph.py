"""Evaluate parts of a model's graph at posterior draws."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.compile import get_mode
from pytensor.graph import Variable, ancestors
from pytensor.graph.replace import clone_replace, graph_replace, vectorize_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_simplex._mixture import VECTOR_CODE
from pymc_simplex._mixture.components import Components, component_logps, gaussian_parameters

type Values = Mapping[str, np.ndarray]


class Formula:
    """Tensors as a function of the nearest variables that the posterior holds, and of `pm.Data`.

    Attributes
    ----------
    parents : list of str
        The posterior variables that are read.
    """

    def __init__(
        self, outputs: Sequence[TensorVariable], model: pm.Model, stored: Collection[str]
    ) -> None:
        known = [model[name] for name in sorted(stored)]
        while observed := set(ancestors(outputs, known)) & set(model.observed_RVs):
            outputs = clone_replace(
                outputs, {rv: model.rvs_to_values[rv] for rv in observed}, rebuild_strict=False
            )
        reached = set(ancestors(outputs, known))
        if absent := [rv.name for rv in model.free_RVs if rv in reached and rv not in known]:
            raise ValueError(
                f"the posterior lacks {absent}; is it the result of sampling this model?"
            )
        self.parents = [variable.name for variable in known if variable in reached]
        sources = [variable for variable in (*known, *model.data_vars) if variable in reached]
        self._inputs = {variable.name: variable.type() for variable in sources}
        self._outputs = clone_replace(
            outputs, dict(zip(sources, self._inputs.values(), strict=True))
        )
        self._arguments: list[TensorVariable] = []
        self._functions: dict[bool, Callable[..., list[np.ndarray]]] = {}

    def then(self, build: Callable[..., list[TensorVariable]], *arguments: TensorVariable) -> Self:
        """Go on to `build(*outputs)`, which may use `arguments`, and which sees no model variable.

        `pm.logp` needs that: to derive a density it may clone the random variables that it finds.
        """
        self._outputs, self._arguments = build(*self._outputs), list(arguments)
        return self

    def __call__(
        self, values: Values, *arguments: np.ndarray, hot: bool = False
    ) -> list[np.ndarray]:
        """Evaluate at one draw. Only what is `hot` is worth the time that compiling takes."""
        if hot not in self._functions:
            inputs = [*self._inputs.values(), *self._arguments]
            self._functions[hot] = _function(inputs, self._outputs, hot)
        return self._functions[hot](*(values[name] for name in self._inputs), *arguments)

    def at_every_draw(self, draws: Values, constants: Values) -> list[np.ndarray]:
        """Evaluate at all the draws together. A result that is constant has one draw."""
        values = ((draws if name in self.parents else constants)[name] for name in self._inputs)
        results = self._batched(*values)
        return [
            result if result.ndim > output.ndim else result[None]
            for result, output in zip(results, self._outputs, strict=True)
        ]

    @cached_property
    def _batched(self) -> Callable[..., list[np.ndarray]]:
        batched = {
            old: pt.tensor(shape=(None, *old.type.shape), dtype=old.dtype)
            for old in map(self._inputs.__getitem__, self.parents)
        }
        inputs = [batched.get(old, old) for old in self._inputs.values()]
        return _function(inputs, vectorize_graph(self._outputs, batched), hot=False)


def _function(
    inputs: list[Variable], outputs: list[Variable], hot: bool
) -> Callable[..., list[np.ndarray]]:
    # A parameter check fails for all components at once, even if only one that is off is invalid.
    mode = get_mode(None if hot else "FAST_COMPILE").including("local_remove_check_parameter")
    if hot:
        mode = mode.including(VECTOR_CODE)
    function = pytensor.function(
        inputs, outputs, mode, on_unused_input="ignore", allow_input_downcast=True
    )
    return np.errstate(all="ignore")(function)


class MixtureGraph:
    """The weights and components of an observed mixture, as formulas.

    Attributes
    ----------
    stored : frozenset of str
        The model's variables that are read from the posterior. Deterministics that depend on
        `pm.Data` are computed afresh, so that they follow `pm.set_data`.
    per_row : bool
        Whether the weights or the components differ between rows.
    """

    def __init__(self, model: pm.Model, rv: TensorVariable, names: frozenset[str]) -> None:
        self.model, self.rv = model, rv
        _, self.weights, *self.components = rv.owner.inputs
        self.ndim_supp = self.components[0].owner.op.ndim_supp

        def follows_data(variable: TensorVariable) -> bool:
            roots = set(ancestors([variable], model.free_RVs))
            computable = all(rv.name in names for rv in model.free_RVs if rv in roots)
            return computable and not roots.isdisjoint(model.data_vars)

        variables = [*model.free_RVs, *(d for d in model.deterministics if not follows_data(d))]
        self.stored = names & {variable.name for variable in variables}
        self.gaussian = gaussian_parameters(self.components)
        self.weights_per_row = not all(self.weights.type.broadcastable[:-1])
        self.per_row = self.weights_per_row or not self._components_are_shared()
        if self.ndim_supp > 1 or (self.per_row and rv.ndim - self.ndim_supp > 1):
            raise ValueError(
                f"summaries need one number or one vector in each row, and rows along one axis; "
                f"{rv.name!r} has {rv.ndim} axes"
            )
        self.value = pt.tensor(dtype=rv.dtype, shape=[None] * (1 + self.ndim_supp))
        self._log_terms: dict[bool, Formula] = {}

    def formula(self, *outputs: TensorVariable) -> Formula:
        return Formula(outputs, self.model, self.stored)

    @cached_property
    def mean_weights(self) -> Formula:
        return self.formula(self.weights.mean(tuple(range(self.weights.ndim - 1))))

    @cached_property
    def moments(self) -> Formula:
        """The means and covariances of Gaussian components."""
        assert self.gaussian is not None
        return self.formula(*self.gaussian)

    def logps(
        self, components: Components, chosen: TensorVariable, gaps: bool = False
    ) -> TensorVariable:
        """Return the (chosen, rows) log densities of `value`, which may have NaN `gaps`."""
        # Gaussians look at the data for gaps, and without any they spare a factorisation per row.
        sample = pytensor.shared(
            np.full([1] * self.value.ndim, np.nan if gaps else 0, self.rv.dtype)
        )
        resized = self.rv.owner.op._resize_components((self.value.shape[0],), *components)
        logps = graph_replace(component_logps(resized, sample, chosen), {sample: self.value})
        return pt.broadcast_to(_as_matrix(logps), (chosen.shape[0], self.value.shape[0]))

    def log_terms(self, gaps: bool) -> Formula:
        """Given rows and some components, return log(weight * density) and log(weight)."""
        chosen = pt.lvector()

        def build(weights: TensorVariable, *components: TensorVariable) -> list[TensorVariable]:
            log_weights = pt.log(_as_matrix(pt.moveaxis(weights[..., chosen], -1, 0)))
            return [log_weights + self.logps(components, chosen, gaps), log_weights]

        if gaps not in self._log_terms:
            formula = self.formula(self.weights, *self.components)
            self._log_terms[gaps] = formula.then(build, self.value, chosen)
        return self._log_terms[gaps]

    def as_value(self, table: np.ndarray) -> np.ndarray:
        """Shape a (rows, features) table as `value`."""
        dtype = np.dtype(self.rv.dtype)
        if dtype.kind != "f" and (table != np.round(table)).any():
            raise ValueError(f"{self.rv.name!r} is discrete, but the data has fractions")
        return (table if self.ndim_supp else table[:, 0]).astype(dtype)

    def _components_are_shared(self) -> bool:
        """Tell whether all rows are known to have the same components."""
        if self.gaussian is not None:
            return self.gaussian[0].ndim == 2 and self.gaussian[1].ndim == 3
        own_axes = (len(self.components) == 1) + self.ndim_supp
        return all(self._is_shared(component, own_axes) for component in self.components)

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


def _as_matrix(x: TensorVariable) -> TensorVariable:
    """Keep the components' axis and that of the rows, which is the last."""
    return x[:, None] if x.ndim == 1 else x.squeeze(tuple(range(1, x.ndim - 1)))


# One summary is seldom called alone, and the next can use what this one compiled.
mixture_graph = lru_cache(maxsize=4)(MixtureGraph)
