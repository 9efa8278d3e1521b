"""Categorical components whose utilities are linear in the data: a latent class logit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import resolve_shapes
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.special import Softmax

from pymc_simplex._mixture.kernels.logit import logit_gradients, logit_log_masses
from pymc_simplex._mixture.linear import Predictor, linear_terms
from pymc_simplex._mixture.parameters import has_density_of
from pymc_simplex._mixture.tabulation import laid_out
from pymc_simplex._ops.kernel_op import KernelOp


def _logps_by_definition(*inputs: TensorVariable) -> TensorVariable:
    data, coefficients, offsets, choices = inputs
    utilities = offsets[..., None] + (coefficients[..., None] * data).sum(2)
    is_chosen = pt.eq(choices, pt.arange(data.shape[0])[:, None])
    logps = pt.where(is_chosen, pt.special.log_softmax(utilities, axis=1), 0).sum(1)
    return pt.where(is_chosen.any(0) | pt.isnan(choices), logps, -np.inf)


class LogitLogps(KernelOp):
    """The inputs and output of the kernel `logit_log_masses`."""

    kernel = staticmethod(logit_log_masses)

    def make_node(self, *inputs: TensorVariable) -> Apply:
        shape = inputs[2].type.shape[0], inputs[0].type.shape[2]
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape)])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(shapes[2][0], shapes[0][2])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [True], [True], [False]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return [_logps_by_definition(*inputs)]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        in_data, _, _, in_choices = super().pullback(inputs, outputs, cotangents)
        return [in_data, *LogitGradients()(*inputs, *cotangents), in_choices]


class LogitGradients(KernelOp):
    """The inputs and outputs of the kernel `logit_gradients`."""

    kernel = staticmethod(logit_gradients)

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [inputs[1].type(), inputs[2].type()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[1], shapes[2]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * 2] * 3 + [[False] * 2, [True] * 2]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        data, coefficients, offsets, choices, cotangents = inputs
        free = [coefficients.copy(), offsets.copy()]
        return pt.grad(
            None, free, known_grads={_logps_by_definition(data, *free, choices): cotangents}
        )


def _logits_of(p: TensorVariable) -> TensorVariable | None:
    """Return the scores of which `p` is the softmax over the last axis, if it is one."""
    node = p.owner
    if node and isinstance(node.op, DimShuffle) and node.op.is_left_expand_dims:
        logits = _logits_of(node.inputs[0])
        return None if logits is None else node.op(logits)
    is_softmax = node and isinstance(node.op, Softmax) and node.op.axis == (p.ndim - 1,)
    return node.inputs[0] if is_softmax else None


def logit_logps(
    batch: TensorVariable, value: TensorVariable, chosen: TensorVariable
) -> TensorVariable | None:
    """Return (chosen components, rows) log masses, if `batch` is a logit with linear utilities."""
    is_categorical = value.ndim == 1 and has_density_of(batch.owner.op, CategoricalRV)
    logits = _logits_of(batch.owner.inputs[-1]) if is_categorical else None
    if logits is None or logits.ndim != 3 or not (terms := linear_terms(logits, 0, 1)):
        return None
    shape = resolve_shapes([value.shape[0], batch.shape[-1], logits.shape[2]])
    data, coefficients, offsets = Predictor.of(terms, shape)
    choices = laid_out(value[None].astype("float64"))
    return LogitLogps()(data, coefficients[chosen], offsets[chosen], choices)
