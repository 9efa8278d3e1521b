"""Fitting the prior of a table's components to the table."""

import numpy as np

from pymc_simplex._families.gaussian import scaling as gaussian
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._families.gaussian.ties import Spike, rounding_step, scatter_of_spikes
from pymc_simplex._families.table.columns import Columns
from pymc_simplex._families.table.numeric_columns import unexplained_spikes
from pymc_simplex._families.table.prior import TablePrior
from pymc_simplex._families.table.scales import warp
from pymc_simplex._families.table.warp_walk import most_normal_warp, plan_walk

_CANDIDATE_WARPS = np.arange(0.25, 20, 0.25)
# A warp must not magnify chance or rounding: the gap between a column's last two values may be
# stretched to this share of its range.
_WIDEST_END_GAP = 0.15
# Means lie within half a range of the middle. Components may be this cheap, since they are joined.
_MEAN_SPREAD = 0.4
# Concentrations rise in equal ratios, from about half a row to many times the table's rows.
_CONCENTRATION_PROBABILITIES = np.array([0.15, 0.15, 0.1, 0.05, 0.05, 0.05, 0.05, 0.4])
_LEAST_CONCENTRATION, _GREATEST_CONCENTRATION_PER_ROW = 0.6, 10


def scale_prior(columns: Columns, encoded: np.ndarray) -> TablePrior:
    """Fit the prior to encoded rows."""
    shares, answers, _ = columns.split(encoded)
    known = [np.sort(t[abs(t - 0.5) < 0.501]).clip(0, 1) for t in shares.T]
    limits = np.array([[-_greatest_warp(1 - t) for t in known], list(map(_greatest_warp, known))])
    starts = list(map(most_normal_warp, known, columns.spreads, *limits))
    warps, cuts = np.array([start for start, _ in starts]), [cuts for _, cuts in starts]
    seen = np.bincount(answers.ravel(), minlength=columns.starts[-1] + 1)[:-1] + 0.5
    items = columns.item_of_answer
    greatest = _GREATEST_CONCENTRATION_PER_ROW * len(encoded)
    measured = _gaussian_prior(columns, known, warps, len(encoded))
    return TablePrior(
        columns,
        measured,
        limits,
        plan_walk(shares, warps, cuts, limits, measured.floors[1] + columns.spreads**2),
        seen / np.bincount(items, seen)[items],
        np.geomspace(_LEAST_CONCENTRATION, greatest, len(_CONCENTRATION_PROBABILITIES)),
        np.log(_CONCENTRATION_PROBABILITIES),
    )


def _greatest_warp(shares: np.ndarray) -> float:
    widths, _ = warp(shares[shares > 1e-12].min(), _CANDIDATE_WARPS)
    return _CANDIDATE_WARPS[widths < _WIDEST_END_GAP].max(initial=0.5)


def _gaussian_prior(
    columns: Columns, known: list[np.ndarray], warps: np.ndarray, n_rows: int
) -> GaussianPrior:
    size, (low, span, medians) = len(known), columns.ranges
    floors = np.zeros((2, size))
    for j, shares in enumerate(known):
        shares = shares.round(12)
        warped = warp(shares, warps[j])[0]
        # A spike with fewer rows than there are columns could not pay for a component of its own.
        spikes = [
            Spike(warped[shares.searchsorted(value)], count)
            for value, count in unexplained_spikes(shares, zero=np.nan)
            if count >= size
        ]
        step = rounding_step(warped)
        floors[:, j] = scatter_of_spikes(warped, step, spikes) / 2, step**2 / 12
    shape, hyper_shape = np.array(gaussian.SHAPES["adaptive"]) + (size - 1) / 2
    hyper_shape += gaussian.extra_hyper_shape(size, n_rows)
    spread = min(1.0, _MEAN_SPREAD + 3 * size / n_rows)  # Chance makes groups among few rows.
    is_mixed = size + len(columns.of_type("ignored")) < len(columns.all)
    variances, log_probabilities = gaussian.mean_options(
        known, spread, 1 if is_mixed else gaussian.FEW_FEATURES
    )
    return GaussianPrior(
        "full",
        False,
        low + span * medians,
        span,
        shape,
        hyper_shape + (size == 0),
        gaussian.SHARPNESS,
        True,
        floors,
        gaussian.POOLING_PER_FEATURE * size,
        variances,
        log_probabilities,
    )
