"""One Markov chain on a Gaussian mixture, in standardised units and without PyMC."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.lanes import WIDTH
from pymc_simplex._families.gaussian.kernels.mixture_state import (
    DIAGONAL,
    SPARE_SLOTS,
    SPHERICAL,
    Clusters,
    Components,
    CountPrior,
    Prior,
    Rows,
    Scratch,
)
from pymc_simplex._families.gaussian.kernels.sweep import run_sweeps
from pymc_simplex._families.gaussian.prior import GaussianPrior

_SMALLEST_SAMPLE = 500


class Schedule(NamedTuple):
    """The work of one draw: a number of sweeps, and how often each sweep tries each move."""

    sweeps: int
    births: int  # or deaths
    splits: int  # or merges
    visits: int  # to single rows, which only full covariances get


def default_schedule(rows: int, features: int) -> Schedule:
    """Make draws from small data nearly independent, and those from large data cheap."""
    effort = 140 * min(2, 1 + features**2 / 50)
    sweeps = min(30, max(1, round(effort / rows**0.5)))
    births, splits = (10, 6) if rows < 5000 else (4, 2)
    return Schedule(sweeps, births, splits, 1000 if features > 4 else 0)


def arrange_rows(data: np.ndarray) -> Rows:
    """Lay out standardised data, in which every row has an observed cell."""
    data = data[np.lexsort(np.isnan(data).T)]
    missing = np.isnan(data)
    missing = np.ascontiguousarray(missing[missing.any(axis=1)])
    changes = np.diff(missing, axis=0, prepend=False, append=False).any(axis=1)
    padded = len(data) + -len(data) % WIDTH
    columns = aligned_zeros(data.shape[1], padded)
    columns[:, : len(data)] = np.nan_to_num(data).T
    return Rows(len(data), columns, missing, np.flatnonzero(changes), aligned_zeros(padded))


def _tabulate_prior(prior: GaussianPrior, size: int) -> Prior:
    features = len(prior.scale)
    # The kernels treat one variance as D equal ones, each with a share of the shapes and the rate.
    share = features if prior.structure == SPHERICAL else 1
    shapes = prior.shape / share + np.arange(size + 1) / 2
    if prior.structure == SPHERICAL:
        log_gammas = gammaln(features * shapes) - features * shapes * np.log(features)
    elif prior.structure == DIAGONAL:
        log_gammas = features * gammaln(shapes)
    else:
        log_gammas = sum(gammaln(shapes - i / 2) + i / 2 * np.log(np.pi) for i in range(features))
    return Prior(
        prior.structure,
        prior.shape / share,
        prior.hyper_shape / share,
        prior.hyper_rate,
        prior.floor / share,
        log_gammas,
    )


def tabulate_count_prior(log_prior: np.ndarray, size: int) -> CountPrior:
    """Derive the odds of the moves from log P(count = 1..K), as in Miller and Harrison (2018)."""
    counts = np.arange(1, len(log_prior) + 1)
    empty = counts - counts[:, None]
    log_joint = log_prior + gammaln(counts + 1) + gammaln(counts) - gammaln(counts + size)
    log_joint = np.where(empty >= 0, log_joint - gammaln(abs(empty) + 1), -np.inf)
    log_cumulative = np.logaddexp.accumulate(log_joint, axis=1)
    log_partition = log_cumulative[:, -1]
    # NaN arises only between two impossible counts, where no chain ever is.
    with np.errstate(invalid="ignore"):
        return CountPrior(
            np.diff(log_prior, append=-np.inf) + np.log(counts),
            np.diff(log_partition, append=-np.inf),
            np.exp(log_cumulative - log_partition[:, None]),
        )


class Chain:
    """The state of a mixture of at most `cap` components, and the memory that updates it.

    `weights`, `means` and `factors` (the covariances' Cholesky factors) list the `count` components
    that are on first. They may be overwritten between calls of `advance`.
    """

    def __init__(self, prior: GaussianPrior, data: np.ndarray, cap: int) -> None:
        self._law, self._data = prior, data[~np.isnan(data).all(axis=1)]
        self.rows = arrange_rows((self._data - prior.centre) / prior.scale)
        self.prior = _tabulate_prior(prior, self.rows.size)
        self._share = prior.shape / self.prior.shape
        slots, (features, padded) = 2 * cap + SPARE_SLOTS, self.rows.columns.shape
        vectors, matrices = (slots, features), (slots, features, features)
        self._components = Components(
            np.zeros(slots),
            np.zeros(vectors),
            np.zeros(matrices),
            np.eye(features),
            np.eye(features),
        )
        self._clusters = Clusters(
            np.zeros(slots),
            np.zeros(vectors),
            np.zeros(matrices),
            np.zeros(matrices),
            np.zeros(slots, "int64"),
        )
        self._scratch = Scratch(
            densities=aligned_zeros(cap, padded),
            log_scales=aligned_zeros(padded),
            scales=aligned_zeros(padded),
            trial_weights=np.zeros(slots),
            members=np.zeros(padded + 1, "int64"),
            sides=np.zeros(padded, "int64"),
            queues=aligned_zeros(cap, features, WIDTH),
            queue_lengths=np.zeros(cap, "int64"),
            block=aligned_zeros(features, WIDTH),
            block_weights=aligned_zeros(WIDTH + features),
            lines=aligned_zeros(slots, WIDTH),
            vector=np.zeros(features),
            matrices=np.zeros((4, features, features)),
        )
        self.weights, self.means, self.factors = (array[:cap] for array in self._components[:3])
        self.count = self.filled = 1
        self._log_count_prior = np.full(cap, np.nan)

    @property
    def rate(self) -> np.ndarray:
        """The rate of the precisions' prior, less its floor. Only its lower triangle is kept."""
        return self._components.excess * self._share

    @rate.setter
    def rate(self, value: np.ndarray) -> None:
        self._components.excess[:] = value / self._share
        self._components.rate[:] = self._components.excess + np.diag(self.prior.floor)

    def set_count_prior(self, log_prior: np.ndarray) -> None:
        """Take log P(count = 1..K)."""
        if not (log_prior == self._log_count_prior).all():
            self._log_count_prior = log_prior.copy()
            self.count_prior = tabulate_count_prior(log_prior, self.rows.size)

    def disperse(self, rng: np.random.Generator) -> None:
        """Start from a random count and random means.

        Spare components dissolve slowly in large data, so there the start is the end of a short
        chain on a random quarter of the rows.
        """
        if self.rows.size < 4 * _SMALLEST_SAMPLE:
            self._seed_components(rng)
            return
        sample = rng.choice(self._data, self.rows.size // 4, replace=False)
        pilot = Chain(self._law, sample, len(self.weights))
        pilot.set_count_prior(self._log_count_prior)
        pilot.disperse(rng)
        pilot.advance(rng, default_schedule(*sample.shape)._replace(sweeps=150))
        self.count, self.rate = pilot.count, pilot.rate
        self.weights[:], self.means[:], self.factors[:] = pilot.weights, pilot.means, pilot.factors

    def _seed_components(self, rng: np.random.Generator) -> None:
        """Put any possible number of means on rows that are far apart, as k-means++ does."""
        self.count = int(rng.choice(np.flatnonzero(self._log_count_prior > -np.inf))) + 1
        points = self.rows.columns[:, : self.rows.size].T
        # The floor keeps the start definite even if the observed rows are all alike.
        variances = points.var(axis=0) + self.prior.floor
        if self.prior.structure == SPHERICAL:
            variances[:] = variances.mean()
        nearest = np.full(len(points), 1e100)
        for k in range(self.count):
            self.means[k] = points[np.argmax(nearest / rng.exponential(size=len(points)))]
            nearest = np.minimum(nearest, ((points - self.means[k]) ** 2 / variances).sum(axis=1))
        self.weights[:] = (np.arange(len(self.weights)) < self.count) / self.count
        self.factors[:] = np.diag(np.sqrt(variances)) / self.count
        self.rate = np.diag(variances) * self._law.shape / self.count

    def advance(self, rng: np.random.Generator, schedule: Schedule) -> np.ndarray:
        """Run sweeps, and return the tries and successes of split, merge, birth and death."""
        tally, (sweeps, births, splits, visits) = np.zeros((4, 2)), schedule
        self.count, self.filled = run_sweeps(
            rng,
            self.prior,
            self.count_prior,
            self.rows,
            self._components,
            self._clusters,
            self._scratch,
            self.count,
            sweeps,
            births,
            splits,
            min(visits, self.rows.size),
            tally,
        )
        return tally
