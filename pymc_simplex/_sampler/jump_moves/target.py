"""A model's log probability as a compiled function of one vector, which starts with the weights."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import Function, SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, applys_between
from pytensor.link.numba import NumbaLinker
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.jump_moves.kernels.calls import ARGUMENTS, VECTOR
from pymc_simplex._sampler.jump_moves.observations import count_observations
from pymc_simplex._weights import WeightsAccess, log_count_prior
from pymc_simplex._weights.unfold import Unfold, log_face_density


class VectorFunction:
    """A PyTensor function from a vector to a vector, which Python and kernels can both call."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __getstate__(self) -> dict[str, Any]:
        return {"_function": self._function}  # an address means nothing in another process

    @cached_property
    def _compiled(self) -> Any:
        function = self._function
        if isinstance(function.maker.linker, NumbaLinker) and len(function.input_storage) == 1:
            dispatcher = function.vm.jit_fn
        else:

            def evaluate(x: np.ndarray) -> np.ndarray:
                return np.array(function(x)[0], dtype="float64")

            @numba.njit
            def dispatcher(arguments: tuple[np.ndarray]) -> tuple[np.ndarray]:
                with numba.objmode(values=VECTOR):
                    values = evaluate(arguments[0])
                return (values,)

        dispatcher.compile(ARGUMENTS)
        return dispatcher.overloads[ARGUMENTS]

    @cached_property
    def address(self) -> int:
        """What a kernel passes to `call`."""
        return self._compiled.library.get_pointer_to_function(self._compiled.fndesc.mangled_name)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._compiled.entry_point((x,))[0]


class Target:
    """The model's own logp, with the weights in place of their coordinates.

    Every other variable stays in its unconstrained space, Jacobian included.

    Attributes
    ----------
    logp
        Returns the log probability, and the part of it that the weights feed.
    gradient
        Returns the log probability, followed by its gradient in the weights and in `moving`.
    observations
        The number of observations that depend on the weights.
    """

    def __init__(
        self,
        model: pm.Model,
        rv: TensorVariable,
        point: PointType,
        moving: Collection[TensorVariable] | None,
        compile_kwargs: dict[str, Any] | None,
    ) -> None:
        self.access, self.size = WeightsAccess(model, rv), rv.type.shape[0]
        self._observations = count_observations(model, rv)
        coordinates = model.rvs_to_values[rv]
        values = [value for value in model.value_vars if value is not coordinates]
        ends = np.cumsum([self.size, *(np.size(point[value.name]) for value in values)]).tolist()
        self.length = ends[-1]
        self.slices = {v.name: slice(*ends[i : i + 2]) for i, v in enumerate(values)}
        self._shapes = {value.name: np.shape(point[value.name]) for value in values}
        self.continuous = self.positions(set(values) & set(model.continuous_value_vars))

        # Plain tensors stand in for the variables, some of which may have named dimensions.
        self._weights = pt.vector("weights", shape=(self.size,), dtype="float64")
        self._inputs = {v: pt.tensor(dtype=v.dtype, shape=self._shapes[v.name]) for v in values}
        self._graphs = self._on_inputs(*_log_probabilities(model, rv, self._weights))
        self._moving, self._options = moving, compile_kwargs or {}
        self._compile()

    def _on_inputs(self, logp: TensorVariable, likelihood: TensorVariable) -> list[TensorVariable]:
        stand_ins = {v: v.type.filter_variable(tensor) for v, tensor in self._inputs.items()}
        return graph_replace([logp, likelihood], stand_ins, strict=False)

    def _arrangement(self, x: TensorVariable) -> TensorVariable | None:
        """Return the order in which the model reads the vector, if that is not its own."""
        return None

    def _compile(self) -> None:
        self.observations = float(self._observations.eval(mode="FAST_COMPILE"))
        # As constants, the data need no arguments, and terms of the data alone are computed once.
        shared = [v for v in ancestors(self._graphs) if isinstance(v, SharedVariable)]
        self._data = {v: v.get_value() for v in shared if type(v.get_value(True)) is np.ndarray}
        constants = {v: v.type.make_constant(data) for v, data in self._data.items()}
        logp, likelihood = graph_replace(self._graphs, constants, strict=False)
        self.logp = self._compile_vector(logp, likelihood)
        if self._moving is not None:
            logp = rewrite_pregrad(logp)
            wanted = [self._weights, *(self._inputs[v] for v in self._inputs if v in self._moving)]
            gradients = iter(pt.grad(logp, wanted, disconnected_inputs="ignore"))
            parts = [next(gradients)]
            for value in self._inputs:
                zeros = np.zeros(self._shapes[value.name])
                parts.append(next(gradients) if value in self._moving else zeros)
            self.gradient = self._compile_vector(logp, _join(*parts))

    def _compile_vector(self, logp: TensorVariable, rest: TensorVariable) -> VectorFunction:
        """Compile the logp, followed by a number or by a vector like the argument."""
        x = pt.vector("x", shape=(self.length,), dtype="float64")
        read, order = x, self._arrangement(x)
        if order is not None:
            read, rest = x[order], pt.zeros_like(rest)[order].set(rest) if rest.ndim else rest
        parts = {self._weights: read[: self.size]}
        for v, tensor in self._inputs.items():
            parts[tensor] = read[self.slices[v.name]].reshape(tensor.type.shape).astype(v.dtype)
        vector = graph_replace([_join(logp, rest)], parts, strict=False)
        return VectorFunction(pm.compile([x], vector, on_unused_input="ignore", **self._options))

    def follow_data(self) -> None:
        """Take up values that `pm.set_data` has changed."""
        pairs = ((variable.get_value(borrow=True), data) for variable, data in self._data.items())
        if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            self._compile()

    def positions(self, values: Collection[TensorVariable]) -> np.ndarray:
        """Return the positions in the vector of these value variables, other than the weights."""
        is_wanted = np.zeros(self.length, dtype=bool)
        for name in self.slices.keys() & {value.name for value in values}:
            is_wanted[self.slices[name]] = True
        return np.flatnonzero(is_wanted)

    def read(self, point: PointType) -> np.ndarray:
        """Gather a sampler's point into a vector."""
        x = np.empty(self.length)
        x[: self.size] = self.access.read(point)
        for name, part in self.slices.items():
            if np.shape(point[name]) != self._shapes[name]:
                raise ValueError(f"{name} has changed shape since the step was made; make it again")
            x[part] = np.ravel(point[name])
        return x

    def write(self, x: np.ndarray, point: PointType, rng: np.random.Generator) -> PointType:
        """Return a copy of the point that holds the vector's values."""
        point = point | {
            name: x[part].astype(point[name].dtype).reshape(self._shapes[name])
            for name, part in self.slices.items()
        }
        point[self.access.name] = self.access.coordinates(x[: self.size], point, rng)
        return point


def _log_probabilities(
    model: pm.Model, rv: TensorVariable, weights: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """Return the model's logp and its terms that `rv` feeds, as graphs of `weights`."""
    others = [term for term in model.basic_RVs + model.potentials if term is not rv]
    terms = model.logp(others, sum=False) if others else []
    terms = [pt.as_tensor(term, allow_xtensor_conversion=True).sum() for term in terms]
    terms.append(model.replace_rvs_by_values([log_count_prior(rv)])[0])
    unfolded = {
        node.outputs[0]: weights
        for node in applys_between([], terms)
        if isinstance(node.op, Unfold) and node.inputs[0] is model.rvs_to_values[rv]
    }
    *terms, log_prior = graph_replace(terms, unfolded) if unfolded else terms
    likelihood = pt.add(0.0, *(term for term in terms if weights in ancestors([term])))
    # The steps stay on the simplex, so this needs none of the checks in the weights' own logp.
    size = rv.type.shape[0]
    by_count = log_prior + log_face_density(np.arange(1, size + 1), size)
    return pt.add(by_count[(weights > 0).sum() - 1], *terms), likelihood


def _join(*tensors: TensorVariable) -> TensorVariable:
    return pt.concatenate([pt.flatten(tensor).astype("float64") for tensor in tensors])
