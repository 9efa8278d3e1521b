"""Equal-tailed credible intervals."""

import numpy as np

STATS = ["mean", "lower", "upper"]


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, got {prob}")


def interval_ends(prob: float) -> tuple[float, float]:
    """Return the quantiles that bound an equal-tailed interval."""
    check_prob(prob)
    return (1 - prob) / 2, (1 + prob) / 2


def describe(draws: np.ndarray, prob: float) -> np.ndarray:
    """Replace the first axis, of draws, with a last one of `STATS`."""
    ends = np.quantile(draws, interval_ends(prob), axis=0)
    return np.stack([draws.mean(axis=0), *ends], axis=-1)
