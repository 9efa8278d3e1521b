"""The reversible jumps. Each returns a proposed state and its log Hastings ratio, or `None`.

A birth and a split turn on a component with a share `a` of what it is taken from. A death and a
merge undo them, so their ratios are the same numbers with the opposite sign.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_simplex._sampler.jump_moves.proposals import Proposals

# A share is a uniform draw to this power, since a new component is more often small than large.
_POWER = 3.0


class State(NamedTuple):
    """The K weights, and a row of parameters for each."""

    weights: np.ndarray
    parameters: np.ndarray


type Proposed = tuple[State, float] | None


def _log_share_density(share: float, most: float) -> float:
    return (1 / _POWER - 1) * math.log(share / most) - math.log(_POWER * most)


def _pick(candidates: np.ndarray, rng: np.random.Generator) -> int:
    return candidates[int(rng.random() * len(candidates))]


def _birth_log_ratio(
    count: int, size: int, share: float, idle: np.ndarray, born: np.ndarray, proposals: Proposals
) -> float:
    """For a birth from `count` components, whose parameters go from `idle` to `born`."""
    choices = math.log((size - count) / (count + 1))
    jacobian = (count - 1) * math.log1p(-share)
    forward = _log_share_density(share, 1.0) + proposals.newborn.log_density(born)
    return choices + jacobian + proposals.idle.log_density(idle) - forward


def _split_log_ratio(
    count: int,
    size: int,
    weight: float,
    share: float,
    idle: np.ndarray,
    gap: np.ndarray,
    proposals: Proposals,
) -> float:
    """For a split of `weight`, from `count` components, into halves `gap` apart."""
    choices = math.log(2 * (size - count) / (count + 1))
    jacobian = math.log(weight)
    forward = _log_share_density(share, 0.5) + proposals.gap.log_density(gap)
    return choices + jacobian + proposals.idle.log_density(idle) - forward


def birth(state: State, proposals: Proposals, rng: np.random.Generator) -> Proposed:
    """Turn on a component, with weight taken from all the others."""
    off = (state.weights == 0).nonzero()[0]
    if len(off) == 0:
        return None
    new, share, size = _pick(off, rng), rng.random() ** _POWER, len(state.weights)
    weights, parameters = state.weights * (1 - share), state.parameters.copy()
    weights[new], parameters[new] = share, proposals.newborn.draw(rng)
    return State(weights, parameters), _birth_log_ratio(
        size - len(off), size, share, state.parameters[new], parameters[new], proposals
    )


def death(state: State, proposals: Proposals, rng: np.random.Generator) -> Proposed:
    """Turn off a component, and share its weight among all the others."""
    on = state.weights.nonzero()[0]
    gone = _pick(on, rng)
    share = state.weights[gone]
    if len(on) == 1 or share >= 1:
        return None
    weights, parameters = state.weights.copy(), state.parameters.copy()
    weights[gone], parameters[gone] = 0, proposals.idle.draw(rng)
    return State(weights / weights.sum(), parameters), -_birth_log_ratio(
        len(on) - 1, len(weights), share, parameters[gone], state.parameters[gone], proposals
    )


def split(state: State, proposals: Proposals, rng: np.random.Generator) -> Proposed:
    """Divide a component in two, keeping the weighted mean of their parameters.

    The heavier half keeps the label, and with it the scale that NUTS has learned.
    """
    on, off = state.weights.nonzero()[0], (state.weights == 0).nonzero()[0]
    if len(off) == 0:
        return None
    old, new = _pick(on, rng), _pick(off, rng)
    weight, share, gap = state.weights[old], rng.random() ** _POWER / 2, proposals.gap.draw(rng)
    weights, parameters = state.weights.copy(), state.parameters.copy()
    weights[old], weights[new] = (1 - share) * weight, share * weight
    parameters[old] -= share * gap
    parameters[new] = parameters[old] + gap
    return State(weights, parameters), _split_log_ratio(
        len(on), len(weights), weight, share, state.parameters[new], gap, proposals
    )


def merge(state: State, proposals: Proposals, rng: np.random.Generator) -> Proposed:
    """Join two components under the label of the heavier."""
    on = state.weights.nonzero()[0]
    if len(on) == 1:
        return None
    first = _pick(on, rng)
    gone, kept = sorted([first, _pick(on[on != first], rng)], key=state.weights.__getitem__)
    weight = state.weights[gone] + state.weights[kept]
    share, gap = state.weights[gone] / weight, state.parameters[gone] - state.parameters[kept]
    weights, parameters = state.weights.copy(), state.parameters.copy()
    weights[kept], weights[gone] = weight, 0
    parameters[kept] += share * gap
    parameters[gone] = proposals.idle.draw(rng)
    return State(weights, parameters), -_split_log_ratio(
        len(on) - 1, len(weights), weight, share, parameters[gone], gap, proposals
    )


MOVES: tuple[Callable[[State, Proposals, np.random.Generator], Proposed], ...] = (
    birth,
    death,
    split,
    merge,
)
