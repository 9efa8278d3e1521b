"""Items with a few possible answers, independent within a component: the latent class model.

A component's probabilities for an item are Dirichlet(concentration * frequencies + LEAST_ALPHA).
Each item has one of a few concentrations. The greatest holds every component to the frequencies in
the whole table, so that an item which tells none apart adds nothing to the cost of a component.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array, Indices, add, copy, fill
from pymc_simplex._sampler.engine.metropolis import log_uniform, pick

# Below this, a draw of a probability could be too small for a double.
LEAST_ALPHA = 0.05


class Concentrations(NamedTuple):
    """Column j has the concentration `options[chosen[j]]`."""

    chosen: Indices
    options: Array
    log_probabilities: Array


class Categories(NamedTuple):
    """A family. The L answers of all items lie end to end, and answer L means missing."""

    answers: np.ndarray  # (rows, items)
    starts: Indices  # of each item's answers, and then L
    frequencies: Array  # (L,)
    concentrations: Concentrations
    log_probabilities: Array  # (slots, L + 1), always 0 for missing
    counts: Array  # (slots, L + 1)
    log_predictives: Array  # (slots, L + 1)

    def add_log_densities(self, k: int, out: Array) -> None:
        add_log_answers(self.answers, self.log_probabilities[k], out)

    def draw_from_prior(self, rng: Generator, k: int) -> None:
        self.clear_statistics(k)
        self.propose(rng, k)

    def copy_parameters(self, source: int, target: int) -> None:
        copy(self.log_probabilities[source], self.log_probabilities[target])

    def measure(self, labels: Array, count: int) -> None:
        for k in range(count):
            self.clear_statistics(k)
        for row in range(len(self.answers) if self.answers.shape[1] else 0):
            _count_answers(self.answers, row, self.counts[np.uintp(labels[row])])

    def clear_statistics(self, k: int) -> None:
        fill(self.counts[k], 0.0)

    def add_statistics(self, source: int, target: int) -> None:
        add(self.counts[source], self.counts[target])

    def add_rows(self, k: int, batch: Indices, included: Array) -> None:
        for lane in range(len(batch)):
            if included[lane]:
                _count_answers(self.answers, batch[lane], self.counts[k])

    def prepare_predictive(self, k: int) -> None:
        for j in range(self.answers.shape[1]):
            first, end = self.starts[j], self.starts[j + 1]
            concentration = self.concentrations.options[self.concentrations.chosen[j]]
            for a in range(first, end):
                alpha = concentration * self.frequencies[a] + LEAST_ALPHA
                self.log_predictives[k, a] = alpha + self.counts[k, a]
            _to_log_shares(self.log_predictives[k, first:end])

    def add_log_predictive(self, k: int, batch: Indices, out: Array) -> None:
        for lane in range(len(batch)):
            out[lane] += _sum_over_answers(self.answers, batch[lane], self.log_predictives[k])

    def log_evidence(self, k: int) -> float:
        evidence = 0.0
        for j in range(self.answers.shape[1]):
            first, end = self.starts[j], self.starts[j + 1]
            concentration = self.concentrations.options[self.concentrations.chosen[j]]
            counts, frequencies = self.counts[k, first:end], self.frequencies[first:end]
            evidence += _log_dirichlet_multinomial(concentration, frequencies, counts)
        return evidence

    def propose(self, rng: Generator, k: int) -> None:
        for j in range(self.answers.shape[1]):
            first, end = self.starts[j], self.starts[j + 1]
            concentration = self.concentrations.options[self.concentrations.chosen[j]]
            for a in range(first, end):
                alpha = concentration * self.frequencies[a] + LEAST_ALPHA + self.counts[k, a]
                self.log_probabilities[k, a] = max(rng.standard_gamma(alpha), 1e-290)
            _to_log_shares(self.log_probabilities[k, first:end])

    def update(self, rng: Generator, labels: Array, filled: int) -> None:
        """Propose another concentration for each item, with its probabilities summed out."""
        chosen, options, log_prior = self.concentrations
        for j in range(self.answers.shape[1]):
            first, end = self.starts[j], self.starts[j + 1]
            old, new = chosen[j], pick(rng, len(options))
            if new == old:
                continue
            log_ratio, frequencies = log_prior[new] - log_prior[old], self.frequencies[first:end]
            for k in range(filled):
                counts = self.counts[k, first:end]
                log_ratio += _log_dirichlet_multinomial(options[new], frequencies, counts)
                log_ratio -= _log_dirichlet_multinomial(options[old], frequencies, counts)
            if log_ratio > log_uniform(rng):
                chosen[j] = new
        for k in range(filled):
            self.propose(rng, k)


@nonallocating
def add_log_answers(answers: np.ndarray, log_probabilities: Array, out: Array) -> None:
    """Add to each row the log probabilities of its answers."""
    for row in range(len(answers) if answers.shape[1] else 0):
        out[row] += _sum_over_answers(answers, row, log_probabilities)


@nonallocating
def _sum_over_answers(answers: np.ndarray, row: int, terms: Array) -> float:
    # Two running sums, since each addition has to wait for the last.
    n_items, even, odd = answers.shape[1], 0.0, 0.0
    for pair in range(n_items // 2):
        even += terms[answers[row, 2 * pair]]
        odd += terms[answers[row, 2 * pair + 1]]
    return even + odd + (terms[answers[row, n_items - 1]] if n_items % 2 else 0.0)


@nonallocating
def _count_answers(answers: np.ndarray, row: int, counts: Array) -> None:
    for j in range(answers.shape[1]):
        counts[answers[row, j]] += 1


@nonallocating
def _to_log_shares(amounts: Array) -> None:
    whole = 0.0
    for amount in amounts:
        whole += amount
    for a in range(len(amounts)):
        amounts[a] = math.log(amounts[a] / whole)


@nonallocating
def _log_dirichlet_multinomial(concentration: float, frequencies: Array, counts: Array) -> float:
    """Return log(B(alpha + counts) / B(alpha)), with B the multivariate beta function."""
    evidence, alphas, n = 0.0, 0.0, 0.0
    for a in range(len(counts)):
        alpha = concentration * frequencies[a] + LEAST_ALPHA
        alphas, n = alphas + alpha, n + counts[a]
        if counts[a]:
            evidence += math.lgamma(alpha + counts[a]) - math.lgamma(alpha)
    return evidence + math.lgamma(alphas) - math.lgamma(alphas + n)
