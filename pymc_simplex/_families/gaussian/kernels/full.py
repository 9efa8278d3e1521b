"""Gaussians with a covariance matrix each, or with one that they share.

The normal prior on a mean is not conjugate. So a precision is proposed from its posterior under a
flat prior on the mean, and the mean from its exact posterior given that precision. What the flat
prior leaves out, N(centre | 0, prior variance + covariance / mass), is the correction.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import kernel_for, nonallocating
from pymc_simplex._compile.lanes import WIDTH, lane_numbers, load, repeat, store, total, where
from pymc_simplex._compile.linalg import Array, Indices, cholesky, copy, invert_lower, log_diagonal
from pymc_simplex._families.gaussian.kernels.moments import (
    Moments,
    add_block,
    add_moments,
    clear_moments,
    measure_moments,
)
from pymc_simplex._families.gaussian.kernels.priors import (
    MeanPrior,
    draw_mean_from_prior,
    log_fall,
    log_peak,
    unless_irrelevant,
    update_column,
)
from pymc_simplex._families.gaussian.kernels.rate import (
    PrecisionPrior,
    add_floor,
    update_pooling,
    update_rate,
    whiten_prior,
)
from pymc_simplex._families.gaussian.kernels.rows import (
    LOG_ROOT_2_PI,
    Distances,
    Rows,
    draw_missing,
    fill_distances,
    fill_squares,
    gather_rows,
)
from pymc_simplex._families.gaussian.kernels.wishart import (
    add_gram,
    copy_lower,
    draw_wishart,
    fill_precision,
    log_normaliser,
    set_diagonal,
    solve_lower,
    solve_transposed,
)
from pymc_simplex._sampler.engine.family import LEFT, RIGHT, plain_int
from pymc_simplex._sampler.engine.metropolis import log_add, pick
from pymc_simplex._sampler.engine.sweep import run_sweeps

# The share of newborns whose mean is drawn around a row, with their own covariance.
NEAR_A_ROW = 0.8


class Posteriors(NamedTuple):
    """The Wishart law of each slot's precision, given its rows and a flat prior on its mean."""

    shapes: Array
    whiteners: Array  # of the rates
    log_determinants: Array  # of the rates
    other_sizes: Array  # (1,) and
    other_scatter: Array  # (D, D): what the clusters outside a move say of a tied precision


class Gaussians(NamedTuple):
    """A family, with the methods that `Family` describes."""

    is_tied: bool
    means: Array
    whiteners: Array
    rows: Rows
    distances: Distances
    moments: Moments
    posteriors: Posteriors
    mean_prior: MeanPrior
    precision_prior: PrecisionPrior
    block: Array  # (D + 1, WIDTH), the batch and its weights
    line: Array  # (WIDTH,)
    estimates: Array  # (2, slots)

    def prepare(self) -> None:
        whiten_prior(self.precision_prior)

    def add_log_densities(self, k: int, out: Array) -> None:
        distances = self.distances
        fill_distances(self.rows, self.means[k], self.whiteners[k], distances)
        for at in range(0, self.rows.size, WIDTH):
            log_density = load(distances.log_peaks, at) - 0.5 * load(distances.squares, at)
            store(out, at, load(out, at) + log_density)

    def draw_from_prior(self, rng: Generator, k: int) -> None:
        prior = self.precision_prior
        draw_mean_from_prior(rng, self.mean_prior, self.means[k])
        if self.is_tied:
            copy_lower(self.whiteners[0], self.whiteners[k])
        else:
            draw_wishart(rng, _shape(prior), prior.whitener, self.whiteners[k])

    def draw_newborn(self, rng: Generator, k: int) -> None:
        self.draw_from_prior(rng, k)
        if self.rows.n_complete > 0 and rng.random() < NEAR_A_ROW:
            mean, row = self.means[k], pick(rng, self.rows.n_complete)
            for j in range(len(mean)):
                mean[j] = rng.standard_normal()
            solve_lower(self.whiteners[k], mean)
            for j in range(len(mean)):
                mean[j] += self.rows.columns[j, row]

    def log_newborn_ratio(self, k: int, densities: Array, scales: Array, log_unit: float) -> float:
        prior, rows = self.mean_prior, self.rows.n_complete
        return log_ratio_near_a_row(prior, self.means[k], rows, densities, scales, log_unit)

    def copy_parameters(self, source: int, target: int) -> None:
        copy(self.means[source], self.means[target])
        copy_lower(self.whiteners[source], self.whiteners[target])

    def draw_latent(self, rng: Generator, labels: Array, count: int) -> None:
        for k in range(count):
            mean, whitener = self.means[k], self.whiteners[k]
            draw_missing(rng, self.rows, labels, k, mean, whitener, self.distances)

    def measure(self, labels: Array, count: int) -> None:
        measure_moments(self.moments, self.rows, labels, count, plain_int(0))

    def clear_statistics(self, k: int) -> None:
        clear_moments(self.moments, k)

    def add_statistics(self, source: int, target: int) -> None:
        add_moments(self.moments, source, target)

    def load_batch(self, batch: Indices) -> None:
        gather_rows(self.rows, batch, self.block)

    def add_rows(self, k: int, batch: Indices, included: Array) -> None:
        store(self.line, 0, load(included, 0) * load(self.block[-1], 0))
        add_block(self.moments, k, self.block, self.line)
        rounding = self.rows.rounding
        for j in range(len(rounding)):
            for lane in range(WIDTH):
                self.moments.scatters[k, j, j] += self.line[lane] * rounding[j, batch[lane]]

    def prepare_predictive(self, k: int) -> None:
        _condition(self.posteriors, self.precision_prior, self.moments, self.is_tied, k)

    def add_log_predictive(self, k: int, batch: Indices, out: Array) -> None:
        """Add Student's density, which is the predictive under a flat prior on the mean."""
        size, shape = self.means.shape[1], self.posteriors.shapes[k]
        mass, weights = max(self.moments.masses[k], 0.1), load(self.block[-1], 0)
        centre, whitener, active = self.distances.vector, self.posteriors.whiteners[k], 0.0
        for j in range(size):
            centre[j] = unless_irrelevant(self.mean_prior, j, self.moments.centres[k, j])
            active += unless_irrelevant(self.mean_prior, j, 1.0)
        fill_squares(self.block, len(batch), centre, whitener, self.line)
        peak = math.lgamma(shape + 0.5) - math.lgamma(shape - (size - 1) / 2)
        peak -= (self.posteriors.log_determinants[k] + active * math.log1p(1 / mass)) / 2
        shrinkage = 1 - active / max(size, 1) / (mass + 1)
        fall = (shape + 0.5) * log(1.0 + shrinkage / 2 * weights * load(self.line, 0))
        store(out, 0, load(out, 0) + where(weights > 0.0, peak - fall, 0.0))

    def log_evidence(self, k: int) -> float:
        if self.moments.sizes[k] == 0:
            return 0.0
        prior, posteriors, size = self.precision_prior, self.posteriors, self.means.shape[1]
        self.prepare_predictive(k)
        evidence = log_normaliser(posteriors.shapes[k], posteriors.log_determinants[k], size)
        if not self.is_tied:
            log_determinant = -2 * log_diagonal(prior.whitener)
            evidence -= log_normaliser(_shape(prior), log_determinant, size)
        elif k in (LEFT, RIGHT):
            evidence /= 2  # The two halves have one precision between them.
        return evidence + log_peak(self.mean_prior) - size * math.log(self.moments.masses[k]) / 2

    def log_correction(self, k: int) -> float:
        mass, centre, whitener = self.moments.masses[k], self.moments.centres[k], self.whiteners[k]
        if mass == 0:
            return 0.0
        work = self.distances
        log_narrowing = _condition_mean(self.mean_prior, mass, centre, whitener, work)
        log_narrowing -= log_diagonal(whitener) + len(centre) * math.log(mass) / 2
        square = 0.0
        for entry in work.vector:
            square += entry * entry
        return log_fall(self.mean_prior, centre) + square / 2 - log_narrowing

    def propose(self, rng: Generator, k: int) -> None:
        if self.moments.sizes[k] == 0:
            self.draw_from_prior(rng, k)
            return
        posteriors, moments, whitener = self.posteriors, self.moments, self.whiteners[k]
        if self.is_tied and k == RIGHT:
            copy_lower(self.whiteners[LEFT], whitener)
        else:
            draw_wishart(rng, posteriors.shapes[k], posteriors.whiteners[k], whitener)
        mass, centre, mean = moments.masses[k], moments.centres[k], self.means[k]
        _draw_mean(rng, self.mean_prior, mass, centre, whitener, self.distances, mean)

    def begin_move(self, first: int, second: int, filled: int) -> None:
        if self.is_tied:
            sizes, scatter = self.posteriors.other_sizes, self.posteriors.other_scatter
            sizes[0] = 0.0
            set_diagonal(scatter, 0.0)
            for k in range(filled):
                if k != first and k != second:
                    sizes[0] += self.moments.sizes[k]
                    _add_scatter(self.moments, k, self.means[k], scatter)

    def finish_move(self, k: int, filled: int) -> None:
        if self.is_tied:
            for other in range(filled):
                copy_lower(self.whiteners[k], self.whiteners[other])

    def update(self, rng: Generator, labels: Array, filled: int) -> None:
        """Draw the pooling, the precisions, the means and the rate, each given the rest."""
        prior, moments = self.precision_prior, self.moments
        distinct = 1 if self.is_tied else filled
        sizes, scatters = self.estimates[0, :distinct], self.posteriors.whiteners[:distinct]
        for k in range(filled):
            if k < distinct:
                sizes[k] = 0.0
                set_diagonal(scatters[k], 0.0)
            sizes[k % distinct] += moments.sizes[k]
            _add_scatter(moments, k, self.means[k], scatters[k % distinct])
        if prior.pooling.typical_amount > 0:
            update_pooling(rng, prior, sizes, scatters)
        for k in range(filled):
            whitener, mass, centre = self.whiteners[k], moments.masses[k], moments.centres[k]
            if k < distinct:
                _whiten_rate(prior, scatters[k])
                draw_wishart(rng, _shape(prior) + sizes[k] / 2, scatters[k], whitener)
            else:
                copy_lower(self.whiteners[0], whitener)
            _draw_mean(rng, self.mean_prior, mass, centre, whitener, self.distances, self.means[k])
        if len(self.mean_prior.options) > 1:
            precisions = self.posteriors.whiteners[:filled]
            for k in range(filled):
                fill_precision(self.whiteners[k], precisions[k])
            _update_columns(rng, self.mean_prior, moments, precisions, self.estimates, self.means)
        update_rate(rng, prior, self.whiteners[:distinct])


@nonallocating
def log_ratio_near_a_row(
    prior: MeanPrior, mean: Array, rows: int, densities: Array, scales: Array, log_unit: float
) -> float:
    """Compare the density of a newborn's proposed mean with the prior's.

    A normal density is symmetric in the row and the mean, so the density of a mean that is drawn
    around one of the complete `rows` is the average of those rows' densities.
    """
    if rows == 0:
        return 0.0
    running = repeat(0.0)
    for at in range(0, rows, WIDTH):
        running += where(lane_numbers() < rows - at, load(densities, at) * load(scales, at), 0.0)
    log_prior = log_peak(prior) + log_fall(prior, mean) - len(mean) * LOG_ROOT_2_PI
    log_near = math.log(NEAR_A_ROW * total(running) / rows) + log_unit - log_prior
    return log_add(log_near, math.log(1 - NEAR_A_ROW))


@nonallocating
def _shape(prior: PrecisionPrior) -> float:
    return prior.pooling.least_shape + prior.pooling.amount[0]


@nonallocating
def _add_scatter(moments: Moments, k: int, mean: Array, out: Array) -> None:
    """Add a slot's scatter about `mean`."""
    centre = moments.centres[k]
    for i in range(len(mean)):
        factor = moments.masses[k] * (centre[i] - mean[i])
        for j in range(i + 1):
            out[i, j] += moments.scatters[k, i, j] + factor * (centre[j] - mean[j])


@nonallocating
def _whiten_rate(prior: PrecisionPrior, scatter: Array) -> float:
    """Turn a scatter into the whitener of `rate + floor + scatter / 2`, and return its log det."""
    for i in range(len(scatter)):
        for j in range(i + 1):
            scatter[i, j] = prior.rate[i, j] + scatter[i, j] / 2
    add_floor(prior, prior.pooling.amount[0], 1.0, scatter)
    log_determinant = 2 * cholesky(scatter, scatter)
    invert_lower(scatter)
    return log_determinant


@nonallocating
def _condition(
    posteriors: Posteriors, prior: PrecisionPrior, moments: Moments, is_tied: bool, k: int
) -> None:
    """Work out a slot's entries in `posteriors`. Each mean that is summed out costs one row."""
    scatter, partner = posteriors.whiteners[k], LEFT + RIGHT - k
    copy_lower(posteriors.other_scatter, scatter)
    _add_scatter(moments, k, moments.centres[k], scatter)
    degrees = posteriors.other_sizes[0] + max(moments.sizes[k] - 1, 0)
    if is_tied and k in (LEFT, RIGHT):
        _add_scatter(moments, partner, moments.centres[partner], scatter)
        degrees += moments.sizes[partner] - 1
    posteriors.shapes[k] = _shape(prior) + degrees / 2
    posteriors.log_determinants[k] = _whiten_rate(prior, scatter)


@nonallocating
def _condition_mean(
    prior: MeanPrior, mass: float, centre: Array, whitener: Array, work: Distances
) -> float:
    """Factor a mean's posterior precision as L L', and return `log |L|`.

    `work` gets L and the vector v = inverse(L) (centre / prior variances). The posterior is that of
    `centre + inverse(L') (standard normal - v)`.
    """
    factor = work.matrices[0]
    set_diagonal(factor, 0.0)
    add_gram(whitener, mass, factor)
    for j in range(len(centre)):
        factor[j, j] += 1 / prior.variances[j]
        work.vector[j] = centre[j] / prior.variances[j]
    log_determinant = cholesky(factor, factor)
    solve_lower(factor, work.vector)
    return log_determinant


@nonallocating
def _draw_mean(
    rng: Generator,
    prior: MeanPrior,
    mass: float,
    centre: Array,
    whitener: Array,
    work: Distances,
    mean: Array,
) -> None:
    _condition_mean(prior, mass, centre, whitener, work)
    for j in range(len(mean)):
        mean[j] = rng.standard_normal() - work.vector[j]
    solve_transposed(work.matrices[0], mean)
    for j in range(len(mean)):
        mean[j] += centre[j]


@nonallocating
def _update_columns(
    rng: Generator, prior: MeanPrior, moments: Moments, precisions: Array, work: Array, means: Array
) -> None:
    """Update each column's means and their prior variance, given the means of the other columns."""
    filled, size = len(precisions), means.shape[1]
    for j in range(size):
        for k in range(filled):
            gradient = 0.0
            for i in range(size):
                gradient += precisions[k, j, i] * (moments.centres[k, i] - means[k, i])
            work[0, k] = means[k, j] + gradient / precisions[k, j, j]
            work[1, k] = moments.masses[k] * precisions[k, j, j]
        update_column(rng, prior, j, work[0, :filled], work[1, :filled], means)


sweep_gaussians = kernel_for(__name__, run_sweeps)
