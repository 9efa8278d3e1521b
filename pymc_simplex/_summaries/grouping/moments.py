"""What the rule for clusters knows of a draw's components: the moments of their rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows

# Groups that share less of their rows than this are not neighbours, and are not compared.
NEIGHBOURS = 0.005
_FEWEST_ROWS = 5
_BINS, _SIGNIFICANCE = 10, 0.01  # of the test that a column is flat
_BATCH_CELLS = 2**22
_FARTHEST = 1e100  # so that squares exist


class Moments(NamedTuple):
    """Arrays with a line for each component. Numbers are standardised by the whole table.

    A missing cell takes no part in any of them, so gaps neither join nor split components.
    """

    sizes: np.ndarray
    known: np.ndarray  # (components, D), how many of the rows have each number
    means: np.ndarray
    covariances: np.ndarray
    answers: np.ndarray  # (components, answers), how many of the rows give each answer
    starts: np.ndarray  # of each categorical column's answers, and last their total number
    shared: np.ndarray  # (components, components), the rows that a new assignment would move

    def column_totals(self, answers: np.ndarray) -> np.ndarray:
        """Add up, along the last axis, the answers of each categorical column."""
        return np.add.reduceat(answers, self.starts[:-1], axis=-1) if answers.size else answers

    def answered(self, answers: np.ndarray) -> np.ndarray:
        """Give each answer the total of its column."""
        return self.column_totals(answers).repeat(np.diff(self.starts), axis=-1)

    @property
    def fewest_rows(self) -> float:
        """The least that a cluster may hold, which in a tiny table is a tenth of the rows."""
        # Sizes are expected numbers, so that of five rows is a little under five.
        return min(_FEWEST_ROWS, self.sizes.sum() / 10, self.sizes.max()) - 0.5

    @property
    def is_stray(self) -> np.ndarray:
        """Which components are too small to be a cluster, and neighbour none that is."""
        is_tiny = self.sizes < self.fewest_rows
        return is_tiny & ~(self.shared[~is_tiny] > NEIGHBOURS * self.sizes).any(axis=0)

    @property
    def centres(self) -> np.ndarray:
        """Place the components so that a category and a number weigh about alike.

        A coordinate is the mean of a standardised number, or of an answer's indicator times the
        root of two, less that of the table. A missing cell stands at the table's mean.
        """
        totals = self.answers.sum(axis=0)
        expected = self.answered(self.answers) * totals / (self.answered(totals) + 1e-300)
        sums = np.hstack([self.means * self.known, np.sqrt(2) * (self.answers - expected)])
        return sums / (self.sizes[:, None] + 1e-300)


def component_moments(
    mixture: MixtureDraws, rows: DataRows, weights: np.ndarray, draws: np.ndarray
) -> Iterator[Moments]:
    """Measure the components that are on in each draw, in the order of `components_on`."""
    numbers, indicators, starts = mixture.coordinates(rows.values)
    numbers = np.reshape([_with_tails(x, weights) for x in numbers.T], numbers.T.shape).T
    known = (~np.isnan(numbers)).astype(float)
    width = mixture.counts[draws].max()
    for batch in np.array_split(
        draws, min(len(draws), 1 + len(draws) * width * len(rows) // _BATCH_CELLS)
    ):
        on = mixture.components_on(batch)
        shares = np.zeros((*on.shape, len(rows)))
        for tile in mixture.tiles(rows, batch, on):
            shares[tile.draws, :, tile.rows] = tile.shares
        for draw, lines in zip(batch, shares, strict=True):
            held = lines[: mixture.counts[draw]] * weights
            means, covariances = _gaussian_moments(numbers, known, held)
            yield Moments(
                held.sum(axis=1),
                held @ known,
                means,
                covariances,
                held @ indicators,
                starts,
                held @ lines[: len(held)].T,
            )


def _with_tails(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Put a column that is flat over its range on the probit scale, and leave any other alone.

    Moments would take the two halves of a flat column for normals with a gap between them.
    """
    is_known = ~np.isnan(column)
    cells, weights = column[is_known], weights[is_known]
    if len(cells) < 5 * _BINS or not 0 < np.ptp(cells) < _FARTHEST:
        return column
    places, size = (column - cells.min()) / np.ptp(cells), weights.sum() ** 2 / (weights @ weights)
    densities, _ = np.histogram(places[is_known], _BINS, weights=weights, density=True)
    is_flat = chdtrc(_BINS - 1, size * np.mean((densities - 1) ** 2)) > _SIGNIFICANCE
    return ndtri((1 + (size - 1) * places) / (size + 1)) if is_flat else column


def _gaussian_moments(
    numbers: np.ndarray, known: np.ndarray, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cells, counts = np.nan_to_num(numbers).clip(-_FARTHEST, _FARTHEST), held @ known + 1e-300
    means = held @ cells / counts
    covariances = np.empty((*means.shape, means.shape[1]))
    for k, weights in enumerate(held):
        own = weights > 1e-6
        offsets = (cells[own] - means[k]) * known[own] * np.sqrt(weights[own, None] / counts[k])
        covariances[k] = offsets.T @ offsets
    shares = counts / counts.sum(axis=0)
    means -= (shares * means).sum(axis=0)
    variances = (shares * (np.linalg.diagonal(covariances) + means**2)).sum(axis=0)
    scales = np.sqrt(np.where(variances > 0, variances, 1))
    return means / scales, covariances / scales / scales[:, None]
