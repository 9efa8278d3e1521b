"""How well each cluster recurs when the table is resampled (Hennig 2007)."""

from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed

from pymc_simplex._estimator.progress import Monitor
from pymc_simplex._summaries.grouping.cut import jaccard

# A bootstrap would repeat rows, and so add evidence. This is the share of rows that it reaches.
_KEPT_SHARE = 1 - np.exp(-1)


def mean_jaccards(
    refit: Callable[[np.ndarray, int], np.ndarray],
    labels: np.ndarray,
    frequencies: np.ndarray,
    count: int,
    seeds: np.ndarray,
    n_jobs: int | None,
    monitor: Monitor,
) -> np.ndarray:
    """Average over a resample for each seed. `refit(frequencies, seed)` labels the rows anew."""
    monitor.begin("Refitting", len(seeds))
    jobs = (delayed(_jaccards)(refit, labels, frequencies, count, seed) for seed in seeds)
    results = []
    for result in Parallel(n_jobs, return_as="generator")(jobs):
        results.append(result)
        monitor.advance(1)
    return np.ma.stack(results).mean(axis=0).filled(np.nan)


def _jaccards(
    refit: Callable[[np.ndarray, int], np.ndarray],
    labels: np.ndarray,
    frequencies: np.ndarray,
    count: int,
    seed: int,
) -> np.ma.MaskedArray:
    """Compare each cluster with the likest one of a refit, unless none of its rows was kept."""
    kept = np.random.default_rng(seed).binomial(frequencies.astype(int), _KEPT_SHARE)
    others = refit(kept, seed)
    size = 1 + max(count, others.max() + 1)  # The stray rows come first, and are no cluster.
    best = jaccard(labels + 1, others + 1, kept, size)[1 : count + 1, 1:].max(axis=1)
    return np.ma.array(best, mask=np.bincount(labels + 1, kept, size)[1 : count + 1] == 0)
