"""Fitting the prior of a table's components to the table."""

import numpy as np

from pymc_simplex._families.gaussian import scaling as gaussian
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._families.gaussian.screening import are_copies, distinct_rows
from pymc_simplex._families.gaussian.ties import resolution, scatter_in_column
from pymc_simplex._families.table.bend_walk import plan_walk
from pymc_simplex._families.table.columns import Columns
from pymc_simplex._families.table.prior import TablePrior
from pymc_simplex._families.table.scales import bend

_CANDIDATE_BENDS = np.arange(0.25, 20, 0.25)
# A bend must not magnify chance or rounding: the gap between a column's last two values, and a step
# of its rounding, may be stretched to these shares of its range.
_WIDEST_END_GAP, _WIDEST_CELL = 0.15, 0.01
_MILD_BEND = 2.0  # which stretches no step much more than threefold
# Means lie within half a range of the middle. Components may be this cheap, since they are joined.
_MEAN_SPREAD = 0.4
# Concentrations rise in equal ratios, from about half a row to many times the table's rows.
_CONCENTRATION_PROBABILITIES = np.array([0.15, 0.15, 0.1, 0.05, 0.05, 0.05, 0.05, 0.4])
_LEAST_CONCENTRATION, _IDLE_CONCENTRATION_PER_ROW = 0.6, 10


def scale_prior(columns: Columns, encoded: np.ndarray) -> TablePrior:
    """Fit the prior to encoded rows."""
    rows, inverse = distinct_rows(encoded)
    has_measurement, repeats = columns.has_measurement(rows), np.bincount(inverse)
    drops_copies = are_copies(rows, np.where(has_measurement, repeats, 1), columns.is_measured)
    if drops_copies:
        encoded = rows.repeat(np.where(has_measurement, 1, repeats), axis=0)
    shares, answers, counts = columns.split(encoded)
    known = [np.sort(t[abs(t - 0.5) < 0.501]).clip(0, 1) for t in shares.T]
    limits = np.array([[-_greatest_bend(1 - t) for t in known], list(map(_greatest_bend, known))])
    bends = np.array([_most_normal_bend(t, *ends) for t, ends in zip(known, limits.T, strict=True)])
    seen = np.bincount(answers.ravel(), minlength=columns.starts[-1] + 1)[:-1] + 0.5
    items = columns.item_of_answer
    idle = _IDLE_CONCENTRATION_PER_ROW * len(encoded)
    measured = _gaussian_prior(columns, known, bends, len(encoded))
    return TablePrior(
        columns,
        measured,
        limits,
        plan_walk(shares, bends, limits, measured.floors[1]),
        seen / np.bincount(items, seen)[items],
        (np.nansum(counts, axis=0) + 0.5) / ((~np.isnan(counts)).sum(axis=0) + 1),
        np.geomspace(_LEAST_CONCENTRATION, idle, len(_CONCENTRATION_PROBABILITIES)),
        np.log(_CONCENTRATION_PROBABILITIES),
        drops_copies,
    )


def _greatest_bend(shares: np.ndarray) -> float:
    widths, _ = bend(shares[shares > 1e-12].min(), _CANDIDATE_BENDS)
    cells, _ = bend(resolution(shares.round(12)), _CANDIDATE_BENDS)
    is_smooth = (cells < _WIDEST_CELL) | (_CANDIDATE_BENDS <= _MILD_BEND)
    return _CANDIDATE_BENDS[is_smooth & (widths < _WIDEST_END_GAP)].max(initial=0.5)


def _most_normal_bend(shares: np.ndarray, least: float, greatest: float) -> float:
    candidates = np.linspace(least, greatest, 42)[1:-1]
    z, log_slopes = bend(shares[:: 1 + len(shares) // 1000, None], candidates)
    return candidates[(log_slopes.mean(axis=0) - np.log(z.std(axis=0) + 1e-300)).argmax()]


def _gaussian_prior(
    columns: Columns, known: list[np.ndarray], bends: np.ndarray, n_rows: int
) -> GaussianPrior:
    size, (low, span, medians) = len(known), columns.ranges
    floors = np.zeros((2, size))
    for j, shares in enumerate(known):
        values, counts = np.unique_counts(shares.round(12))
        bent, log_slopes = bend(values, bends[j])
        # Bending widens the cells of the rounding at one end, up to the distance between values.
        gaps = np.diff(bent, prepend=-np.inf, append=np.inf)
        cells = np.minimum.reduce([resolution(values) * np.exp(log_slopes), gaps[1:], gaps[:-1]])
        step = np.median(cells)
        # A heap with fewer rows than there are columns could not pay for a component of its own.
        scatter = scatter_in_column(bent.repeat(counts), step, least_heap=size)
        scatter = max(scatter, ((counts - 1) * cells**2).max() / 12)
        floors[:, j] = scatter / 2, step**2 / 12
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
