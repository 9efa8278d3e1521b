"""How many rounds of jumps and NUTS make a draw."""

import math

import numpy as np

_WINDOW = 100
_MOST_ROUNDS = 32
# The most evaluations of one component at one observation in a draw: about ten milliseconds' worth.
_MOST_WORK = 3e6
# The autocorrelation time of the count to aim for. An ESS of 400 in 4,000 draws would allow 10, but
# a short window underestimates it.
_COUNT_TIME = 2.5
# The target for the variance of whether a component is on, times its autocorrelation time. It gives
# that probability an error of 0.017 in a chain of 1,000 draws. Independent draws have up to 0.25.
_INCLUSION_VARIANCE = 0.3


class Effort:
    """Raises the number of rounds while the tuning draws show that the chain mixes slowly.

    It goes by counts of evaluations and not by the clock, so that a seed gives the same draws.
    """

    def __init__(self, observations: float, labels_matter: bool) -> None:
        self.rounds = 1
        self._observations, self._labels_matter = observations, labels_matter
        self._on: list[np.ndarray] = []
        self._work = 0.0

    def observe(self, weights: np.ndarray, evaluations: int) -> None:
        """Take in a draw, and the evaluations of the log probability that it cost."""
        self._on.append(weights > 0)
        self._work += evaluations * (500 + self._observations * np.count_nonzero(weights))
        if len(self._on) < _WINDOW:
            return
        on = np.array(self._on, dtype="float64")
        shortfall = _autocorrelation_times(on.sum(1, keepdims=True))[0] / _COUNT_TIME
        if self._labels_matter:
            variances = on.var(0) * _autocorrelation_times(on)
            shortfall = max(shortfall, variances.max() / _INCLUSION_VARIANCE)
        affordable = int(self.rounds * _MOST_WORK * _WINDOW / self._work)
        wanted = math.ceil(self.rounds * min(max(shortfall, 1), 4))
        self.rounds = max(self.rounds, min(wanted, affordable, _MOST_ROUNDS))
        self._on, self._work = [], 0.0


def _autocorrelation_times(series: np.ndarray) -> np.ndarray:
    """For each column, sum the autocorrelations up to the first that is within noise of zero."""
    centred, length = series - series.mean(0), len(series)
    covariances = np.array(
        [(centred[lag:] * centred[:-lag]).sum(0) for lag in range(1, length // 4)]
    )
    correlations = covariances / np.maximum((centred**2).sum(0), 1e-9)
    return 1 + 2 * (correlations * np.cumprod(correlations > length**-0.5, axis=0)).sum(0)
