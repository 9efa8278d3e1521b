"""Finds each component's parameters, whatever their layout, by changing one at a time."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.jump_moves.ordered import UnorderedTarget, ordered_values
from pymc_simplex._sampler.jump_moves.target import Target

_NUDGE = 0.1


def target_and_components(
    model: pm.Model,
    rv: TensorVariable,
    point: PointType,
    moving: Collection[TensorVariable] | None,
    compile_kwargs: dict[str, Any] | None,
) -> tuple[Target, np.ndarray]:
    """Compile the target for a vector of weights, and find its components' parameters."""
    arguments = model, rv, point, moving, compile_kwargs
    for key in ordered_values(model, point, rv.type.shape[0]):
        unordered = UnorderedTarget(key, *arguments)
        x = unordered.read(point)
        x[unordered.keys] += 2 * _NUDGE * np.arange(unordered.size)  # so that nudges keep the order
        positions = _find_components(unordered, x)
        if (unordered.positions([key]) == positions.T).all(1).any():
            unordered.sort_with(positions)
            return unordered, positions
    target = Target(*arguments)
    return target, _find_components(target, target.read(point))


def _find_components(target: Target, x: np.ndarray) -> np.ndarray:
    """Return the positions in the target's vector of each component's parameters, one row each.

    A parameter belongs to a component if it changes the likelihood only when that component has
    weight. A wrong answer could slow the sampler, but not change the distribution of its draws.
    """
    size, x = target.size, x.copy()
    # A factor that starts at zero would hide the other one.
    x[target.continuous] += np.linspace(0.01, 0.02, len(target.continuous))

    def likelihood(is_on: np.ndarray, nudged: int | None = None) -> float:
        vector = np.concatenate([is_on / is_on.sum(), x[size:]])
        if nudged is not None:
            vector[nudged] += _NUDGE
        return max(-np.inf, target.logp(vector)[1])  # NaN would differ from itself

    alone, everyone = np.eye(size, dtype=bool), np.ones(size, dtype=bool)
    before_alone, before_everyone = list(map(likelihood, alone)), likelihood(everyone)
    before_without = list(map(likelihood, ~alone)) if size > 1 else []
    owned: list[list[int]] = [[] for _ in range(size)]
    for position in target.continuous:
        owners = (k for k in range(size) if likelihood(alone[k], position) != before_alone[k])
        owner = next(owners, None)
        if owner is None and likelihood(everyone, position) != before_everyone:
            # A parameter that multiplies a weight has no effect while its component is alone.
            tests = enumerate(before_without)
            owners = (k for k, before in tests if likelihood(~alone[k], position) == before)
            owner = next(owners, None)
        if owner is not None and next(owners, None) is None:
            owned[owner].append(position)
    length = min(map(len, owned))
    return np.array([positions[:length] for positions in owned], dtype=np.intp)
