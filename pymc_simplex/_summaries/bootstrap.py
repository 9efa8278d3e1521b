"""Replicates of a fit: each pairs a draw of the clusters with a Bayesian bootstrap of the rows.

Whatever is computed from a replicate varies both with the clusters and with the sample. A survey
weight multiplies its row's mass, so the spread grows with the design effect.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.columns import fitted_columns
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.kernels.membership import choose_components
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.selection import Selection
from pymc_simplex._summaries.tiles import DataRows, evenly_spread

# In draws times clusters times rows: what fits in memory, and what fits the processor's cache.
_GATHERED_CELLS, _BATCH_CELLS = 2**22, 2**16
_FEWEST_REPLICATES, _MOST_REPLICATES = 200, 1_000
# In replicates times rows: what is affordable for sums, and for a model of each replicate.
_SUMMED_CELLS, _MODELLED_CELLS = 10**7, 5 * 10**5
_TINY = 1e-300


class Replicates(NamedTuple):
    """A batch of replicates, which come first in each array, while the rows come last."""

    probabilities: np.ndarray  # of each cluster, in the population
    masses: np.ndarray  # less the chance that the row is in no cluster
    likelihoods: np.ndarray  # under each cluster, up to a factor for each row


def random_draws(fit: Fit, labelling: Labelling) -> tuple[np.ndarray, np.ndarray]:
    """Choose as many of the clusters' draws as the number of rows allows, with their components."""
    wanted = np.clip(_SUMMED_CELLS // len(fit.rows), _FEWEST_REPLICATES, _MOST_REPLICATES)
    some = evenly_spread(len(labelling.draws), wanted)
    return labelling.draws[some], labelling.components(labelling.draws[some])


def effective_weights(rows: DataRows, survey_weight: np.ndarray | None) -> np.ndarray:
    """Give the rows' weights, on the scale where they add up to Kish's effective sample size."""
    if survey_weight is None:
        return rows.frequencies
    relative = survey_weight / survey_weight.max()
    weights = rows.frequencies * relative
    return weights * weights.sum() / (weights @ relative)


class Bootstrap:
    """One replicate for each of `draws`, whose first `count` `components` are the clusters.

    With `sums_out`, a replicate takes nothing that was drawn for a row as that row's data.
    """

    def __init__(
        self,
        fit: Fit,
        draws: np.ndarray,
        components: np.ndarray,
        count: int,
        survey_weight: np.ndarray | None,
        sums_out: bool = False,
    ) -> None:
        self._replicated = fit.rows.summed_out() if sums_out else fit.rows
        self.count, self.size, self.rng = count, len(fit.rows), np.random.default_rng(0)
        self._fit, self._draws, self._components = fit, draws, components
        self._chains = np.unique_inverse(draws // fit.shape[1]).inverse_indices
        self.frequencies = fit.rows.frequencies
        self._scale = effective_weights(fit.rows, survey_weight) / (self.frequencies + _TINY)
        self._selection = None
        if np.ptp(self._scale[self.frequencies > 0]) > 1e-9:
            self._selection = Selection(fitted_columns(fit), self._scale, *self._sample_means[:2])

    def __iter__(self) -> Iterator[Replicates]:
        for parts in self._gathered(self._replicated):
            for batch in self._runs(len(parts[0]), _BATCH_CELLS):
                probabilities, inside, row_factors = (part[batch] for part in parts)
                masses = inside * self.rng.standard_gamma(self.frequencies, inside.shape)
                if self._selection is not None:
                    probabilities = self._selection.draw(probabilities, masses, self.rng)
                yield self._replicates(probabilities, masses, row_factors)

    @cached_property
    def average(self) -> Replicates:
        """One replicate that has the mean probabilities of all the draws, and no bootstrap."""
        return self._unresampled(*self._sample_means)

    @cached_property
    def by_chain(self) -> Replicates:
        """Do as `average` for each chain. Estimates come from these, and spreads from the rest.

        One draw's probabilities are noisy, and noise shrinks every effect that is estimated from
        them. But averaging over chains that found different clusters would inflate the effects.
        """
        return self._unresampled(*self._chain_means)

    def pooled(self, estimates: np.ndarray) -> np.ndarray:
        """Average the estimates of `by_chain`, by the chains' shares of the draws."""
        return np.average(estimates, axis=0, weights=np.bincount(self._chains), keepdims=True)

    def assign(self, batch: Replicates) -> np.ndarray:
        """Draw each row's cluster and give it the row's mass, as (replicates, clusters, rows)."""
        if self.frequencies.max() <= 1:
            probabilities = np.ascontiguousarray(batch.probabilities)
            places = choose_components(probabilities, self.rng.random(batch.masses.shape))
            parts = places[:, None] == np.arange(self.count)[:, None]
        else:  # Each repeat of a row has a cluster and a mass of its own.
            repeats = np.ceil(self.frequencies).astype(np.int64)
            parts = self.rng.standard_gamma(
                self.rng.multinomial(repeats, batch.probabilities.mT).mT
            )
            parts /= parts.sum(axis=1, keepdims=True) + _TINY
        # A cluster that has drawn no row is described by the rows that it might have drawn.
        return (parts + 1e-12 * batch.probabilities) * batch.masses[:, None]

    def _replicates(
        self, probabilities: np.ndarray, masses: np.ndarray, row_factors: np.ndarray
    ) -> Replicates:
        masses = masses * self._scale
        shares = np.matvec(probabilities, masses / masses.sum(axis=1, keepdims=True))
        likelihoods = probabilities / (shares[..., None] * row_factors + _TINY)
        return Replicates(probabilities, masses, likelihoods)

    def _unresampled(
        self, probabilities: np.ndarray, masses: np.ndarray, row_factors: np.ndarray
    ) -> Replicates:
        if self._selection is not None:
            probabilities = self._selection.estimate(probabilities)
        return self._replicates(probabilities, masses, row_factors)

    @cached_property
    def _sample_means(self) -> list[np.ndarray]:
        return list(map(self.pooled, self._chain_means))

    @cached_property
    def _chain_means(self) -> list[np.ndarray]:
        sizes = np.bincount(self._chains)
        shares = (np.arange(len(sizes))[:, None] == self._chains) / sizes[:, None]
        means: list = [0, 0, 0]
        runs = self._runs(len(self._draws), _GATHERED_CELLS)
        for run, parts in zip(runs, self._gathered(self._fit.rows), strict=True):
            means = [
                x + np.tensordot(shares[:, run], y, 1) for x, y in zip(means, parts, strict=True)
            ]
        probabilities, inside, row_factors = means
        return [probabilities, inside * self.frequencies, row_factors]

    def _gathered(self, rows: DataRows) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Give the probabilities, the chance of any cluster, and own over mean prior weights."""
        for run in self._runs(len(self._draws), _GATHERED_CELLS):
            shares = self._shares(rows, run)
            inside, row_factors = shares.sum(axis=1), np.ones((len(shares), 1, 1))
            if self._fit.per_row:  # A row without cells has its prior probabilities.
                priors = self._shares(replace(rows, table=np.full_like(rows.table, np.nan)), run)
                row_factors = priors / (priors.mean(axis=2, keepdims=True) + _TINY)
            # A row that can be in no cluster has no mass, so any probabilities will do.
            shares += inside[:, None] == 0
            yield shares / shares.sum(axis=1, keepdims=True), inside, row_factors

    def _shares(self, rows: DataRows, run: slice) -> np.ndarray:
        draws, first, places = np.unique(self._draws[run], return_index=True, return_inverse=True)
        shares = np.empty((len(draws), self.count, len(rows)))
        for tile in self._fit.mixture.tiles(rows, draws, self._components[run][first]):
            shares[tile.draws, :, tile.rows] = tile.shares[:, : self.count]
        return np.fmax(shares, 0)[places]  # An impossible row has NaN.

    def _runs(self, size: int, cells: int) -> list[slice]:
        length = max(cells // (self.count * self.size), 1)
        return [slice(start, start + length) for start in range(0, size, length)]


def two_step_bootstrap(
    fit: Fit, labelling: Labelling, survey_weight: np.ndarray | None
) -> Bootstrap:
    """Make the replicates to fit a model to. Draws repeat, if need be, to fill each chain."""
    wanted = np.clip(_MODELLED_CELLS // len(fit.rows), _FEWEST_REPLICATES, _MOST_REPLICATES)
    wanted += -wanted % fit.shape[0]
    some, places = np.unique(
        np.arange(wanted) * len(labelling.draws) // wanted, return_inverse=True
    )
    draws, components = labelling.draws[some], labelling.components(labelling.draws[some])
    return Bootstrap(
        fit, draws[places], components[places], labelling.count, survey_weight, sums_out=True
    )
