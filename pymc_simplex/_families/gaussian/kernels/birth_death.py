"""Births and deaths of components, judged on the mixture's likelihood with the labels summed out.

A newborn's precision comes from the prior. Its mean comes from the prior or from near a row, and
its weight from one of two beta laws, so that small clusters are found as readily as empty
components.
"""

import math

from numpy.random import Generator

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, lane_numbers, load, repeat, store, total, where
from pymc_simplex._compile.linalg import Array
from pymc_simplex._families.gaussian.kernels.allocation import fill_log_densities, rescale_densities
from pymc_simplex._families.gaussian.kernels.mixture_state import (
    BIRTH,
    DEATH,
    Components,
    Prior,
    Rows,
    Scratch,
)
from pymc_simplex._families.gaussian.kernels.parameters import (
    accepts,
    copy_component,
    draw_from_prior,
)
from pymc_simplex._families.gaussian.kernels.wishart import draw_normal, log_mean_prior

_NEAR_A_ROW = 0.8
_FEW_ROWS = 4.0


@nonallocating
def _log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@nonallocating
def _log_likelihood(densities: Array, weights: Array, count: int, size: int) -> float:
    running = repeat(0.0)
    for at in range(0, size, WIDTH):
        mixture = repeat(0.0)
        for k in range(count):
            mixture += weights[k] * load(densities, (k, at))
        running += where(lane_numbers() < size - at, log(mixture), 0.0)
    return total(running)


@nonallocating
def _log_mean_odds(
    mean: Array, densities: Array, k: int, scales: Array, log_top: float, complete: int
) -> float:
    """Compare the proposal's density at a mean with the prior's."""
    if complete == 0:
        return 0.0
    # The normal density is symmetric in the row and the mean, so the table already holds it.
    running = repeat(0.0)
    for at in range(0, complete, WIDTH):
        running += load(densities, (k, at)) * load(scales, at)
    near = math.log(_NEAR_A_ROW * total(running) / complete) + log_top - log_mean_prior(mean)
    return _log_add(near, math.log(1 - _NEAR_A_ROW))


@nonallocating
def _log_weight_odds(weight: float, others: int, size: int) -> float:
    """Compare the Jacobian of making room for a weight with the proposal's density at it."""
    log_rest, tight = math.log1p(-weight), others + size / _FEW_ROWS
    log_jacobian = (others - 1) * log_rest
    log_broad, log_tight = math.log(others) + log_jacobian, math.log(tight) + (tight - 1) * log_rest
    return log_jacobian - (_log_add(log_broad, log_tight) - math.log(2))


@nonallocating
def births_and_deaths(
    rng: Generator,
    prior: Prior,
    log_birth_odds: Array,
    rows: Rows,
    components: Components,
    count: int,
    log_top: float,
    attempts: int,
    scratch: Scratch,
    tally: Array,
) -> int:
    """Try births and deaths, keeping the table of densities current, and return the new count."""
    densities, weights, trial = scratch.densities, components.weights, scratch.trial_weights
    complete = rows.size - len(rows.missing)
    current = _log_likelihood(densities, weights, count, rows.size)
    for _ in range(attempts):
        birth = rng.random() < 0.5
        others = count if birth else count - 1
        if not 1 <= others < len(log_birth_odds):
            continue
        k = count if birth else int(rng.random() * count)
        mean, whitener = components.means[k], components.whiteners[k]
        if birth:
            draw_from_prior(rng, prior, components, k, scratch.matrices[0])
            if complete > 0 and rng.random() < _NEAR_A_ROW:
                row = int(rng.random() * complete)
                for i in range(len(mean)):
                    scratch.vector[i] = rows.columns[i, row]
                draw_normal(rng, scratch.vector, whitener, 1.0, mean)
            work = scratch.matrices[1]
            fill_log_densities(rows, mean, whitener, densities, k, scratch.vector, work)
            rescale_densities(densities, k, scratch.log_scales, rows.size)
            tightness = others + (rows.size / _FEW_ROWS if rng.random() < 0.5 else 0.0)
            weights[k] = -math.expm1(-rng.standard_exponential() / tightness)
        for j in range(others + 1):
            trial[j] = weights[j] * (1 - weights[k]) if birth else weights[j] / (1 - weights[k])
        trial[k] = weights[k] if birth else 0.0

        proposed = _log_likelihood(densities, trial, others + 1, rows.size)
        log_odds = log_birth_odds[others - 1] + _log_weight_odds(weights[k], others, rows.size)
        log_odds -= _log_mean_odds(mean, densities, k, scratch.scales, log_top, complete)
        move = BIRTH if birth else DEATH
        tally[move, 0] += 1
        if not accepts(rng, proposed - current + (log_odds if birth else -log_odds)):
            continue
        tally[move, 1] += 1
        current, count = proposed, count + 1 if birth else count - 1
        for j in range(others + 1):
            weights[j] = trial[j]
        if not birth:
            weights[k] = weights[count]
            copy_component(components, count, k)
            for at in range(0, rows.size, WIDTH):
                store(densities, (k, at), load(densities, (count, at)))
    return count
