"""Evaluate parts of a model's graph at posterior draws."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import get_mode
from pytensor.graph import Variable, ancestors
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.tensor import TensorVariable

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
        self, values: Values, *arguments: np.ndarray, compiled: bool = False
    ) -> list[np.ndarray]:
        """Evaluate at one draw. Ask for it `compiled` only if there will be many calls."""
        if compiled not in self._functions:
            inputs = [*self._inputs.values(), *self._arguments]
            self._functions[compiled] = _function(inputs, self._outputs, compiled)
        return self._functions[compiled](*(values[name] for name in self._inputs), *arguments)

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
        return _function(inputs, vectorize_graph(self._outputs, batched), compiled=False)


def _function(
    inputs: list[Variable], outputs: list[Variable], compiled: bool
) -> Callable[..., list[np.ndarray]]:
    # A parameter check fails for all components at once, even if only one that is off is invalid.
    mode = get_mode(None if compiled else "FAST_COMPILE").including("local_remove_check_parameter")
    function = pytensor.function(
        inputs, outputs, mode, on_unused_input="ignore", allow_input_downcast=True
    )
    return np.errstate(all="ignore")(function)


def stored_variables(model: pm.Model, names: frozenset[str]) -> frozenset[str]:
    """Choose the variables to read from a posterior that holds `names`.

    Deterministics that depend on `pm.Data` are computed afresh, so that they follow `pm.set_data`.
    """

    def follows_data(variable: TensorVariable) -> bool:
        roots = set(ancestors([variable], model.free_RVs))
        computable = all(rv.name in names for rv in model.free_RVs if rv in roots)
        return computable and not roots.isdisjoint(model.data_vars)

    variables = [*model.free_RVs, *(d for d in model.deterministics if not follows_data(d))]
    return names & {variable.name for variable in variables}
