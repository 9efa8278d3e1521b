"""Where to cut the draws' trees: at the most distinct clusters on which the chains agree."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.grouping.moments import Moments, component_moments
from pymc_simplex._summaries.grouping.tree import Tree, grow_tree
from pymc_simplex._summaries.matching import aligned_mean, match, telling_rows
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, evenly_spread

MAX_OVERLAP, MIN_AGREEMENT = 0.8, 0.55
MEASURED_ROWS = 4096
PILOT_DRAWS = 6  # of each chain
_TEMPLATE_DRAWS = 48
_RESAMPLES = 32


class Grouping(NamedTuple):
    """The clusters of every draw.

    Attributes
    ----------
    cluster_of : ndarray
        (draws, components), the cluster that each component is part of. It is -1 for one that is
        off, or whose rows are stray.
    have_rows, recur : bool
        Whether each of the clusters that were asked for has rows, and whether most draws have them.
    """

    cluster_of: np.ndarray
    have_rows: bool
    recur: bool


class Trees:
    """Each draw's tree, and the level to cut at. `limits` are the fewest and the most clusters.

    Attributes
    ----------
    repeatability : float
        The adjusted Rand index to expect between these clusters and those of other chains. It takes
        only a few draws of each chain, and the others are not measured before `cut`.
    """

    def __init__(
        self,
        mixture: MixtureDraws,
        rows: DataRows,
        n_chains: int,
        limits: tuple[int, int] | None = None,
        max_overlap: float = MAX_OVERLAP,
        min_agreement: float = MIN_AGREEMENT,
    ) -> None:
        self._mixture, self._limits = mixture, limits
        self._draws = np.arange(len(mixture.counts))
        self._rows, self._weights = telling_rows(mixture, rows, self._draws, MEASURED_ROWS)
        self._moments = moments = dict[int, Moments]()
        self._tree = cache(lambda draw: grow_tree(moments[draw], max_overlap))

        by_chain = self._draws.reshape(n_chains, -1)
        few = by_chain[:, evenly_spread(by_chain.shape[1], PILOT_DRAWS)]
        self._measure(few.ravel())
        self._pilot = _Pilot(mixture, self._rows, self._weights, self._tree, few)
        self._fewest, most = limits or (1, mixture.counts.max())
        self._count, self.repeatability = self._pilot.choose(self._fewest, most, min_agreement)

    def _measure(self, draws: np.ndarray) -> None:
        if len(draws):
            moments = component_moments(self._mixture, self._rows, self._weights, draws)
            self._moments.update(zip(draws.tolist(), moments, strict=True))

    def cut(self) -> Grouping:
        """Cut all the trees."""
        mixture, draws, count, tree = self._mixture, self._draws, self._count, self._tree
        self._measure(np.setdiff1d(draws, list(self._moments)))

        # Each component goes to the cluster that has most of its rows, so that all the draws agree.
        on, members = mixture.components_on(draws), np.eye(count)[self._pilot.level(count).labels]
        held = np.zeros((*on.shape, count))
        for tile in mixture.tiles(self._rows, draws, on):
            held[tile.draws] += tile.shares * self._weights[tile.rows] @ members[tile.rows]
        clusters = [
            np.where(self._moments[draw].is_stray, -1, held[draw, :size].argmax(axis=1))
            for draw, size in enumerate(mixture.counts)
        ]
        lacks = np.array([_count(x) < count for x in clusters])
        recur = lacks.mean() < 1 / 2
        # A draw that lacks a cluster counts as one with fewer, which is doubt about the count. So
        # does one whose own tree has another number of distinct groups, unless the chains cut that.
        for draw in draws.tolist():
            if not self._limits and count == self._pilot.n_distinct != tree(draw).n_distinct:
                clusters[draw] = tree(draw).cut(tree(draw).n_distinct)
            elif lacks[draw] and (self._limits or not recur):
                clusters[draw] = tree(draw).cut(count)
        cluster_of = np.full(mixture.weights.shape, -1)
        cluster_of[np.nonzero(on >= 0)[0], on[on >= 0]] = np.concatenate(clusters)
        have_rows = members.any(axis=0).all() and min(map(_count, clusters)) >= self._fewest
        return Grouping(cluster_of, have_rows, recur)


def _count(clusters: np.ndarray) -> int:
    return len(set(clusters.tolist()) - {-1})


def _commonest(counts: np.ndarray) -> int:
    return int(np.bincount(counts.ravel()).argmax())


class _Level(NamedTuple):
    """The draws' trees, cut into one number of clusters."""

    membership: np.ndarray  # (chains, clusters, rows)
    labels: np.ndarray  # of the rows, by all the chains together
    jaccards: np.ndarray  # (chains, clusters), the mean, of a draw's cluster with that of `labels`


class _Pilot:
    """A few draws of each chain, by which the levels of the trees are compared."""

    def __init__(
        self,
        mixture: MixtureDraws,
        rows: DataRows,
        weights: np.ndarray,
        tree: Callable[[int], Tree],
        by_chain: np.ndarray,
    ) -> None:
        draws, n_chains = by_chain.ravel(), len(by_chain)
        probabilities, _ = mixture.probabilities(rows, draws, mixture.components_on(draws))
        self._probabilities, self._trees = (
            probabilities.astype("f"),
            list(map(tree, draws.tolist())),
        )
        self._distinct = np.reshape([x.n_distinct for x in self._trees], (n_chains, -1))
        self.n_distinct = _commonest(self._distinct)
        self._weights, self._n_chains, self._levels = weights, n_chains, dict[int, _Level]()

    def level(self, count: int) -> _Level:
        if count not in self._levels:
            members = np.zeros((len(self._trees), count, self._probabilities.shape[1]), "f")
            for lines, tree in zip(members, self._trees, strict=True):
                cut = tree.cut(count)
                names = np.unique(cut[cut >= 0])
                lines[: len(names), : len(cut)] = cut == names[:, None]
            joined, weights = members @ self._probabilities, self._weights.astype("f")
            template = aligned_mean(joined[evenly_spread(len(joined), _TEMPLATE_DRAWS)], weights)
            aligned = match(joined, weights, template)
            membership = aligned.reshape(self._n_chains, -1, *aligned.shape[1:]).mean(axis=1)
            labels = membership.sum(axis=0).argmax(axis=0)
            jaccards = [jaccard(labels, x, self._weights, count) for x in aligned.argmax(axis=1)]
            by_chain = np.linalg.diagonal(jaccards).reshape(self._n_chains, -1, count).mean(axis=1)
            self._levels[count] = _Level(membership, labels, by_chain)
        return self._levels[count]

    def choose(self, fewest: int, most: int, min_agreement: float) -> tuple[int, float]:
        """Return a count, and how well the clusters of two resamples of the chains agree."""

        def finest(chains: np.ndarray) -> int:
            """Find the most clusters that all recur in these chains, or else the fewest allowed."""
            start = int(np.clip(_commonest(self._distinct[chains]), fewest, most))
            for count in range(start, fewest, -1):
                if self.level(count).jaccards[chains].mean(axis=0).min() >= min_agreement:
                    return count
            return fewest

        size = self._n_chains
        others = [
            self.level(finest(chains)).membership[chains].sum(axis=0).argmax(axis=0)
            for chains in np.random.default_rng(0).integers(size, size=(_RESAMPLES, size))
        ]
        pairs = [_adjusted_rand(*pair, self._weights) for pair in pairwise(others)]
        return finest(np.arange(size)), float(np.mean(pairs))


def jaccard(first: np.ndarray, second: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Give |a and b| / |a or b| for the clusters of two labellings, with labels < `count`."""
    both = _crosstab(first, second, weights, count)
    return both / (both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both + 1e-300)


def _adjusted_rand(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Compute the index of Hubert and Arabie (1985) for a large table with these shares of rows."""
    shares = _crosstab(first, second, weights / weights.sum(), 1 + max(first.max(), second.max()))
    both, a, b = ((x**2).sum() for x in (shares, shares.sum(axis=0), shares.sum(axis=1)))
    return 1 - (a + b - 2 * both) / max(a + b - 2 * a * b, 1e-9)


def _crosstab(first: np.ndarray, second: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(first * count + second, weights, count**2).reshape(count, count)
