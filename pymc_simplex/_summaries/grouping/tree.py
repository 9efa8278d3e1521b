"""A tree over the components of one draw."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.grouping.moments import Moments
from pymc_simplex._summaries.grouping.overlap import overlap

# A group is too small to be a cluster with fewer rows than this, or than a tenth of a tiny table.
_FEWEST_ROWS = 5
# Groups that share less of their rows than this are not neighbours, and are not compared.
_NEIGHBOURS = 0.005


class Tree(NamedTuple):
    """`levels[k - 1]` names each component's cluster when there are k, after its first component.

    It is -1 for a component of a few rows apart from all others, whose rows are stray.
    """

    levels: np.ndarray
    n_distinct: int  # the clusters that are left once all that overlap are joined

    def cut(self, count: int) -> np.ndarray:
        """Return the level with `count` clusters, or the finest if there is none."""
        return self.levels[min(count, len(self.levels)) - 1]

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """List, from the root down, the masks of the two sides into which a cluster splits."""
        splits = []
        for coarse, fine in pairwise(self.levels):
            new = fine != coarse
            splits.append(((coarse == coarse[new][0]) & ~new, new))
        return splits


def grow_tree(moments: Moments, max_overlap: float, within: np.ndarray | None = None) -> Tree:
    """Join the pair of groups that costs least, again and again, and those that overlap first.

    The cost is Ward's, n_a n_b / (n_a + n_b) |centre_a - centre_b|^2. If `within` gives clusters,
    the tree passes through them.
    """
    groups = _Groups(moments)
    levels, least = [groups.labels.copy()], min(_FEWEST_ROWS, moments.sizes.sum() / 10)
    together = np.ones_like(groups.is_pair) if within is None else within[:, None] == within
    while (pair := groups.cheapest(together & groups.may_overlap())) is not None:
        a, b = (groups.labels == k for k in pair)
        if groups.sizes[list(pair)].min() < least or overlap(moments, a, b) > max_overlap:
            levels.append(groups.join(*pair))
        else:
            groups.are_distinct[pair] = True
    is_stray = groups.sizes[groups.labels] < min(least, groups.sizes.max())
    if within is not None:
        is_stray = within < 0
    n_distinct = len(np.unique(groups.labels[~is_stray]))
    for allowed in together, True:
        while (pair := groups.cheapest(allowed & ~is_stray & ~is_stray[:, None])) is not None:
            levels.append(groups.join(*pair))
    by_count = {len(np.unique(labels[~is_stray])): labels for labels in levels}
    return Tree(np.where(is_stray, -1, [by_count[k] for k in sorted(by_count)]), n_distinct)


class _Groups:
    """The groups so far. Each has the line of its first component."""

    def __init__(self, moments: Moments) -> None:
        self.sizes, self.centres = moments.sizes + 1e-300, moments.centres
        self.shared, self.labels = moments.shared.copy(), np.arange(len(self.sizes))
        self.is_pair = self.labels[:, None] < self.labels
        self.are_distinct = np.zeros_like(self.is_pair)

    def may_overlap(self) -> np.ndarray:
        smaller = np.minimum(self.sizes[:, None], self.sizes)
        return ~self.are_distinct & (self.shared > _NEIGHBOURS * smaller)

    def cheapest(self, allowed: np.ndarray) -> tuple[int, int] | None:
        first, second = np.nonzero(allowed & self.is_pair)
        if len(first) == 0:
            return None
        products = self.centres @ self.centres.T
        squares = products[first, first] + products[second, second] - 2 * products[first, second]
        best = (squares / (1 / self.sizes[first] + 1 / self.sizes[second])).argmin()
        return first[best], second[best]

    def join(self, a: int, b: int) -> np.ndarray:
        self.sizes[a] += self.sizes[b]
        self.centres[a] += (self.centres[b] - self.centres[a]) * (self.sizes[b] / self.sizes[a])
        self.shared[a] += self.shared[b]
        self.shared[:, a] += self.shared[:, b]
        self.is_pair[b] = self.is_pair[:, b] = False
        self.are_distinct[a] = self.are_distinct[:, a] = False
        self.labels[self.labels == b] = a
        return self.labels.copy()
