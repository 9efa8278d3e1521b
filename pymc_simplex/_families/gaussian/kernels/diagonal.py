"""Gaussians with a variance for each feature, or one for all, at a cost linear in the features.

The prior and the proposals are those of `full.py`, with gamma laws for the Wisharts.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import kernel_for, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store, total, where
from pymc_simplex._compile.linalg import Array, Indices, copy, fill
from pymc_simplex._families.gaussian.kernels.full import NEAR_A_ROW, log_ratio_near_a_row
from pymc_simplex._families.gaussian.kernels.priors import (
    MeanPrior,
    Pooling,
    draw_mean_from_prior,
    log_peak,
    propose_pooling,
    unless_irrelevant,
    update_column,
)
from pymc_simplex._families.gaussian.kernels.rows import LOG_ROOT_2_PI, Rows, gather_rows
from pymc_simplex._sampler.engine.family import plain_int
from pymc_simplex._sampler.engine.metropolis import log_uniform, pick, random_step
from pymc_simplex._sampler.engine.sweep import run_sweeps


class GammaPrior(NamedTuple):
    """As `PrecisionPrior`, for each of G precisions. Each serves D / G neighbouring features."""

    pooling: Pooling
    hyper_shape: float
    sharpness: Array
    floors: Array  # (2, G)
    rate: Array  # (G,)


class Sums(NamedTuple):
    """The sufficient statistics of each slot."""

    sizes: Array
    centres: Array  # (slots, D)
    scatters: Array  # (slots, D), sums of squares about the centres


class DiagonalGaussians(NamedTuple):
    """A family, with the methods that `Family` describes."""

    share: int  # the features that have one precision: 1 or all
    means: Array
    precisions: Array  # (slots, G)
    rows: Rows
    sums: Sums
    mean_prior: MeanPrior
    precision_prior: GammaPrior
    half_scatters: Array  # (slots, G); this and the rest are working memory
    block: Array  # (D + 1, WIDTH)
    estimates: Array  # (2, slots)

    def add_log_densities(self, k: int, out: Array) -> None:
        rows = self.rows
        for j in range(len(rows.columns)):
            precision = self.precisions[k, j // self.share]
            peak = math.log(precision) / 2 - LOG_ROOT_2_PI
            for at in range(0, rows.size, WIDTH):
                residual = load(rows.columns, (j, at)) - self.means[k, j]
                log_density = peak - precision / 2 * residual * residual
                store(out, at, load(out, at) + load(rows.observed, (j, at)) * log_density)

    def draw_from_prior(self, rng: Generator, k: int) -> None:
        draw_mean_from_prior(rng, self.mean_prior, self.means[k])
        fill(self.half_scatters[k], 0.0)
        _draw_precisions(rng, self.precision_prior, 0.0, self.half_scatters[k], self.precisions[k])

    def draw_newborn(self, rng: Generator, k: int) -> None:
        self.draw_from_prior(rng, k)
        if self.rows.n_complete > 0 and rng.random() < NEAR_A_ROW:
            row = pick(rng, self.rows.n_complete)
            for j in range(self.means.shape[1]):
                noise = rng.standard_normal() / math.sqrt(self.precisions[k, j // self.share])
                self.means[k, j] = self.rows.columns[j, row] + noise

    def log_newborn_ratio(self, k: int, densities: Array, scales: Array, log_unit: float) -> float:
        prior, rows = self.mean_prior, self.rows.n_complete
        return log_ratio_near_a_row(prior, self.means[k], rows, densities, scales, log_unit)

    def copy_parameters(self, source: int, target: int) -> None:
        copy(self.means[source], self.means[target])
        copy(self.precisions[source], self.precisions[target])

    def draw_latent(self, rng: Generator, labels: Array, count: int) -> None:
        rows = self.rows
        for j in range(len(rows.columns)):
            for row in range(rows.n_complete, rows.size):
                if not rows.observed[j, row]:
                    k = int(labels[row])
                    noise = rng.standard_normal() / math.sqrt(self.precisions[k, j // self.share])
                    rows.columns[j, row] = self.means[k, j] + noise

    def measure(self, labels: Array, count: int) -> None:
        for k in range(count):
            self.clear_statistics(k)
            for at in range(0, self.rows.size, WIDTH):
                included = where(load(labels, at) == k, load(self.rows.weights, at), 0.0)
                _add_block(self.sums, k, self.rows.columns, at, included)

    def clear_statistics(self, k: int) -> None:
        self.sums.sizes[k] = 0.0
        fill(self.sums.centres[k], 0.0)
        fill(self.sums.scatters[k], 0.0)

    def add_statistics(self, source: int, target: int) -> None:
        sizes, centres, scatters = self.sums
        share = sizes[source] / (sizes[source] + sizes[target])
        for j in range(centres.shape[1]):
            gap = centres[source, j] - centres[target, j]
            scatters[target, j] += scatters[source, j] + share * sizes[target] * gap * gap
            centres[target, j] += share * gap
        sizes[target] += sizes[source]

    def load_batch(self, batch: Indices) -> None:
        gather_rows(self.rows, batch, self.block)

    def add_rows(self, k: int, batch: Indices, included: Array) -> None:
        _add_block(self.sums, k, self.block, plain_int(0), load(included, 0))

    def prepare_predictive(self, k: int) -> None:
        _halve_scatters(self.sums, k, self.sums.centres[k], self.share, self.half_scatters[k])

    def add_log_predictive(self, k: int, batch: Indices, out: Array) -> None:
        """Add a product of Student's densities, one for each precision."""
        prior, n, share = self.precision_prior, self.sums.sizes[k], self.share
        shape = _shape(prior) + share * (n - 1) / 2
        peak = math.lgamma(shape + share / 2) - math.lgamma(shape)
        active = 0.0
        for j in range(self.means.shape[1]):
            active += unless_irrelevant(self.mean_prior, j, 1.0)
        log_density = repeat(len(prior.rate) * peak - active * math.log1p(1 / n) / 2)
        for g in range(len(prior.rate)):
            rate = _rate(prior, g, prior.pooling.amount[0]) + self.half_scatters[k, g]
            square = repeat(0.0)
            for j in range(g * share, (g + 1) * share):
                centre = unless_irrelevant(self.mean_prior, j, self.sums.centres[k, j])
                widening = 1 + unless_irrelevant(self.mean_prior, j, 1 / n)
                residual = load(self.block, (j, 0)) - centre
                square += residual * residual * (1 / widening)
            log_density += shape * math.log(rate)
            log_density -= (shape + share / 2) * log(rate + square / 2)
        store(out, 0, load(out, 0) + log_density)

    def log_evidence(self, k: int) -> float:
        prior, n = self.precision_prior, self.sums.sizes[k]
        self.prepare_predictive(k)
        amount, degrees = prior.pooling.amount[0], self.share * (n - 1)
        evidence = _log_gamma_evidence(prior, amount, degrees, self.half_scatters[k])
        return evidence + log_peak(self.mean_prior) - self.means.shape[1] * math.log(n) / 2

    def log_correction(self, k: int) -> float:
        correction = 0.0
        for j, variance in enumerate(self.mean_prior.variances):
            wider = variance + 1 / (self.sums.sizes[k] * self.precisions[k, j // self.share])
            correction -= (math.log(wider / variance) + self.sums.centres[k, j] ** 2 / wider) / 2
        return correction

    def propose(self, rng: Generator, k: int) -> None:
        n, precisions = self.sums.sizes[k], self.precisions[k]
        degrees = self.share * (n - 1)
        _draw_precisions(rng, self.precision_prior, degrees, self.half_scatters[k], precisions)
        for j, variance in enumerate(self.mean_prior.variances):
            from_rows = n * precisions[j // self.share]
            precision = from_rows + 1 / variance
            centre = self.sums.centres[k, j] * from_rows / precision
            self.means[k, j] = centre + rng.standard_normal() / math.sqrt(precision)

    def update(self, rng: Generator, labels: Array, filled: int) -> None:
        """Draw the pooling, the precisions, the means and the rate, each given the rest."""
        prior, sums, halves = self.precision_prior, self.sums, self.half_scatters
        for k in range(filled):
            _halve_scatters(sums, k, self.means[k], self.share, halves[k])
        if prior.pooling.typical_amount > 0:
            amount, log_ratio = propose_pooling(rng, prior.pooling)
            for k in range(filled):
                degrees = self.share * sums.sizes[k]
                log_ratio += _log_gamma_evidence(prior, amount, degrees, halves[k])
                log_ratio -= _log_gamma_evidence(prior, prior.pooling.amount[0], degrees, halves[k])
            if log_ratio > log_uniform(rng):
                for g in range(len(prior.rate)):
                    prior.rate[g] *= (prior.pooling.least_shape + amount) / _shape(prior)
                prior.pooling.amount[0] = amount
        for k in range(filled):
            _draw_precisions(rng, prior, self.share * sums.sizes[k], halves[k], self.precisions[k])
        estimates, precisions = self.estimates[0, :filled], self.estimates[1, :filled]
        for j in range(self.means.shape[1]):
            for k in range(filled):
                estimates[k] = sums.centres[k, j]
                precisions[k] = sums.sizes[k] * self.precisions[k, j // self.share]
            update_column(rng, self.mean_prior, j, estimates, precisions, self.means)
        _update_rates(rng, prior, self.precisions[:filled])


@nonallocating
def _shape(prior: GammaPrior) -> float:
    return prior.pooling.least_shape + prior.pooling.amount[0]


@nonallocating
def _floor(prior: GammaPrior, g: int, amount: float) -> float:
    return prior.floors[0, g] + prior.floors[1, g] * amount


@nonallocating
def _rate(prior: GammaPrior, g: int, amount: float) -> float:
    """Return rate + floor, with the rate grown in proportion to the shape that `amount` gives."""
    growth = (prior.pooling.least_shape + amount) / _shape(prior)
    return growth * prior.rate[g] + _floor(prior, g, amount)


@nonallocating
def _add_block(sums: Sums, k: int, columns: Array, at: int, included: Lanes) -> None:
    before, added = sums.sizes[k], total(included)
    if added == 0:
        return
    sums.sizes[k] += added
    for j in range(sums.centres.shape[1]):
        shift = total(included * (load(columns, (j, at)) - sums.centres[k, j])) / sums.sizes[k]
        sums.centres[k, j] += shift
        residual = load(columns, (j, at)) - sums.centres[k, j]
        sums.scatters[k, j] += total(included * residual * residual) + before * shift * shift


@nonallocating
def _halve_scatters(sums: Sums, k: int, mean: Array, share: int, out: Array) -> None:
    """Write half of the sum of squares about `mean`, for each precision."""
    fill(out, 0.0)
    for j in range(len(mean)):
        offset = sums.centres[k, j] - mean[j]
        out[j // share] += (sums.scatters[k, j] + sums.sizes[k] * offset * offset) / 2


@nonallocating
def _log_gamma_evidence(prior: GammaPrior, amount: float, degrees: float, halves: Array) -> float:
    """Integrate precision^(degrees / 2) exp(-precision * half) over the prior, and take logs."""
    shape = prior.pooling.least_shape + amount
    evidence = len(halves) * (math.lgamma(shape + degrees / 2) - math.lgamma(shape))
    for g in range(len(halves)):
        rate = _rate(prior, g, amount)
        evidence += shape * math.log(rate) - (shape + degrees / 2) * math.log(rate + halves[g])
    return evidence


@nonallocating
def _draw_precisions(
    rng: Generator, prior: GammaPrior, degrees: float, halves: Array, out: Array
) -> None:
    for g in range(len(out)):
        rate = _rate(prior, g, prior.pooling.amount[0]) + halves[g]
        out[g] = rng.standard_gamma(_shape(prior) + degrees / 2) / rate


@nonallocating
def _update_rates(rng: Generator, prior: GammaPrior, precisions: Array) -> None:
    """Update each rate x, of density x^(hyper_shape - 1) (x + floor)^power exp(-slope x)."""
    power, hyper_shape = len(precisions) * _shape(prior), prior.hyper_shape
    for g in range(len(prior.rate)):
        x, floor = prior.rate[g], _floor(prior, g, prior.pooling.amount[0])
        slope = hyper_shape / _shape(prior) * prior.sharpness[g]
        for k in range(len(precisions)):
            slope += precisions[k, g]
        # Propose x + floor as if the floor were zero, and if it falls short, take a step in log x.
        y = rng.standard_gamma(hyper_shape + power) / slope - floor
        if y > 0:
            log_ratio = (hyper_shape - 1) * math.log(y * (x + floor) / (x * (y + floor)))
        else:
            y = x * math.exp(random_step(rng, 0.3, 5.0))
            log_ratio = hyper_shape * math.log(y / x) - slope * (y - x)
            log_ratio += power * math.log((y + floor) / (x + floor))
        if log_ratio > log_uniform(rng):
            prior.rate[g] = y


sweep_diagonal_gaussians = kernel_for(__name__, run_sweeps)
