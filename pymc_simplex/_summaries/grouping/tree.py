"""A tree over the components of one draw."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.grouping.moments import NEIGHBOURS, Moments
from pymc_simplex._summaries.grouping.overlap import overlap


class Tree(NamedTuple):
    """`levels[k - 1]` names each component's cluster when there are k, after its first component.

    It is -1 for a component whose rows are stray.
    """

    levels: np.ndarray
    n_distinct: int  # the clusters that are left once all that overlap are joined

    def cut(self, count: int) -> np.ndarray:
        """Return the level with `count` clusters, or the finest if there is none."""
        return self.levels[min(count, len(self.levels)) - 1]

    def splits(self) -> list[np.ndarray]:
        """List, from the root down, the masks of the two sides into which a cluster splits."""
        splits = []
        for coarse, fine in pairwise(self.levels):
            new = fine != coarse
            splits.append(np.array([(coarse == coarse[new][0]) & ~new, new]))
        return splits


def grow_tree(moments: Moments, max_overlap: float, within: np.ndarray | None = None) -> Tree:
    """Join the pair of groups that costs least, again and again, and those that overlap first.

    The cost is Ward's, n_a n_b / (n_a + n_b) |centre_a - centre_b|^2. If `within` gives clusters,
    the tree passes through them.
    """
    groups = _Groups(moments, moments.is_stray if within is None else within < 0)
    levels = [groups.labels.copy()]
    together = np.ones_like(groups.is_pair) if within is None else within[:, None] == within
    while (pair := groups.cheapest(together & groups.may_overlap())) is not None:
        sides = groups.labels == np.array(pair)[:, None]
        is_tiny = groups.sizes[list(pair)].min() < moments.fewest_rows
        if is_tiny or overlap(moments, sides, max_overlap) > max_overlap:
            levels.append(groups.join(*pair))
        else:
            groups.are_distinct[pair] = True
    n_joined = len(levels) - 1
    for allowed in together, np.ones_like(together):
        while (pair := groups.cheapest(allowed)) is not None:
            levels.append(groups.join(*pair))
    return Tree(np.array(levels[::-1]), len(levels) - n_joined)


class _Groups:
    """The groups so far. Each has the line of its first component."""

    def __init__(self, moments: Moments, is_stray: np.ndarray) -> None:
        self.sizes, self.centres = moments.sizes + 1e-300, moments.centres
        self.shared, self.labels = moments.shared.copy(), np.arange(len(self.sizes))
        self.labels[is_stray] = -1
        self.is_pair = (self.labels[:, None] < self.labels) & ~is_stray[:, None]
        self.are_distinct = np.zeros_like(self.is_pair)

    def may_overlap(self) -> np.ndarray:
        smaller = np.minimum(self.sizes[:, None], self.sizes)
        return ~self.are_distinct & (self.shared > NEIGHBOURS * smaller)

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
