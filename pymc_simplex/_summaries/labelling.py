"""Which component of each draw is which cluster. Every summary takes its numbers from here."""

import operator
from functools import cached_property

import numpy as np
import pandas as pd

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.matching import aligned_mean, best_match, telling_rows
from pymc_simplex._summaries.tiles import DataRows, evenly_spread

_PILOT_DRAWS = 128
_PILOT_ROWS = 1024
_MOST_LOSS_IN_A_ROW = 50
_LEAST_SHARE = 0.1  # A chain is apart if it has less than this of a fair share of `draws`.


class Labelling:
    """The clusters of a fit, as a template of membership probabilities that draws are matched to.

    Nothing here is random, so separate calls on one fit number the clusters alike.

    Attributes
    ----------
    count : int
        The number of clusters.
    names : Index
        The coordinates of the clusters: their numbers, or the names that the user has given them.
    draws : ndarray
        The draws in which exactly that many components are on, or all if each has more.
    rough_membership : ndarray
        (clusters, rows) probabilities of the fitted rows, from a few of those draws.
    """

    def __init__(self, fit: Fit, count: int | None = None) -> None:
        mixture, rows = fit.mixture, fit.rows
        self._mixture = mixture
        frequencies = np.bincount(mixture.counts)
        self.count = int(frequencies.argmax()) if count is None else operator.index(count)
        self.draws = np.flatnonzero(mixture.counts == self.count)
        if 0 < self.count < mixture.counts.min() and fit.level == "component":
            self.draws = np.arange(len(mixture.counts))
        if len(self.draws) == 0:
            seen = np.flatnonzero(frequencies).tolist()
            advice = ". BayesianClustering(n_clusters=) gives any number" * (fit.level == "cluster")
            raise ValueError(
                f"no draw has count={count} {fit.level}s on; the draws have {seen}{advice}"
            )
        is_named = len(fit.cluster_names) == self.count
        self.names = pd.Index(fit.cluster_names if is_named else np.arange(self.count))
        by_chain = np.bincount(self.draws // fit.shape[1], minlength=fit.shape[0])
        is_modal = self.count == frequencies.argmax()
        is_apart = is_modal & (by_chain < _LEAST_SHARE * by_chain.mean())
        self._draws_apart, self._share_apart = fit.thinned(_PILOT_DRAWS)[is_apart], is_apart.mean()

        pilot = self.draws[evenly_spread(len(self.draws), _PILOT_DRAWS)]
        on = mixture.components_on(pilot)
        self._rows, _ = telling_rows(mixture, rows, pilot, _PILOT_ROWS)
        probabilities, log_density = mixture.probabilities(self._rows, pilot, on)
        start = _best_fitting(probabilities, log_density, self.count)
        self._template = aligned_mean(probabilities, np.ones(len(self._rows)), start)
        membership = mixture.mean_probabilities(rows, pilot, self.components(pilot))[: self.count]
        order = _biggest_first(membership, rows)
        self._template, self.rough_membership = self._template[order], membership[order]

    @property
    def attrs(self) -> dict[str, float]:
        """The count that a summary conditions on, and the share of the draws that have it."""
        return {"count": self.count, "share": len(self.draws) / len(self._mixture.counts)}

    def components(self, draws: np.ndarray) -> np.ndarray:
        """Return, for each draw, the component that is cluster 0, 1, ..., or -1 if none is.

        Components that match no cluster come after the clusters, heaviest first.
        """
        on = self._mixture.components_on(draws)
        on = np.pad(on, [(0, 0), (0, max(0, self.count - on.shape[1]))], constant_values=-1)
        overlaps = self._overlaps(draws, on)
        overlaps[on < 0] = -1
        places = best_match(overlaps.mT)
        ranks = np.tile(self.count + np.arange(on.shape[1]), (len(on), 1))
        np.put_along_axis(ranks, places, np.arange(self.count), axis=1)
        return np.take_along_axis(on, ranks.argsort(axis=1), axis=1)

    @cached_property
    def clusters(self) -> np.ndarray:
        """The `components` of `draws`."""
        return self.components(self.draws)

    def membership(self, rows: DataRows) -> np.ndarray:
        """Return the (clusters, rows) probabilities, averaged over `draws`.

        A chain that has stayed at another count than the most probable one takes part too.
        Otherwise the result would have the certainty of the chains that happen to agree.
        """
        within = self._mixture.mean_probabilities(rows, self.draws, self.clusters)[: self.count]
        if not self._share_apart:
            return within
        apart = self._shared_out(rows, self._draws_apart.ravel())
        return within + self._share_apart * (apart - within)

    def labels(self, rows: DataRows) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest cluster, or -1, and its probability of being stray."""
        stray = self._mixture.stray_probability(rows)
        return np.where(stray > 0.5, -1, self.membership(rows).argmax(axis=0)), stray

    def _shared_out(self, rows: DataRows, draws: np.ndarray) -> np.ndarray:
        """Average over draws of any count. Each component goes to the clusters as its rows do."""
        kept = rows.have(draws)
        draws, on = draws[kept], self._mixture.components_on(draws)[kept]
        shares = self._overlaps(draws, on) + 1e-300
        shares /= shares.sum(axis=2, keepdims=True)
        total = np.zeros((self.count, len(rows)))
        for tile in self._mixture.tiles(rows, draws, on):
            total[:, tile.rows] += (shares[tile.draws].mT @ tile.probabilities).sum(axis=0)
        with np.errstate(invalid="ignore"):
            return total / total.sum(axis=0)

    def _overlaps(self, draws: np.ndarray, components: np.ndarray) -> np.ndarray:
        """Count the rows that each component shares with each cluster of the template."""
        overlaps = np.zeros((*components.shape, self.count))
        for tile in self._mixture.tiles(self._rows, draws, components):
            overlaps[tile.draws] += tile.probabilities @ self._template[:, tile.rows].T
        return overlaps


def _best_fitting(probabilities: np.ndarray, log_density: np.ndarray, count: int) -> np.ndarray:
    """Return the probabilities of the draw whose `count` heaviest components fit best."""
    with np.errstate(divide="ignore", invalid="ignore"):
        fits = log_density + np.log(probabilities[:, :count].sum(axis=1))
        # The floor keeps one outlying row from choosing the draw.
        fits = np.fmax(fits - fits.max(axis=0), -_MOST_LOSS_IN_A_ROW)
    return probabilities[fits.sum(axis=1).argmax(), :count]


def _biggest_first(membership: np.ndarray, rows: DataRows) -> np.ndarray:
    """Order clusters by the rows that they win, and equal ones by position.

    Unlike the mean weights, neither changes with the seed when two clusters are of one size.
    """
    labels, count = membership.argmax(axis=0), len(membership)
    sizes = np.bincount(labels, rows.weights, count)
    positions = np.bincount(labels, rows.weights * np.nan_to_num(rows.values[:, 0]), count)
    return np.lexsort((-membership @ rows.weights, positions, -sizes))
