"""Predictors whose sums come close to any smooth function of a column."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from pymc_simplex._summaries.columns import DataColumn

_KNOTS = np.linspace(-1.5, 1.5, 7)
# Prior scales, in log odds: of the slope, of half its change at a knot, and of a category.
_SLOPE_SD, _KNOT_SD, _CATEGORY_SD = 2.5, 0.35, 1.5


def flexible_basis(column: DataColumn, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Give `size` units' centred predictors, which are zero for a gap, and their prior scales.

    Categories and a few distinct numbers get indicators. Other numbers get a linear spline in
    their normal scores, which neither units nor skew nor outliers affect.
    """
    cells, _ = column.known()
    distinct = np.unique(cells)
    if column.categories is not None or len(distinct) <= len(_KNOTS):
        basis, prior_sd = 1.0 * (cells[:, None] == distinct), np.full(len(distinct), _CATEGORY_SD)
    else:
        scores = ndtri(rankdata(cells) / (len(cells) + 1))
        basis = np.column_stack([scores, abs(scores[:, None] - _KNOTS)])
        prior_sd = np.r_[_SLOPE_SD, np.full(len(_KNOTS), _KNOT_SD)]
    return column.unit_means(basis - basis.sum(axis=0) / max(len(cells), 1), size), prior_sd
