"""Negative binomial counts, independent within a component.

A column has one dispersion r, and a component has its own mean m = r * odds, with

    P(y) = Gamma(y + r) / (Gamma(r) y!) * odds^y / (1 + odds)^(y + r).

The conjugate prior makes the odds a ratio of gamma variables, of shapes c (1 + average / r) over
c (1 + r / average). So log m is about N(log average, 1 / c), for the column's concentration c.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array, Indices, add, copy, fill
from pymc_simplex._families.table.kernels.categories import Concentrations
from pymc_simplex._sampler.engine.metropolis import log_uniform, pick, random_step

# The mean and standard deviation of the normal prior on log r.
DISPERSION_PRIOR = (1.5, 2.0)


class Counts(NamedTuple):
    """A family. A missing cell is a count of 0 that is not observed."""

    values: Array  # (columns, rows)
    observed: Array  # the same shape, 1 or 0
    distinct: Array  # (2, any): each column's distinct values end to end, and how often they occur
    starts: Indices  # into `distinct`
    averages: Array
    concentrations: Concentrations
    dispersions: Array
    means: Array  # (slots, columns)
    sizes: Array  # (slots, columns), the number of observed cells
    sums: Array  # (slots, columns)

    def add_log_densities(self, k: int, out: Array) -> None:
        """Leave out the first factor of P(y), which is the same for every component."""
        for j, r in enumerate(self.dispersions):
            per_cell, per_unit = _log_factors(r, self.means[k, j] / r)
            for row in range(self.values.shape[1]):
                out[row] += self.observed[j, row] * per_cell + self.values[j, row] * per_unit

    def draw_from_prior(self, rng: Generator, k: int) -> None:
        self.clear_statistics(k)
        self.propose(rng, k)

    def copy_parameters(self, source: int, target: int) -> None:
        copy(self.means[source], self.means[target])

    def measure(self, labels: Array, count: int) -> None:
        for k in range(count):
            self.clear_statistics(k)
        for j in range(len(self.values)):
            for row in range(self.values.shape[1]):
                self.sizes[np.uintp(labels[row]), j] += self.observed[j, row]
                self.sums[np.uintp(labels[row]), j] += self.values[j, row]

    def clear_statistics(self, k: int) -> None:
        fill(self.sizes[k], 0.0)
        fill(self.sums[k], 0.0)

    def add_statistics(self, source: int, target: int) -> None:
        add(self.sizes[source], self.sizes[target])
        add(self.sums[source], self.sums[target])

    def add_rows(self, k: int, batch: Indices, included: Array) -> None:
        for j in range(len(self.values)):
            for lane, row in enumerate(batch):
                self.sizes[k, j] += included[lane] * self.observed[j, row]
                self.sums[k, j] += included[lane] * self.values[j, row]

    def prepare_predictive(self, k: int) -> None:
        pass

    def add_log_predictive(self, k: int, batch: Indices, out: Array) -> None:
        """Add the log density at the posterior's typical odds."""
        for j, r in enumerate(self.dispersions):
            a, b = _shapes(self, j, r, self.concentrations.chosen[j])
            odds = (a + self.sums[k, j]) / (b + r * self.sizes[k, j])
            per_cell, per_unit = _log_factors(r, odds)
            for lane, row in enumerate(batch):
                out[lane] += self.observed[j, row] * per_cell + self.values[j, row] * per_unit

    def log_evidence(self, k: int) -> float:
        evidence = 0.0
        for j, r in enumerate(self.dispersions):
            a, b = _shapes(self, j, r, self.concentrations.chosen[j])
            evidence += _log_beta(a + self.sums[k, j], b + r * self.sizes[k, j]) - _log_beta(a, b)
        return evidence

    def propose(self, rng: Generator, k: int) -> None:
        for j, r in enumerate(self.dispersions):
            a, b = _shapes(self, j, r, self.concentrations.chosen[j])
            above = rng.standard_gamma(a + self.sums[k, j])
            self.means[k, j] = r * above / rng.standard_gamma(b + r * self.sizes[k, j])

    def update(self, rng: Generator, labels: Array, filled: int) -> None:
        """Propose another dispersion and then another concentration, with the means summed out."""
        chosen, options, _ = self.concentrations
        for j in range(len(self.values)):
            current = _log_posterior(self, j, self.dispersions[j], chosen[j], filled)
            for turn in range(2):
                r = self.dispersions[j] * (1.0 if turn else math.exp(random_step(rng, 0.03, 2.0)))
                option = pick(rng, len(options)) if turn else chosen[j]
                proposed = _log_posterior(self, j, r, option, filled)
                if proposed - current > log_uniform(rng):
                    current, self.dispersions[j], chosen[j] = proposed, r, option
        for k in range(filled):
            self.propose(rng, k)


@nonallocating
def log_coefficient(y: float, r: float) -> float:
    """Return the log of the first factor of P(y)."""
    return math.lgamma(y + r) - math.lgamma(r) - math.lgamma(y + 1)


@nonallocating
def _log_factors(r: float, odds: float) -> tuple[float, float]:
    return -r * math.log1p(odds), -math.log1p(1 / max(odds, 1e-300))


@nonallocating
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@nonallocating
def _shapes(counts: Counts, j: int, r: float, option: int) -> tuple[float, float]:
    concentration, odds = counts.concentrations.options[option], counts.averages[j] / r
    return concentration * (1 + odds), concentration * (1 + 1 / odds)


@nonallocating
def _log_posterior(counts: Counts, j: int, r: float, option: int, filled: int) -> float:
    """Return the joint log density of log r, a concentration and column j's counts."""
    (a, b), (centre, spread) = _shapes(counts, j, r, option), DISPERSION_PRIOR
    total = counts.concentrations.log_probabilities[option]
    total -= ((math.log(r) - centre) / spread) ** 2 / 2
    for i in range(counts.starts[j], counts.starts[j + 1]):
        total += counts.distinct[1, i] * log_coefficient(counts.distinct[0, i], r)
    for k in range(filled):
        total += _log_beta(a + counts.sums[k, j], b + r * counts.sizes[k, j]) - _log_beta(a, b)
    return total
