"""A mixture at each posterior draw, as arrays, with chains laid end to end.

Every summary is built on `MixtureDraws.tiles`, so that memory never grows with the product of
draws, components and rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from pymc_simplex._mixture.kernels.missing import group_by_pattern
from pymc_simplex._summaries.kernels.membership import (
    choose_components,
    diagonal_log_terms,
    gaussian_log_terms,
)
from pymc_simplex._summaries.tiles import (
    DataRows,
    Tile,
    evenly_spread,
    make_tiles,
    padded_zeros,
    row_blocks,
)

# At this many times the components' extent, rounding has not yet erased the gaps between them.
_FARTHEST = 1e10
_EXTENT_DRAWS = 32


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
    has_strays : bool
        Whether a row may come from a background instead of a component.
    treats_equal_rows_alike : bool
        Whether a row's results are known to depend on nothing but its cells.
    """

    has_strays = False
    treats_equal_rows_alike = False

    def __init__(self, weights: np.ndarray) -> None:
        # A weight computed as one less the others may round to just below zero.
        self.weights = np.maximum(weights, 0, dtype=np.float64, order="C")
        self.counts = np.count_nonzero(self.weights, axis=1)

    @abstractmethod
    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        """Cover each pair of a draw and a row once."""

    def coordinates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the rows' numbers, their answers' indicators, and each column's first answer."""
        return values, values[:, :0], np.zeros(1, int)

    def draws_for(self, rows: DataRows) -> np.ndarray:
        """List all the draws in which the rows have values."""
        return np.flatnonzero(rows.have(np.arange(len(self.counts))))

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
        total, kept = np.zeros((components.shape[1], len(rows))), rows.have(draws)
        for tile in self.tiles(rows, draws[kept], components[kept]):
            total[:, tile.rows] += tile.probabilities.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return total / total.sum(axis=0)

    def log_mean_density(self, rows: DataRows) -> np.ndarray:
        """Average each row's density over all the draws, and return its logarithm."""
        draws = self.draws_for(rows)
        peak, total = np.full(len(rows), np.finfo(float).min), np.zeros(len(rows))
        for tile in self.tiles(rows, draws, self.components_on(draws)):
            higher = np.maximum(peak[tile.rows], tile.log_density.max(axis=0))
            total[tile.rows] *= np.exp(peak[tile.rows] - higher)
            total[tile.rows] += np.exp(tile.log_density - higher).sum(axis=0)
            peak[tile.rows] = higher
        with np.errstate(divide="ignore"):
            return peak + np.log(total / len(draws))

    def stray_probability(self, rows: DataRows) -> np.ndarray:
        """Average, over all the draws, each row's probability of belonging to no component."""
        draws, total = self.draws_for(rows), np.zeros(len(rows))
        if self.has_strays:
            for tile in self.tiles(rows, draws, self.components_on(draws)):
                total[tile.rows] += 0 if tile.stray is None else tile.stray.sum(axis=0)
        return total / len(draws)

    def assignments(
        self, rows: DataRows, draws: np.ndarray, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw each row's place in the line of `components`, or -1, giving (draws, rows)."""
        result = np.empty((len(draws), len(rows)), np.min_scalar_type(-components.shape[1] - 1))
        for tile in self.tiles(rows, draws, components):
            result[tile.draws, tile.rows] = _draw_places(tile, rng)
        return result

    def sizes(
        self, rows: DataRows, draws: np.ndarray, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the number of rows in each of `components`. A weighted row is shared out."""
        sizes, frequencies = np.zeros(components.shape), rows.frequencies
        for tile in self.tiles(rows, draws, components):
            if rows.sample_weight is None:
                places = _draw_places(tile, rng)[:, None]
                sizes[tile.draws] += (places == np.arange(sizes.shape[1])[:, None]).sum(axis=2)
            else:
                sizes[tile.draws] += _draw_weighted_sizes(tile, frequencies[tile.rows], rng)
        return sizes


class GaussianDraws(MixtureDraws):
    """Gaussian components whose weights and parameters are the same for every row.

    Attributes
    ----------
    means : ndarray
        (draws, components, features).
    covariances : ndarray
        Matrices, (draws, components, features, features), or else the variances of diagonal ones,
        (draws, components, features). An axis along which they don't vary may have length 1.
    """

    treats_equal_rows_alike = True

    def __init__(self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> None:
        super().__init__(weights)
        self.means = np.require(means, np.float64, ["C", "W"])
        self.covariances = np.require(covariances, np.float64, ["C", "W"])

    def moments(self, draws: np.ndarray, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gather the `means` and `covariances` of `components`, with tied ones still given once."""
        return self.means[draws[:, None], components], gather(self.covariances, draws, components)

    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        values = np.require(rows.values, np.float64, ["C", "W"])
        if values.shape[1] != self.means.shape[2]:
            raise ValueError(
                f"rows must have {self.means.shape[2]} features, got {values.shape[1]}"
            )
        values, factors = self._within_reach(values)
        parameters = self.weights, self.means, self.covariances
        is_diagonal = self.covariances.ndim == 3
        for block in row_blocks(len(values)) if is_diagonal else _blocks_with_same_gaps(values):
            if is_diagonal:
                fill = partial(diagonal_log_terms, _as_lines(values[block]), *parameters)
            else:
                features = np.flatnonzero(~np.isnan(values[block][0]))
                points = _as_lines(values[block][:, features])
                fill = partial(gaussian_log_terms, points, features.copy(), *parameters)
            for tile in make_tiles(fill, block, len(values[block]), draws, components):
                if factors is not None:
                    with np.errstate(over="ignore"):
                        tile.log_density[:] *= factors[block] ** 2
                yield tile

    @cached_property
    def _extent(self) -> tuple[np.ndarray, np.ndarray]:
        """A centre among the components, and how far from it they reach in each feature."""
        draws = evenly_spread(len(self.counts), _EXTENT_DRAWS)
        on = self.components_on(draws)
        means, covariances = self.moments(draws, np.where(on >= 0, on, on[:, :1]))
        reach = abs(means - means[0, 0]) + np.sqrt(abs(variances_of(covariances)))
        return means[0, 0], reach.max(axis=(0, 1))

    def _within_reach(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Move huge rows towards the centre, so that their squares exist, and say by what factor.

        So far out, membership depends on a row's direction alone, and its log density is
        proportional to its squared distance.
        """
        centre, reach = self._extent
        offsets = values - centre
        far = (abs(offsets) > _FARTHEST * reach).any(axis=1)
        if not far.any():
            return values, None
        lengths = np.nanmax(abs(offsets[far]), axis=1, keepdims=True)
        directions = offsets[far] / lengths
        allowed = _FARTHEST / np.nanmax(abs(directions) / reach, axis=1, keepdims=True)
        values, factors = values.copy(), np.ones(len(values))
        values[far] = centre + allowed * directions
        with np.errstate(over="ignore"):
            factors[far] = (lengths / allowed)[:, 0]
        return values, factors


def gather(parameter: np.ndarray, draws: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Index a (draws or 1, components or 1, ...) parameter, whose axes of length 1 stay so."""
    lines = draws[:, None] if len(parameter) > 1 else np.zeros((1, 1), int)
    return parameter[lines, components if parameter.shape[1] > 1 else np.zeros((1, 1), int)]


def variances_of(covariances: np.ndarray) -> np.ndarray:
    """Take the diagonals of covariances that are laid out as in `GaussianDraws`."""
    return covariances if covariances.ndim == 3 else np.linalg.diagonal(covariances)


def _draw_places(tile: Tile, rng: np.random.Generator) -> np.ndarray:
    uniforms = rng.random(tile.log_density.shape)
    places = choose_components(np.ascontiguousarray(tile.probabilities), uniforms)
    if tile.stray is not None:
        places[rng.random(places.shape) < tile.stray] = -1
    return places


def _draw_weighted_sizes(
    tile: Tile, frequencies: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Split each row into ceil(weight) equal parts, each of which draws its own component."""
    parts = np.ceil(frequencies).astype(np.int64)
    kept = parts if tile.stray is None else rng.binomial(parts, 1 - tile.stray.clip(0, 1))
    # Rounding must not push a sum above one, and the last place takes a row that is impossible.
    shares = np.pad((1 - 1e-12) * tile.probabilities.mT, [(0, 0), (0, 0), (0, 1)])
    return (frequencies / np.maximum(parts, 1)) @ rng.multinomial(kept, shares)[..., :-1]


def _as_lines(values: np.ndarray) -> np.ndarray:
    points = padded_zeros(*values.T.shape)
    points[:, : len(values)] = values.T
    return points


def _blocks_with_same_gaps(values: np.ndarray) -> list[slice] | list[np.ndarray]:
    if not np.isnan(values).any():
        return row_blocks(len(values))
    order, bounds = group_by_pattern(values)
    patterns = (order[first:end] for first, end in pairwise(bounds))
    return [pattern[block] for pattern in patterns for block in row_blocks(len(pattern))]
