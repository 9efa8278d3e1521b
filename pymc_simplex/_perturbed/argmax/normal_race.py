"""The Ops for all the probabilities under normal noise of one scale."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.normalizer import RowOp
from pymc_simplex._perturbed.argmax.kernels.normal_race import (
    grid,
    normal_race,
    normal_race_pullback,
)
from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.probit.independent import option_count

# The normal CDF is one, and the density zero, this far behind the leader.
_OUT_OF_REACH = 50.0


def _readings(x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return the hazards (options, ..., nodes), and the winning total's CDF as their weights."""
    scores = pt.moveaxis(x, -1, 0)
    best = frozen(scores.max(0))
    gaps = pt.where(best - scores > _OUT_OF_REACH, _OUT_OF_REACH, best - scores)
    nodes, spacing = np.linspace(*grid(option_count(x)), retstep=True)
    z = gaps[..., None] + nodes
    cdf = pt.erfc(-z / math.sqrt(2)) / 2
    hazards = pt.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * cdf)
    return hazards, spacing * pt.prod(cdf, axis=0, no_zeros_in_input=True)


class NormalRace(RowOp):
    """Maps scores, in units of the noise's scale, to probabilities."""

    kernel = staticmethod(normal_race)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        hazards, weights = _readings(*inputs)
        return [pt.moveaxis((hazards * weights).sum(-1), 0, -1)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[TensorVariable]:
        return [NormalRacePullback()(*inputs, *cotangents)]


class NormalRacePullback(RowOp):
    """Maps scores and the cotangent of the probabilities to the gradient in the scores."""

    kernel = staticmethod(normal_race_pullback)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        x, cotangent = inputs
        hazards, weights = _readings(x)
        cotangents = pt.moveaxis(pt.where(x > -np.inf, cotangent, 0), -1, 0)[..., None]
        gains = cotangents * hazards.sum(0) - (cotangents * hazards).sum(0)
        return [pt.moveaxis((hazards * weights * gains).sum(-1), 0, -1)]
