"""One tree that stands for the posterior: that of the draw whose clusters are most typical."""

from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.grouping.cut import MEASURED_ROWS
from pymc_simplex._summaries.grouping.moments import component_moments
from pymc_simplex._summaries.grouping.overlap import overlap
from pymc_simplex._summaries.grouping.tree import Tree, grow_tree
from pymc_simplex._summaries.joining import JoinedDraws
from pymc_simplex._summaries.matching import telling_rows
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, evenly_spread

_CANDIDATES = 64


class Nesting(NamedTuple):
    """A tree that passes through the clusters."""

    tree: Tree
    overlaps: list[float]  # of the two sides of each of its splits
    clusters: np.ndarray  # the number of each component's cluster, or -1
    shares: np.ndarray  # of the rows, in each component

    def with_totals(self, totals: np.ndarray) -> "Nesting":
        """Scale this draw's shares so that each cluster has its total, as the tables give it."""
        shares = self.shares + 1e-300
        for k, total in enumerate(totals):
            shares[self.clusters == k] *= total / shares[self.clusters == k].sum()
        return self._replace(shares=shares)


def typical_nesting(
    mixture: MixtureDraws,
    rows: DataRows,
    draws: np.ndarray,
    clusters: np.ndarray,
    max_overlap: float,
) -> Nesting:
    """Choose among `draws`, whose lines of `clusters` say which parts of `mixture` are which."""
    some = evenly_spread(len(draws), _CANDIDATES)
    draws, clusters = draws[some], clusters[some]
    components = mixture.components if isinstance(mixture, JoinedDraws) else mixture
    rows, weights = telling_rows(components, rows, draws, MEASURED_ROWS)
    probabilities, _ = mixture.probabilities(rows, draws, clusters)
    best = (((probabilities - probabilities.mean(axis=0)) ** 2).sum(axis=1) @ weights).argmin()

    (parts,) = components.components_on(draws[[best]])
    if isinstance(mixture, JoinedDraws):
        parts = mixture.cluster_of[draws[best], parts]
    numbers = {part: k for k, part in enumerate(clusters[best]) if part >= 0}
    own = np.array([numbers.get(part, -1) for part in parts])
    (moments,) = component_moments(components, rows, weights, draws[[best]])
    tree = grow_tree(moments, max_overlap, within=own)
    overlaps = [overlap(moments, sides) for sides in tree.splits()]
    return Nesting(tree, overlaps, own, moments.sizes / moments.sizes.sum())
