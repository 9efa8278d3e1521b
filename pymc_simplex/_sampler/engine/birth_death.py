"""Births and deaths of components, judged on the likelihood with the labels summed out.

A birth adds a component with weight v to K others, whose weights shrink by the factor 1 - v. It is
accepted with probability min(1, R), and the death that undoes it with min(1, 1 / R), where

    R = likelihood ratio * P(K + 1) / P(K) * Beta(v | a, K a) / q(v) * prior(new) / q(new).
"""

import math

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array, copy, fill
from pymc_simplex._sampler.engine.count import CountPrior
from pymc_simplex._sampler.engine.family import Family
from pymc_simplex._sampler.engine.labels import exponentiate, log_likelihood
from pymc_simplex._sampler.engine.metropolis import log_add, log_uniform, pick
from pymc_simplex._sampler.engine.state import ACCEPTED, BIRTH, DEATH, TRIED, Densities

# Half of the newborns get a weight like the others', and half the weight of about this many rows.
_FEW_ROWS = 4.0


@nonallocating
def _propose_weight(rng: Generator, others: int, n_rows: int) -> float:
    """Draw v from an equal mixture of two Beta(1, b) laws."""
    b = others + (n_rows / _FEW_ROWS if rng.random() < 0.5 else 0.0)
    return -math.expm1(-rng.standard_exponential() / b)


@nonallocating
def _log_weight_ratio(weight: float, a: float, others: int, n_rows: int) -> float:
    """Return log(v^(a - 1) (1 - v)^(K a - 1) / q(v))."""
    extra = n_rows / _FEW_ROWS
    log_small = math.log(others + extra) + extra * math.log1p(-weight)
    log_over_uniform = (a - 1) * (math.log(weight) + others * math.log1p(-weight)) if a != 1 else 0
    return log_over_uniform + math.log(2) - log_add(math.log(others), log_small)


@nonallocating
def births_and_deaths(
    rng: Generator,
    family: Family,
    prior: CountPrior,
    densities: Densities,
    log_unit: float,
    weights: Array,
    count: int,
    attempts: int,
    tally: Array,
) -> int:
    """Try births and deaths, keeping the densities current, and return the new count."""
    table, proposed_weights, n_rows = densities.table, densities.proposed_weights, densities.n_rows
    current = log_likelihood(densities, weights, count)
    for _ in range(attempts):
        is_birth = rng.random() < 0.5
        others = count if is_birth else count - 1
        if not 1 <= others < len(prior.log_birth_odds):
            continue

        # The proposal. Component k is born, or dies.
        k = count if is_birth else pick(rng, count)
        if is_birth:
            family.draw_newborn(rng, k)
            fill(table[k], 0.0)
            family.add_log_densities(k, table[k])
            exponentiate(densities, k)
            weights[k] = _propose_weight(rng, others, n_rows)
        for j in range(others + 1):
            proposed_weights[j] = weights[j] * (1 - weights[k]) ** (1.0 if is_birth else -1.0)
        proposed_weights[k] = weights[k] if is_birth else 0.0

        # The ratio.
        proposed = log_likelihood(densities, proposed_weights, others + 1)
        log_odds = prior.log_birth_odds[others - 1]
        log_odds += _log_weight_ratio(weights[k], prior.concentration, others, n_rows)
        log_odds -= family.log_newborn_ratio(k, table[k], densities.scales, log_unit)
        log_ratio = proposed - current + (log_odds if is_birth else -log_odds)

        # The transition.
        move = BIRTH if is_birth else DEATH
        tally[move, TRIED] += 1
        if log_ratio > log_uniform(rng):
            tally[move, ACCEPTED] += 1
            current, count = proposed, count + 1 if is_birth else count - 1
            copy(proposed_weights, weights)
            if not is_birth:
                weights[k] = weights[count]
                family.copy_parameters(count, k)
                copy(table[count], table[k])
    return count
