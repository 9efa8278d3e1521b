"""Matching the components of different draws by the rows that they hold."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_simplex._families.cleaning import distinct_rows
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, evenly_spread

_MOST_ROUNDS = 25
_STARTS = 8


def telling_rows(
    mixture: MixtureDraws, rows: DataRows, draws: np.ndarray, most: int
) -> tuple[DataRows, np.ndarray]:
    """Choose up to `most` rows, so that a small component has about as many as a large one.

    The second result says how many of the table's rows each of those stands for.
    """
    positions = np.flatnonzero(rows.frequencies > 0)
    weights = rows.frequencies[positions]
    if mixture.treats_equal_rows_alike:  # Weights and repeats must then agree.
        _, inverse = distinct_rows(rows.values[positions])
        positions = positions[np.unique(inverse, return_index=True)[1]]
        weights = np.bincount(inverse, weights)
    rows = rows.take(positions)
    if len(rows) <= most:
        return rows, weights
    interest = np.zeros(len(rows))
    for draw in draws[evenly_spread(len(draws), _STARTS), None]:
        (probabilities,), _ = mixture.probabilities(rows, draw, mixture.components_on(draw))
        interest += (1 / (1 + probabilities @ weights)) @ probabilities
    totals = np.cumsum(interest * weights)
    steps = (np.arange(most) + 0.5) * totals[-1] / most
    chosen, hits = np.unique_counts(np.searchsorted(totals, steps))
    return rows.take(positions[chosen]), hits * totals[-1] / most / interest[chosen]


def best_match(overlaps: np.ndarray) -> np.ndarray:
    """Give each cluster a component of its own, from (draws, clusters, components) overlaps."""
    places = overlaps.argmax(axis=2)
    # In most draws every cluster prefers a different component, which leaves nothing to solve.
    for i in np.flatnonzero((np.diff(np.sort(places), axis=1) == 0).any(axis=1)):
        places[i] = linear_sum_assignment(overlaps[i], maximize=True)[1]
    return places


def aligned_mean(
    probabilities: np.ndarray, weights: np.ndarray, template: np.ndarray | None = None
) -> np.ndarray:
    """Match each draw's (components, rows) probabilities to their mean, until that settles.

    This is the relabelling algorithm of Stephens (2000) with squared loss. Without a `template`,
    it starts from the one of a few draws that the others match best.
    """
    if template is None:

        def loss(start: np.ndarray) -> float:
            overlaps = (start * weights) @ probabilities.mT
            matched = np.take_along_axis(overlaps, best_match(overlaps)[..., None], axis=2)
            return (start**2 @ weights).sum() - 2 * matched.sum() / len(probabilities)

        template = min(probabilities[evenly_spread(len(probabilities), _STARTS)], key=loss)
    for _ in range(_MOST_ROUNDS):
        previous, template = template, match(probabilities, weights, template).mean(axis=0)
        if np.array_equal(previous, template):
            break
    return template


def match(probabilities: np.ndarray, weights: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Put each draw's (components, rows) probabilities in the order of the template's."""
    orders = best_match((template * weights) @ probabilities.mT)
    return probabilities[np.arange(len(orders))[:, None], orders]
