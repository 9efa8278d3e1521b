"""The constants of a measurement's or a count's likelihood, found from its known cells."""

from typing import Any

import numpy as np

from pymc_simplex._families.gaussian.screening import find_fences
from pymc_simplex._families.gaussian.ties import far_heaps, find_heaps
from pymc_simplex._families.table.columns import Column

_LEAST_HEAP_SHARE = 0.03


def describe_count(label: Any, numbers: np.ndarray) -> Column:
    """Give zero a probability of its own, and find where counts become absurd."""
    return Column(label, "count", (0.0,), high=min(find_fences(numbers)[1], 2.0**53))


def describe_measurement(label: Any, numbers: np.ndarray) -> Column:
    """Set apart the heaps that are no matter of rounding: at zero, at a limit, or far away."""
    ends, least = (0, numbers.min(), numbers.max()), max(5, _LEAST_HEAP_SHARE * len(numbers))
    heaps = {value for value, count, _ in find_heaps(numbers) if value in ends and count >= least}
    heaps |= set(far_heaps(numbers))
    rest = numbers[~np.isin(numbers, list(heaps))]
    if len(np.unique(rest)) < 3:
        heaps, rest = set(), numbers
    low, high = find_fences(rest)
    rest = rest[(rest >= low) & (rest <= high)]
    if np.ptp(rest) <= 4 * np.spacing(abs(rest).max()):
        return Column(label, "ignored")
    ranges = map(float, np.quantile(rest, [0, 0.5, 1]))
    return Column(label, "measurement", tuple(sorted(map(float, heaps))), *ranges)
