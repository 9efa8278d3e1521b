"""Telling a line that was drawn through the rows from a label of groups that lie apart."""

import numpy as np
from scipy.special import expit

_VALLEY = 8  # Rows are this many times sparser between two groups than within them.
# A line through one group leaves its sides 2.7 to 3.5 of their standard deviations apart.
_FARTHEST_SIDES = 4
# Least squares may misplace this share of a threshold's rarer answer, and each later step fewer.
_NEAR_MISSES = 0.4


def separating_weights(z: np.ndarray, is_on: np.ndarray, n_exceptions: float) -> np.ndarray | None:
    """Return the weights of a sum of standardised columns, if the flag is a threshold of one."""
    design, n_on = np.column_stack([z, np.ones(len(z))]), int(is_on.sum())
    weights = np.zeros(design.shape[1])
    # Newton's method for a logistic regression, whose first step is least squares.
    for step in range(20):
        p = expit(design @ weights)
        curvature = design.T * (p * (1 - p)) @ design + 1e-4 * np.eye(len(weights))
        weights += np.linalg.solve(curvature, design.T @ (is_on - p) - 1e-4 * weights)
        score = design @ weights
        n_wrong = np.count_nonzero(~is_on[np.argsort(-score)[:n_on]])
        if n_wrong > n_exceptions + _NEAR_MISSES * 0.6**step * min(n_on, len(z) - n_on):
            return None
        if step == 0:
            means = np.where(is_on, score[is_on].mean(), score[~is_on].mean())
            if np.ptp(means) > _FARTHEST_SIDES * np.std(score - means):
                return None
    return None if marks_groups(score.round(9), is_on) else weights[:-1]


def marks_groups(x: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether `y` changes only in the valleys between groups of `x`, which drive them both."""
    values, first, counts = np.unique(x, return_index=True, return_counts=True)
    sizes, reach = counts[1:] + counts[:-1], len(values) // 100
    sparsity = np.diff(values) / sizes  # between each value and the next

    def is_valley(cut: int) -> bool:
        sides = slice(cut), slice(cut + 1, None)
        usual = max(np.median(sparsity[side].repeat(sizes[side])) for side in sides)
        return sparsity[max(cut - reach, 0) : cut + reach + 1].mean() > _VALLEY * usual

    cuts = np.flatnonzero(np.diff(y[first])).tolist()
    return all(0 < cut < len(sizes) - 1 and is_valley(cut) for cut in cuts)
