"""How much two sets of components overlap: from 0 if they are distinct, to 1 if they are one group.

Groups can differ by a gap between them, in their spreads, or in their categories. The overlap is
the least of the three measures below.
"""

import numpy as np
from scipy.special import ndtr

from pymc_simplex._summaries.grouping.moments import Moments

_STATIONS = np.linspace(0, 1, 17)[:, None]  # from one centre to the other
_PRIOR_ROWS = 2  # of the pooled variance, which keep that of a few rows from being zero


def overlap(moments: Moments, sides: np.ndarray, low_enough: float = 0.0) -> float:
    """Compare the components that two masks mark. A result up to `low_enough` is only a bound."""
    sides = sides.astype(float)
    of_categories = _of_categories(moments, sides) if moments.answers.size else 1.0
    if of_categories <= low_enough:
        return of_categories
    return min(of_categories, _of_numbers(moments, sides))


def _of_categories(moments: Moments, sides: np.ndarray) -> float:
    """Return the squared Bhattacharyya coefficient, prod_j (sum_a sqrt(p_ja q_ja))^2.

    With f free probabilities and n rows, chance alone takes f / (4 n) from its logarithm.
    """
    answers = sides @ moments.answers + 1e-300
    pooled = answers.sum(axis=0) / moments.answered(answers.sum(axis=0))
    p, q = (answers + pooled) / (moments.answered(answers) + 1)
    free = np.count_nonzero(pooled > 0.01) - (len(moments.starts) - 1)
    by_chance = (free / 4 / (sides @ moments.sizes + 1)).sum()
    return np.exp(min(0, 2 * np.log(moments.column_totals(np.sqrt(p * q))).sum() + by_chance))


def _of_numbers(moments: Moments, sides: np.ndarray) -> float:
    counts = sides @ moments.known
    seen = counts.min(axis=0) > 1  # Only the columns that both sides have can tell them apart.
    if not seen.any():
        return 1.0
    members = np.flatnonzero(sides.any(axis=0))
    side, sizes, counts = sides[1, members].astype(int), moments.sizes[members], counts[:, seen]
    known, means = moments.known[members][:, seen], moments.means[members][:, seen]
    covariances = moments.covariances[members][:, seen][..., seen]
    centres = sides[:, members] @ (known * means) / counts
    offsets = np.where(known > 0.5, means - centres[side], 0)
    scatters = sides[:, members] @ (known * (np.linalg.diagonal(covariances) + offsets**2))

    # Fisher's discriminant, with the correlations shrunk as far as the rows are few.
    shares = sizes / sizes.sum()
    within = np.tensordot(shares, covariances, 1) + (offsets.T * shares) @ offsets
    shrinkage = len(within) / (len(within) + sizes.sum())
    within = (1 - shrinkage) * within + np.diag(shrinkage * within.diagonal() + 1e-12)
    direction = np.linalg.solve(within, centres[1] - centres[0])
    variances = sizes * (covariances @ direction @ direction) + _PRIOR_ROWS * (
        direction @ within @ direction
    )
    across_gap = _across_gap(
        shares,
        (centres[side] + offsets) @ direction,
        np.sqrt(variances / (sizes + _PRIOR_ROWS)) + 1e-150,
        centres @ direction,
    )
    return min(across_gap, _of_spreads(counts, scatters, sizes.sum()))


def _across_gap(
    shares: np.ndarray, means: np.ndarray, spreads: np.ndarray, ends: np.ndarray
) -> float:
    """Measure the narrowest neck of a mixture of normals, between two `ends`.

    With density f, distribution function F and standard deviation s, this is the least value of

        sqrt(3) s f / min(F, 1 - F),

    the Cheeger constant in units of that of a uniform law. No log-concave law has less than 1,
    whether it is normal, skewed or flat. Two equal normals have 0.8 when their means are three
    standard deviations apart.
    """
    z = (ends[0] + _STATIONS * (ends[1] - ends[0]) - means) / spreads
    density, below = np.exp(-z * z / 2) / spreads @ shares / np.sqrt(2 * np.pi), ndtr(z) @ shares
    spread = np.sqrt(shares @ (spreads**2 + (means - shares @ means) ** 2))
    return np.sqrt(3) * spread * (density / np.minimum(below, 1 - below).clip(1e-12)).min()


def _of_spreads(counts: np.ndarray, scatters: np.ndarray, n_rows: float) -> float:
    """Return prod_j (geometric / arithmetic mean of the rows' variances in column j)^(1/4)."""
    pooled = scatters.sum(axis=0) / counts.sum(axis=0) + 1e-12
    variances = (scatters + _PRIOR_ROWS * pooled) / (counts + _PRIOR_ROWS)
    return np.exp((counts * np.log(variances / pooled)).sum() / n_rows / 4)
