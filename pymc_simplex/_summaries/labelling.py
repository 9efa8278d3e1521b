"""Which component of each draw is which cluster. Every summary takes its numbers from here."""

import operator
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_simplex._summaries.mixture import DataRows, MixtureDraws, evenly_spread

_PILOT_DRAWS = 128
_PILOT_ROWS = 1024
_MOST_ROUNDS = 25


class Labelling:
    """The clusters of a fit, as a template of membership probabilities that draws are matched to.

    Nothing here is random, so separate calls on one fit number the clusters alike.

    Attributes
    ----------
    count : int
        The number of clusters.
    draws : ndarray
        The draws in which exactly that many components are on, or all if each has more.
    rough_membership : ndarray
        (clusters, rows) probabilities of the fitted rows, from a few of those draws.
    """

    def __init__(self, mixture: MixtureDraws, rows: DataRows, count: int | None = None) -> None:
        self._mixture = mixture
        frequencies = np.bincount(mixture.counts)
        self.count = int(frequencies.argmax()) if count is None else operator.index(count)
        self.draws = np.flatnonzero(mixture.counts == self.count)
        if 0 < self.count < mixture.counts.min():
            self.draws = np.arange(len(mixture.counts))
        if len(self.draws) == 0:
            seen = np.flatnonzero(frequencies).tolist()
            raise ValueError(f"no draw has count={count} components on; the draws have {seen}")

        pilot = self.draws[evenly_spread(len(self.draws), _PILOT_DRAWS)]
        on = mixture.components_on(pilot)
        self._rows = self._telling_rows(rows, pilot, on)
        self._template = _template(*mixture.probabilities(self._rows, pilot, on), self.count)
        membership = mixture.mean_probabilities(rows, pilot, self.components(pilot))[: self.count]
        order = _biggest_first(membership, rows.values)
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
        overlaps = np.zeros((*on.shape, self.count))
        for tile in self._mixture.tiles(self._rows, draws, on):
            overlaps[tile.draws] += tile.probabilities @ self._template[:, tile.rows].T
        matched = np.full((len(draws), max(on.shape[1], self.count)), -1)
        for i, count in enumerate(self._mixture.counts[draws]):
            places, clusters = linear_sum_assignment(overlaps[i, :count], maximize=True)
            matched[i, clusters] = on[i, places]
            if count > self.count:
                matched[i, self.count : count] = np.delete(on[i, :count], places)
        return matched

    @cached_property
    def clusters(self) -> np.ndarray:
        """The `components` of `draws`."""
        return self.components(self.draws)

    def membership(self, rows: DataRows) -> np.ndarray:
        """Return the (clusters, rows) probabilities, averaged over `draws`."""
        return self._mixture.mean_probabilities(rows, self.draws, self.clusters)[: self.count]

    def _telling_rows(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> DataRows:
        """Choose rows so that a small cluster has about as many as a large one."""
        if len(rows) <= _PILOT_ROWS:
            return rows
        interest = np.zeros(len(rows))
        for i in evenly_spread(len(draws), 8):
            (probabilities,), _ = self._mixture.probabilities(rows, draws[[i]], components[[i]])
            interest += (1 / (1 + probabilities.sum(axis=1))) @ probabilities
        ladder = np.cumsum(interest)
        rungs = np.linspace(0, ladder[-1], _PILOT_ROWS, endpoint=False)
        return rows.take(np.unique(np.searchsorted(ladder, rungs)))


def _template(probabilities: np.ndarray, log_density: np.ndarray, count: int) -> np.ndarray:
    """Match each draw's (components, rows) probabilities to their mean, until it settles.

    This is the relabelling algorithm of Stephens (2000) with squared loss. It starts from the draw
    whose `count` heaviest components fit best.
    """
    with np.errstate(divide="ignore"):
        fits = log_density + np.log(probabilities[:, :count].sum(axis=1))
    template = probabilities[fits.sum(axis=1).argmax(), :count]
    for _ in range(_MOST_ROUNDS):
        overlaps = template @ probabilities.mT
        orders = np.array([linear_sum_assignment(draw, maximize=True)[1] for draw in overlaps])
        aligned = probabilities[np.arange(len(orders))[:, None], orders]
        previous, template = template, aligned.mean(axis=0)
        if np.array_equal(previous, template):
            break
    return template


def _biggest_first(membership: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Order clusters by the rows that they win, and equal ones by position.

    Unlike the mean weights, neither changes with the seed when two clusters are of one size.
    """
    labels, count = membership.argmax(axis=0), len(membership)
    sizes = np.bincount(labels, minlength=count)
    positions = np.bincount(labels, np.nan_to_num(values[:, 0]), minlength=count)
    return np.lexsort((-membership.sum(axis=1), positions, -sizes))
