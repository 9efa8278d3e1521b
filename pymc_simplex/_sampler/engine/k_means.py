"""The partition that a chain starts from."""

import numpy as np

_STEPS = 10


def k_means(rng: np.random.Generator, points: np.ndarray, count: int) -> np.ndarray:
    """Label the points by a few of Lloyd's steps, from centres that k-means++ chooses."""
    centres, nearest = np.empty((count, points.shape[1])), np.ones(len(points))
    for k in range(count):
        centres[k] = points[np.argmax(nearest / rng.exponential(size=len(points)))]
        squares = ((points - centres[k]) ** 2).sum(axis=1)
        nearest = np.minimum(nearest, squares) if k else squares
    for _ in range(_STEPS):
        labels = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        centres = cluster_means(points, labels)
    return labels


def half_whitened(points: np.ndarray) -> np.ndarray:
    """Take the square root of the spread along each principal axis, and keep the total.

    Otherwise k-means cuts correlated data only along their longest axis, which is often mere size.
    mclust starts in the same way (Scrucca and Raftery 2015).
    """
    scores, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return scores * np.sqrt(spreads * (spreads @ spreads) / (spreads.sum() or 1))


def cluster_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each label's points, or zero if it has none."""
    members = labels == np.arange(labels.max() + 1)[:, None]
    return members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
