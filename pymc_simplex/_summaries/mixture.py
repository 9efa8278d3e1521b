"""A mixture at each posterior draw, as arrays, with chains laid end to end.

Every summary is built on `MixtureDraws.tiles`, which visits draws x components x rows in pieces
that fit the processor's cache, so that memory never grows with that product.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.lanes import WIDTH
from pymc_simplex._mixture.kernels.missing import group_by_pattern
from pymc_simplex._summaries.kernels.membership import (
    choose_components,
    gaussian_log_terms,
    normalise_draws,
)

_TILE_CELLS = 2**16
# Not a power of two, which would make all of a tile's lines compete for the same cache sets.
_TILE_ROWS = 33 * WIDTH


def evenly_spread(size: int, wanted: int) -> np.ndarray:
    """Return `wanted` positions below `size`, or all of them if there are fewer."""
    wanted = min(size, wanted)
    return np.arange(wanted) * size // max(wanted, 1)


@dataclass(frozen=True)
class DataRows:
    """A (rows, features) table, with the values of the `pm.Data` variables that go with it."""

    table: np.ndarray
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    chosen: np.ndarray | slice = field(default_factory=lambda: slice(None))

    @property
    def values(self) -> np.ndarray:
        return self.table[self.chosen]

    def __len__(self) -> int:
        return len(self.table if isinstance(self.chosen, slice) else self.chosen)

    def take(self, positions: np.ndarray) -> Self:
        """Choose rows of the table. The rest stay, as nothing says which constants are per row."""
        return replace(self, chosen=positions)


class Tile(NamedTuple):
    """The results for some of the draws and rows. The next tile overwrites them."""

    draws: slice
    rows: slice | np.ndarray
    probabilities: np.ndarray  # (draws, components, rows)
    log_density: np.ndarray  # (draws, rows)


class MixtureDraws(ABC):
    """The draws of a mixture.

    Its methods take `draws`, and a table of `components` with a line for each: all that are on in
    that draw, in the order wanted for the result, and -1 wherever the result is to be zero.

    Attributes
    ----------
    weights : ndarray
        (draws, components), averaged over the fitted rows if each row has its own.
    counts : ndarray
        The number of components that are on in each draw.
    """

    def __init__(self, weights: np.ndarray) -> None:
        # A weight computed as one less the others may round to just below zero.
        self.weights = np.maximum(weights, 0, dtype=np.float64, order="C")
        self.counts = np.count_nonzero(self.weights, axis=1)

    @abstractmethod
    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        """Cover each pair of a draw and a row once."""

    def components_on(self, draws: np.ndarray) -> np.ndarray:
        """List each draw's components, heaviest first."""
        width = self.counts[draws].max()
        order = np.argsort(-self.weights[draws], axis=1, kind="stable")[:, :width]
        return np.where(np.arange(width) < self.counts[draws, None], order, -1)

    def probabilities(
        self, rows: DataRows, draws: np.ndarray, components: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gather the tiles of a few draws or a few rows."""
        probabilities = np.empty((*components.shape, len(rows)))
        log_density = np.empty((len(draws), len(rows)))
        for tile in self.tiles(rows, draws, components):
            probabilities[tile.draws, :, tile.rows] = tile.probabilities
            log_density[tile.draws, tile.rows] = tile.log_density
        return probabilities, log_density

    def mean_probabilities(
        self, rows: DataRows, draws: np.ndarray, components: np.ndarray
    ) -> np.ndarray:
        """Average over the draws, giving (components, rows), with NaN for an impossible row."""
        total = np.zeros((components.shape[1], len(rows)))
        for tile in self.tiles(rows, draws, components):
            total[:, tile.rows] += tile.probabilities.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return total / total.sum(axis=0)

    def log_mean_density(self, rows: DataRows) -> np.ndarray:
        """Average each row's density over all the draws, and return its logarithm."""
        draws = np.arange(len(self.counts))
        peak, total = np.full(len(rows), np.finfo(float).min), np.zeros(len(rows))
        for tile in self.tiles(rows, draws, self.components_on(draws)):
            higher = np.maximum(peak[tile.rows], tile.log_density.max(axis=0))
            total[tile.rows] *= np.exp(peak[tile.rows] - higher)
            total[tile.rows] += np.exp(tile.log_density - higher).sum(axis=0)
            peak[tile.rows] = higher
        with np.errstate(divide="ignore"):
            return peak + np.log(total / len(draws))

    def assignments(
        self, rows: DataRows, draws: np.ndarray, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw each row's place in the line of `components`, giving (draws, rows)."""
        result = np.empty((len(draws), len(rows)), np.min_scalar_type(-components.shape[1] - 1))
        for tile in self.tiles(rows, draws, components):
            uniforms = rng.random(tile.log_density.shape)
            probabilities = np.ascontiguousarray(tile.probabilities)
            result[tile.draws, tile.rows] = choose_components(probabilities, uniforms)
        return result


class GaussianDraws(MixtureDraws):
    """Gaussian components whose weights and parameters are the same for every row.

    `means` is (draws, components, features), and `covariances` has the features twice.
    """

    def __init__(self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> None:
        super().__init__(weights)
        self.means = np.require(means, np.float64, ["C", "W"])
        self.covariances = np.require(covariances, np.float64, ["C", "W"])

    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        values = np.require(rows.values, np.float64, ["C", "W"])
        if values.shape[1] != self.means.shape[2]:
            raise ValueError(
                f"rows must have {self.means.shape[2]} features, got {values.shape[1]}"
            )
        for block in _blocks_with_the_same_gaps(values):
            (features,) = np.nonzero(~np.isnan(values[block][0]))
            observed = values[block][:, features].T
            size = observed.shape[1]
            points = _padded(len(features), size)
            points[:, :size] = observed
            parameters = self.weights, self.means, self.covariances
            fill = partial(gaussian_log_terms, points, features.copy(), *parameters)
            yield from sweep(fill, block, size, draws, components)


def sweep(
    fill: Callable[[np.ndarray, np.ndarray, np.ndarray], None],
    rows: slice | np.ndarray,
    size: int,
    draws: np.ndarray,
    components: np.ndarray,
) -> Iterator[Tile]:
    """Make the tiles of `size` rows; `fill(draws, components, out)` gives log(weight * density)."""
    draws, components = np.ascontiguousarray(draws), np.ascontiguousarray(components)
    width = components.shape[1]
    step = max(1, min(len(draws), _TILE_CELLS // (width * max(size, WIDTH))))
    all_terms, all_sums = _padded(step, width, size), _padded(step, size)
    for start in range(0, len(draws), step):
        part = slice(start, min(start + step, len(draws)))
        terms, log_sums = all_terms[: part.stop - start], all_sums[: part.stop - start]
        fill(draws[part], components[part], terms)
        normalise_draws(terms, log_sums)
        yield Tile(part, rows, terms[..., :size], log_sums[:, :size])


def _padded(*shape: int) -> np.ndarray:
    """Allocate zeros with the last axis rounded up to whole lanes."""
    return aligned_zeros(*shape[:-1], shape[-1] + -shape[-1] % WIDTH)


def _blocks_with_the_same_gaps(values: np.ndarray) -> Iterator[slice | np.ndarray]:
    if not np.isnan(values).any():
        yield from (slice(start, start + _TILE_ROWS) for start in range(0, len(values), _TILE_ROWS))
        return
    order, bounds = group_by_pattern(values)
    for first, end in pairwise(bounds):
        yield from np.split(order[first:end], range(_TILE_ROWS, end - first, _TILE_ROWS))
