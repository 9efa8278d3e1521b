"""Draws of what each cluster is like, in each column.

Gaussian components are described by their parameters. Any other cluster is described by its rows,
each weighted by its probability of belonging there, under the Bayesian bootstrap.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.columns import Column
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.intervals import describe
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import variances_of
from pymc_simplex._summaries.tiles import DataRows, evenly_spread

# Sizes and bootstraps cost a random number for each row of each draw.
_RANDOM_CELLS, _FEWEST_RANDOM_DRAWS, _MOST_RANDOM_DRAWS = 10**7, 200, 1_000
_LARGEST_SQUARED = 1e150


class Profiles(NamedTuple):
    """Draws, which come first, of each cluster's numeric columns and categories, in their order."""

    means: np.ndarray
    spreads: np.ndarray
    probabilities: np.ndarray


def random_draws(fit: Fit, labelling: Labelling) -> tuple[np.ndarray, np.ndarray]:
    """Choose as many of the clusters' draws as the number of rows allows, with their components."""
    wanted = np.clip(_RANDOM_CELLS // len(fit.rows), _FEWEST_RANDOM_DRAWS, _MOST_RANDOM_DRAWS)
    some = evenly_spread(len(labelling.draws), wanted)
    return labelling.draws[some], labelling.components(labelling.draws[some])


def describe_parameters(
    fit: Fit, labelling: Labelling, features: list[int], prob: float
) -> list[np.ndarray] | None:
    """Give the location, spread and covariance of Gaussian components in some of the features."""
    described = []
    for components in labelling.clusters.T[: labelling.count]:  # One at a time saves memory.
        if (moments := fit.gaussian_moments(labelling.draws, components[:, None])) is None:
            return None
        means, covariances = moments
        variances = np.broadcast_to(variances_of(covariances), means.shape)[:, 0, features]
        if covariances.ndim == 3:
            matrix = np.diag(variances.mean(axis=0))
        else:
            matrix = covariances.mean(axis=(0, 1))[np.ix_(features, features)]
        described.append(
            (describe(means[:, 0, features], prob), describe(variances**0.5, prob), matrix)
        )
    return [np.array(part) for part in zip(*described, strict=True)]


def row_profiles(
    fit: Fit, columns: list[Column], draws: np.ndarray, components: np.ndarray, count: int
) -> Profiles:
    """Describe the first `count` of each draw's `components` by their rows."""
    rng, size = np.random.default_rng(0), len(fit.rows)
    numeric = [column for column in columns if column.categories is None]
    categorical = [column for column in columns if column.categories is not None]
    centres = np.array([_centre(column) for column in numeric])
    blocks = [
        _powers(column, centre, size) for column, centre in zip(numeric, centres, strict=True)
    ]
    blocks += [_indicators(column, size) for column in categorical]
    design, frequencies = np.hstack([np.empty((size, 0)), *blocks]), fit.rows.frequencies

    sums = np.zeros((len(draws), count, design.shape[1]))
    for tile in fit.mixture.tiles(fit.rows, draws, components):
        masses = rng.standard_gamma(frequencies[tile.rows], tile.log_density.shape)
        weights = tile.shares[:, :count] * masses[:, None]
        sums[tile.draws] += np.tensordot(weights, design[tile.rows], 1)

    totals, firsts, seconds = (sums[..., power : 3 * len(numeric) : 3] for power in range(3))
    with np.errstate(invalid="ignore"):
        means = firsts / totals
        spreads = np.sqrt(np.maximum(seconds / totals - means**2, 0))
    probabilities = sums[..., 3 * len(numeric) :]
    widths = [block.shape[1] for block in blocks[len(numeric) :]]
    for block in np.split(probabilities, np.cumsum(widths), axis=-1)[:-1]:
        # One more row, spread over the categories, keeps a small cluster from seeming certain.
        block += rng.standard_gamma(1 / max(block.shape[-1], 1), block.shape)
        block /= block.sum(axis=-1, keepdims=True)
    return Profiles(centres + means, spreads, probabilities)


def mean_shares(fit: Fit, labelling: Labelling) -> np.ndarray:
    """Return how much of each fitted row, with its weight, each cluster holds on average."""
    draws, components = random_draws(fit, labelling)
    total = np.zeros((labelling.count, len(fit.rows)))
    for tile in fit.mixture.tiles(fit.rows, draws, components):
        total[:, tile.rows] += tile.shares[:, : labelling.count].sum(axis=0)
    return total * fit.rows.frequencies / len(draws)


def row_covariances(rows: DataRows, columns: list[Column], shares: np.ndarray) -> np.ndarray:
    """Give each cluster's covariance matrix. Each pair of columns uses the rows that have both."""
    cells = np.reshape([column.for_rows(rows) for column in columns], (-1, len(rows.table))).T
    known = (~np.isnan(cells)).astype(float)
    cells = _clipped(np.nan_to_num(cells - [_centre(column) for column in columns]))

    def covariance(weights: np.ndarray) -> np.ndarray:
        totals, weighted = (weights * known.T) @ known, weights * cells.T
        means = weighted @ known / totals
        return weighted @ cells / totals - means * means.T

    with np.errstate(invalid="ignore"):
        return np.array([covariance(weights) for weights in shares[:, rows.units]])


def _centre(column: Column) -> float:
    cells, _ = column.known()
    return float(np.median(cells)) if len(cells) else 0.0


def _clipped(offsets: np.ndarray) -> np.ndarray:
    """Keep a wild cell's square finite, so that it is nothing to a cluster that it is not in."""
    return offsets.clip(-_LARGEST_SQUARED, _LARGEST_SQUARED)


def _powers(column: Column, centre: float, size: int) -> np.ndarray:
    """Give each unit's number of cells, their sum and their sum of squares."""
    cells, units = column.known()
    offsets = _clipped(cells - centre)
    return np.column_stack([np.bincount(units, offsets**power, size) for power in range(3)])


def _indicators(column: Column, size: int) -> np.ndarray:
    """Give each unit's number of cells in each category."""
    (codes, units), width = column.known(), len(column.categories or ())
    return np.bincount(units * width + codes.astype(int), None, size * width).reshape(size, width)
