"""The reversible jumps. Each changes the components, and returns the log of its Hastings ratio.

A birth and a split turn on a component with a share of the weight that it is taken from. A death
and a merge undo them, so their ratios are the same numbers with the opposite sign. A move that
cannot be made returns minus infinity.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import kernel, subroutine
from pymc_simplex._sampler.engine.metropolis import pick, pick_by_log_weight
from pymc_simplex._sampler.jump_moves.kernels.calls import call
from pymc_simplex._sampler.jump_moves.kernels.normals import (
    Normals,
    draw,
    draw_row,
    log_densities,
    log_density,
    log_sum_exp,
)

MOVES = ("birth", "death", "split", "merge", "swap", "transfer", "resplit")
BIRTH, DEATH, SPLIT, MERGE, SWAP, TRANSFER, RESPLIT = range(len(MOVES))
# A move and its reverse must be equally likely. Those that change the count are tried most.
_EQUALLY_LIKELY_MOVES = (*[BIRTH, DEATH, SPLIT, MERGE] * 4, SWAP, TRANSFER, RESPLIT)


class ComponentValues(NamedTuple):
    """The K weights, and a row of parameters for each."""

    weights: np.ndarray
    parameters: np.ndarray


class Proposals(NamedTuple):
    """The distributions that the moves draw from.

    Attributes
    ----------
    off
        For the parameters of a component that is switched off: close to their prior.
    newborn
        For those of one that is born: the prior, or near a component that has been seen.
    share
        For the logit of a newborn's weight.
    splits
        A row for each way to split. It gives the logit of the lighter part's share, followed by the
        gap from the heavier part's parameters to the lighter's.
    parents
        For each way to split, the parameters of the components that it suits.
    shifts
        For each way to split, the parent's parameters less the weighted mean of its parts'. A
        parent is wider than its parts, for example.
    """

    off: Normals
    newborn: Normals
    share: Normals
    splits: Normals
    parents: Normals
    shifts: np.ndarray


@subroutine
def _count(weights: np.ndarray) -> int:
    count = 0
    for weight in weights:
        count += weight > 0
    return count


@subroutine
def _nth_label(weights: np.ndarray, on: np.bool_, n: int) -> int:
    """Find the nth of the components that are on, or of those that are off, counting from zero."""
    for k in range(len(weights)):
        n -= (weights[k] > 0) == on
        if n < 0:
            return k
    return 0


@subroutine
def _pick_label(weights: np.ndarray, on: np.bool_, rng: np.random.Generator) -> int:
    """Draw one of the components that are on, or one of those that are off."""
    count = _count(weights)
    return _nth_label(weights, on, pick(rng, count if on else len(weights) - count))


@subroutine
def _pick_pair(weights: np.ndarray, rng: np.random.Generator) -> tuple[int, int]:
    """Draw two components that are on, and return the heavier first."""
    count = _count(weights)
    i, j = pick(rng, count), pick(rng, count - 1)
    first, second = _nth_label(weights, np.True_, i), _nth_label(weights, np.True_, j + (j >= i))
    return (first, second) if weights[first] >= weights[second] else (second, first)


@subroutine
def _expit(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@subroutine
def _log_share_jacobian(logit: float) -> float:
    """Return log(d share / d logit)."""
    return math.log(_expit(logit) * _expit(-logit))


@subroutine
def _birth_log_ratio(count: int, size: int, logit: np.ndarray, proposals: Proposals) -> float:
    """For the weights, in a birth from `count` components that multiplies theirs by 1 - share."""
    choices = math.log((size - count) / (count + 1))
    jacobian = (count - 1) * math.log(_expit(-logit[0])) + _log_share_jacobian(logit[0])
    return choices + jacobian - log_density(proposals.share, logit)


@subroutine
def _birth(components: ComponentValues, proposals: Proposals, rng: np.random.Generator) -> float:
    """Turn on a component, with weight taken from all the others.

    Half of the births and deaths leave its parameters as they are, which suits any prior.
    """
    weights, parameters = components
    count, size = _count(weights), len(weights)
    if count == size:
        return -np.inf
    new, logit = _pick_label(weights, np.False_, rng), np.empty(1)
    draw(proposals.share, rng, logit)
    rest = _expit(-logit[0])
    for k in range(size):
        weights[k] *= rest
    weights[new] = _expit(logit[0])
    log_ratio = _birth_log_ratio(count, size, logit, proposals)
    if parameters.size > 0 and rng.random() < 0.5:
        log_ratio += _redraw(parameters[new], proposals.newborn, proposals.off, rng)
    return log_ratio


@subroutine
def _death(components: ComponentValues, proposals: Proposals, rng: np.random.Generator) -> float:
    """Turn off a component, and share its weight among all the others."""
    weights, parameters = components
    count, size = _count(weights), len(weights)
    if count < 2:
        return -np.inf
    gone, logit, rest = _pick_label(weights, np.True_, rng), np.empty(1), 0.0
    share, weights[gone] = weights[gone], 0.0
    for k in range(size):
        rest += weights[k]
    for k in range(size):
        weights[k] /= rest
    logit[0] = math.log(share / rest)
    log_ratio = -_birth_log_ratio(count - 1, size, logit, proposals)
    if parameters.size > 0 and rng.random() < 0.5:
        log_ratio += _redraw(parameters[gone], proposals.off, proposals.newborn, rng)
    return log_ratio


@subroutine
def _redraw(row: np.ndarray, forward: Normals, reverse: Normals, rng: np.random.Generator) -> float:
    """Replace a component's parameters, and return the log Hastings ratio of doing so."""
    back = log_density(reverse, row)
    draw(forward, rng, row)
    return back - log_density(forward, row)


@subroutine
def _log_suitabilities(proposals: Proposals, row: np.ndarray, shifted: np.bool_) -> np.ndarray:
    """Tell how well each way to split suits the parent `row`, or `row` plus that way's shift."""
    means, scales, shifts = proposals.parents.means, proposals.parents.scales, proposals.shifts
    logs = np.empty(len(means))
    for way in range(len(means)):
        squares = 0.0
        for j in range(len(row)):
            z = (row[j] + shifted * shifts[way, j] - means[way, j]) / scales[way, j]
            squares += z * z
        logs[way] = -0.5 * squares
    return logs


@subroutine
def _log_explanations(proposals: Proposals, mean: np.ndarray, split: np.ndarray) -> np.ndarray:
    """Tell how well each way to split explains two parts with this weighted mean."""
    logs = _log_suitabilities(proposals, mean, np.True_)
    densities = log_densities(proposals.splits, split)
    for way in range(len(logs)):
        logs[way] += densities[way]
    return logs


@subroutine
def _split_log_ratio(
    count: int,
    size: int,
    weight: float,
    logit: float,
    suitabilities: np.ndarray,
    explanations: np.ndarray,
) -> float:
    """For a split of `weight` from `count` components.

    A split picks way t with the probability s_t / sum(s), and draws from its density q_t. A merge
    picks it with the probability e_t / sum(e), where e_t = s_t q_t. Only the sums do not cancel.
    """
    choices = math.log(2 * (size - count) / (count + 1))
    jacobian = math.log(weight) + _log_share_jacobian(logit)
    return choices + jacobian + log_sum_exp(suitabilities) - log_sum_exp(explanations)


@subroutine
def _split(components: ComponentValues, proposals: Proposals, rng: np.random.Generator) -> float:
    """Divide a component in two. The heavier part keeps the label."""
    weights, parameters = components
    count, size = _count(weights), len(weights)
    if count == size:
        return -np.inf
    old, new = _pick_label(weights, np.True_, rng), _pick_label(weights, np.False_, rng)
    heavier, lighter = parameters[old], parameters[new]
    suitabilities = _log_suitabilities(proposals, heavier, np.False_)
    way, split = pick_by_log_weight(rng, suitabilities), np.empty(1 + len(heavier))
    draw_row(proposals.splits, way, rng, split)
    if split[0] > 0:
        return -np.inf
    weight, share, mean = weights[old], _expit(split[0]), np.empty(len(heavier))
    log_off = log_density(proposals.off, lighter)
    weights[old], weights[new] = (1 - share) * weight, share * weight
    for j in range(len(mean)):
        mean[j] = heavier[j] - proposals.shifts[way, j]
        heavier[j] = mean[j] - share * split[1 + j]
        lighter[j] = heavier[j] + split[1 + j]
    explanations = _log_explanations(proposals, mean, split)
    return log_off + _split_log_ratio(count, size, weight, split[0], suitabilities, explanations)


@subroutine
def _merge(components: ComponentValues, proposals: Proposals, rng: np.random.Generator) -> float:
    """Join two components under the label of the heavier."""
    weights, parameters = components
    count, size = _count(weights), len(weights)
    if count < 2:
        return -np.inf
    kept, gone = _pick_pair(weights, rng)
    heavier, lighter = parameters[kept], parameters[gone]
    weight, split = weights[kept] + weights[gone], np.empty(1 + len(heavier))
    split[0] = math.log(weights[gone] / weights[kept])
    for j in range(len(heavier)):
        split[1 + j] = lighter[j] - heavier[j]
        heavier[j] += weights[gone] / weight * split[1 + j]
    explanations = _log_explanations(proposals, heavier, split)
    way = pick_by_log_weight(rng, explanations)
    for j in range(len(heavier)):
        heavier[j] += proposals.shifts[way, j]
    weights[kept], weights[gone] = weight, 0.0
    draw(proposals.off, rng, lighter)
    suitabilities = _log_suitabilities(proposals, heavier, np.False_)
    log_off = log_density(proposals.off, lighter)
    return -log_off - _split_log_ratio(
        count - 1, size, weight, split[0], suitabilities, explanations
    )


@subroutine
def _swap(weights: np.ndarray, rng: np.random.Generator) -> float:
    """Hand all of a component's weight to one that is off."""
    if _count(weights) == len(weights):
        return -np.inf
    old, new = _pick_label(weights, np.True_, rng), _pick_label(weights, np.False_, rng)
    weights[new], weights[old] = weights[old], 0.0
    return 0.0


@subroutine
def _transfer(weights: np.ndarray, rng: np.random.Generator) -> float:
    """Move weight between two components, by a random walk on the log of their ratio."""
    if _count(weights) < 2:
        return -np.inf
    first, second = _pick_pair(weights, rng)
    weight, before = weights[first] + weights[second], math.log(weights[first] / weights[second])
    after = before + math.exp(1 - 3 * rng.random()) * rng.standard_normal()
    weights[first], weights[second] = weight * _expit(after), weight * _expit(-after)
    return _log_share_jacobian(after) - _log_share_jacobian(before)


@subroutine
def _propose(
    move: int, components: ComponentValues, proposals: Proposals, rng: np.random.Generator
) -> float:
    if move == BIRTH:
        return _birth(components, proposals, rng)
    if move == DEATH:
        return _death(components, proposals, rng)
    if move == SWAP:
        return _swap(components.weights, rng)
    if move == TRANSFER:
        return _transfer(components.weights, rng)
    # A resplit is a merge followed by a split, which frees a label even if the count is fixed.
    log_ratio = 0.0 if move == SPLIT else _merge(components, proposals, rng)
    if move != MERGE and log_ratio > -np.inf:
        log_ratio += _split(components, proposals, rng)
    return log_ratio


@subroutine
def _read(x: np.ndarray, positions: np.ndarray, components: ComponentValues) -> None:
    for k in range(len(positions)):
        components.weights[k] = x[k]
        for j in range(positions.shape[1]):
            components.parameters[k, j] = x[positions[k, j]]


@subroutine
def _write(components: ComponentValues, positions: np.ndarray, x: np.ndarray) -> None:
    for k in range(len(positions)):
        x[k] = components.weights[k]
        for j in range(positions.shape[1]):
            x[positions[k, j]] = components.parameters[k, j]


@kernel
def jump(
    logp: int,
    x: np.ndarray,
    positions: np.ndarray,
    allowed: np.ndarray,
    proposals: Proposals,
    attempts: int,
    tally: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Attempt moves on `x`, and add the numbers tried and accepted to the two rows of `tally`.

    `logp` is the address of the log probability, `positions` are those of each component's
    parameters in `x`, and `allowed` tells which of the counts 1..K the prior allows.
    """
    components = ComponentValues(np.empty(len(positions)), np.empty(positions.shape))
    candidate, current = x.copy(), call(logp, x)[0]
    for _ in range(attempts):
        move = _EQUALLY_LIKELY_MOVES[pick(rng, len(_EQUALLY_LIKELY_MOVES))]
        _read(x, positions, components)
        log_ratio = _propose(move, components, proposals, rng)
        # The reverse move passes through the same forbidden counts, so the ratios multiply.
        for _ in range(len(allowed)):
            if move > MERGE or log_ratio == -np.inf or allowed[_count(components.weights) - 1]:
                break
            log_ratio += _propose(move, components, proposals, rng)
        if not math.isfinite(log_ratio):
            continue
        _write(components, positions, candidate)
        proposed = call(logp, candidate)[0]
        tally[0, move] += 1
        if proposed < np.inf and math.log(rng.random()) < proposed - current + log_ratio:
            _write(components, positions, x)
            current = proposed
            tally[1, move] += 1
