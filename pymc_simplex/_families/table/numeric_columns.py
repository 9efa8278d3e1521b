"""The constants of a numeric column's likelihood, found from its known cells.

Measurements, counts and the ranks of ordered levels are modelled alike: as numbers that may have
been rounded to a step, so that the clusters hardly depend on which of these a column is called.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_simplex._families.cleaning import find_limits, without_outliers
from pymc_simplex._families.gaussian.ties import Spike, far_spikes, find_spikes
from pymc_simplex._families.table.columns import Column

_LEAST_POINT_MASS = 0.03  # as a share of the rows
_MOST_RATINGS = 11  # the levels of a scale from 0 to 10
_LARGE_TIE = 20  # rows, which could about pay for a component of their own


def describe_measurement(label: Any, numbers: np.ndarray) -> Column:
    """Set apart the point masses: spikes at zero or at an end of the range, and distant codes."""
    ends, least = (0, numbers.min(), numbers.max()), max(5, _LEAST_POINT_MASS * len(numbers))
    spikes = unexplained_spikes(numbers)
    masses = [spike.value for spike in spikes if spike.value in ends and spike.size >= least]
    return _describe(label, "measurement", numbers, masses)


def describe_count(label: Any, numbers: np.ndarray) -> Column:
    """Take zero as the count below one, however common it is."""
    return _describe(label, "count", numbers, [])


def with_ranks(ordered: Column, ranks: np.ndarray) -> Column:
    """Take the ranks of the levels as whole numbers."""
    median, high = float(np.median(ranks)), len(ordered.levels) - 1.0
    return replace(ordered, median=median, high=high, step=1.0, spread=_spread(ranks))


def unexplained_spikes(numbers: np.ndarray, zero: float = 0.0) -> list[Spike]:
    """List the spikes that are neither a level of a rating, nor the start of a steep decline."""
    values, counts = np.unique_counts(numbers)

    def is_explained(spike: Spike) -> bool:
        if len(values) < 3 or (len(values) <= _MOST_RATINGS and spike.value != zero):
            return True
        # A Poisson count of mean 0.1 has ten zeros for each one, but also twenty ones for each two.
        nearest, second = counts[np.argsort(abs(values - spike.value))[1:3]]
        return spike.value in values[[0, -1]] and spike.size / nearest < 5 * nearest / second

    return [spike for spike in find_spikes(numbers) if not is_explained(spike)]


def _describe(label: Any, type: str, numbers: np.ndarray, masses: list[float]) -> Column:
    masses = sorted({*masses, *far_spikes(numbers)})
    rest = numbers[~np.isin(numbers, masses)]
    if len(np.unique(rest)) < 2:
        masses, rest = [], numbers
    rest = rest[~np.isnan(without_outliers(rest, find_limits(rest[:, None])))]
    if np.ptp(rest) <= 4 * np.spacing(abs(rest).max()):
        return Column(label, "ignored")
    low, median, high = map(float, np.quantile(rest, [0, 0.5, 1]))
    step = max(_step(rest, high - low), float(type == "count"))
    return Column(
        label, type, tuple(map(float, masses)), low, median, high, step, step * _spread(rest)
    )


def _step(numbers: np.ndarray, span: float) -> float:
    """Return the usual distance between neighbouring values that are common, or 0 without ties."""
    values, counts = np.unique_counts(numbers)
    gaps, weights = np.diff(values), np.minimum(counts[1:], counts[:-1])
    is_real = gaps > 1e-12 * span  # Arithmetic may have parted a tie.
    if is_real.sum() == len(numbers) - 1:
        return 0.0
    return float(np.quantile(gaps, 0.5, weights=weights * is_real, method="inverted_cdf"))


def _spread(numbers: np.ndarray) -> float:
    """Return the standard deviation, in steps, with which to spread each rounded value.

    Half a step is the least that keeps two neighbouring levels from being two modes, so that no
    component gains by shrinking on to a level. But it also blurs narrow groups, and so is phased
    in as the ties grow.
    """
    usual_tie = (np.unique_counts(numbers).counts ** 2).sum() / len(numbers)
    return float(usual_tie / (usual_tie + _LARGE_TIE) / 2)
