"""The Op for a race under any noise, and for the jobs whose kernels take the same arguments."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.null_type import NullType
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.basic import register_specialize

from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.normalizer import as_matrix
from pymc_simplex._perturbed.argmax.kernels.inverse import inverse_race
from pymc_simplex._perturbed.argmax.kernels.race import (
    INVERSE,
    LOG_CHOSEN,
    LOG_RANKING,
    LOG_TIE,
    race,
)
from pymc_simplex._perturbed.derivatives import STEP, is_connected
from pymc_simplex._perturbed.noise.description import IndependentNoise
from pymc_simplex._perturbed.noise.kernels.formulas import NOISE_WIDTH
from pymc_simplex._perturbed.noise.kernels.table import ORDER
from pymc_simplex._perturbed.probit.kernels.normal_tie import normal_tie
from pymc_simplex._perturbed.stacking import Stack


class Inputs(NamedTuple):
    """One value, such as a tensor or a shape, for each argument of the kernel `race`."""

    settings: Any
    x: Any
    scale: Any
    shift: Any
    which: Any
    summary: Any
    breakpoints: Any
    table: Any
    observed: Any
    cotangent: Any


class Outputs(NamedTuple):
    """The same for the kernel's results, and for its gradients in three of the inputs."""

    results: Any
    x: Any
    scale: Any
    shift: Any


# The noise's other parameters act through `shift` alone, and not through the tables.
_DIFFERENTIABLE = Outputs._fields[1:]
_TABLES = ("shift", "summary", "breakpoints", "table")


class Race(KernelOp):
    """The inputs and outputs of the kernel `race`, whose gradients only a pullback fills in.

    It has no definition: the size of its rule depends on the data, and JAX's shapes can't.
    """

    __props__ = ("task", "is_pullback")
    kernel: Any = staticmethod(race)

    def __init__(self, task: int, is_pullback: bool = False) -> None:
        self.task, self.is_pullback = task, is_pullback
        self.is_likelihood = task in (LOG_CHOSEN, LOG_RANKING, LOG_TIE)

    def of(
        self, x: TensorVariable, noise: IndependentNoise, observed: Any = None, top: int = 0
    ) -> TensorVariable:
        """Return the results, as a matrix, for scores of any rank."""
        x, scale, which = map(as_matrix, pt.broadcast_arrays(x, noise.scale, noise.which))
        inputs = Inputs(
            settings=np.array([noise.family, self.task, top]),
            x=x,
            scale=scale,
            shift=noise.shift,
            which=which,
            summary=noise.summary,
            breakpoints=noise.breakpoints,
            table=noise.table,
            observed=np.zeros(0, np.int64) if observed is None else observed,
            cotangent=np.zeros((0, 0)),
        )
        return Outputs(*self(*inputs)).results

    def make_node(self, *inputs: TensorVariable) -> Apply:
        tensors = [pt.as_tensor_variable(variable) for variable in inputs]
        shapes = self.infer_shape(None, [tensor.type.shape for tensor in tensors])
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def infer_shape(self, node: Apply | None, input_shapes: Sequence[Any]) -> list[Any]:
        shapes = Inputs(*input_shapes)
        results = (shapes.x[0], 1) if self.is_likelihood else shapes.x
        return [results, shapes.x, shapes.scale, (shapes.shift[0], ORDER)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        connected = {*_DIFFERENTIABLE, "cotangent"} if self.is_pullback else _DIFFERENTIABLE
        return [[name in connected] * len(Outputs._fields) for name in Inputs._fields]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        given, along = Inputs(*inputs), Outputs(*cotangents)
        gradients = self._slopes(given, along.results) if is_connected(along.results) else {}
        if any(is_connected(getattr(along, name)) for name in _DIFFERENTIABLE):
            for name, change in self._curvature(given, along).items():
                is_sum = name in gradients and not isinstance(change.type, NullType)
                gradients[name] = gradients[name] + change if is_sum else change
        return [gradients.get(name, disconnected_type()) for name in Inputs._fields]

    def _slopes(self, given: Inputs, cotangent: TensorVariable) -> dict[str, TensorVariable]:
        # With one result in a row, the pass that finds it can serve any cotangent.
        is_one_pass = self.is_likelihood and given.shift.type.shape[0] == 0
        passed = pt.ones((given.x.shape[0], 1), "float64") if is_one_pass else cotangent
        found = Outputs(*type(self)(self.task, is_pullback=True)(*given._replace(cotangent=passed)))
        if is_one_pass:
            found = found._replace(x=cotangent * found.x, scale=cotangent * found.scale)
        return {name: getattr(found, name) for name in _DIFFERENTIABLE}

    def _curvature(self, given: Inputs, along: Outputs) -> dict[str, Variable]:
        """Differentiate the exact gradient along the cotangents, by a central difference.

        Second derivatives commute, so that is also the gradient's pullback.
        """

        def refusal(name: str) -> Variable:
            reason = "The noise's parameters have second derivatives only as a location or a scale."
            position = Inputs._fields.index(name)
            return grad_not_implemented(self, position, given[position], reason)

        if is_connected(along.shift):
            return {name: refusal(name) for name in (*_DIFFERENTIABLE, "cotangent")}
        along_x, along_scale = (
            cotangent if is_connected(cotangent) else pt.zeros_like(given.x)
            for cotangent in (along.x, along.scale)
        )
        x_unit = (
            1 if self.task == INVERSE else given.summary[given.which, NOISE_WIDTH] * given.scale
        )
        speed = (abs(along_x) / x_unit + abs(along_scale) / given.scale).max(-1, keepdims=True)
        step = STEP / pt.where(speed > 0, speed, 1)
        x = given.x - given.x.max(-1, keepdims=True)
        ahead, behind = (
            Outputs(*self(*given._replace(x=x + h * along_x, scale=given.scale + h * along_scale)))
            for h in (step, -step)
        )

        def rate(name: str) -> TensorVariable:
            high, low = getattr(ahead, name), getattr(behind, name)
            return pt.where(pt.isinf(high) | pt.isinf(low), 0, high - low) / (2 * step)

        rates = {"x": rate("x"), "scale": rate("scale"), "cotangent": rate("results")}
        return rates | {"shift": refusal("shift")}

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        """Stack the batch's rows. Each member gets its own tables, unless all can share them."""
        stack, old, new = Stack(node, batched), Inputs(*node.inputs), Inputs(*batched)
        stacked = Inputs(*stack.inputs)._replace(settings=new.settings)
        has_shift = old.shift.type.shape[0] != 0
        if has_shift or any(getattr(new, name).ndim > getattr(old, name).ndim for name in _TABLES):
            member = pt.repeat(pt.arange(stack.size), new.x.shape[-2])
            stacked = stacked._replace(
                which=stacked.which + member[:, None] * new.summary.shape[-2]
            )
        else:
            stacked = stacked._replace(**{name: getattr(new, name) for name in _TABLES})
        return stack.unstack(self(*stacked))


class InverseRace(Race):
    """Takes log-probabilities in place of the scores, and returns the scores."""

    kernel = staticmethod(inverse_race)


class NormalTie(Race):
    """Observes which options tie for first place, under normal noise."""

    kernel = staticmethod(normal_tie)


@register_specialize
@node_rewriter([Race])
def _results_from_pullback(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Drop a race whose pullback, which finds the same results on its way, doesn't wait for it."""
    if node.op.is_pullback:
        return None
    given, results = Inputs(*node.inputs), Outputs(*node.outputs).results
    for other, _ in fgraph.clients[given.x]:
        if other.op == type(node.op)(node.op.task, is_pullback=True):
            cotangent = Inputs(*other.inputs).cotangent
            is_same = given._replace(cotangent=cotangent) == tuple(other.inputs)
            if is_same and results not in ancestors([cotangent]):
                return {results: Outputs(*other.outputs).results}
    return None
