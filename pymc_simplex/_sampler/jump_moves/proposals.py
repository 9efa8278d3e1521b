"""What jump moves propose for a component's parameters, learned from the tuning draws."""

import math

import numpy as np

_MEMORY = 200
_SPLIT_SCALES = 6


class _Normals:
    """An equal mixture of normal distributions with diagonal covariances."""

    def __init__(self, means: np.ndarray, scales: np.ndarray) -> None:
        self.means, self.scales = means, scales
        self.log_heights = -np.log(math.sqrt(2 * math.pi) * scales).sum(1) - math.log(len(means))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        k = int(rng.random() * len(self.means))
        return self.means[k] + self.scales[k] * rng.standard_normal(self.means.shape[1])

    def log_density(self, x: np.ndarray) -> float:
        z = (x - self.means) / self.scales
        logs = self.log_heights - 0.5 * np.einsum("ij,ij->i", z, z)
        top = logs.max()
        return top + math.log(np.exp(logs - top).sum())


class Proposals:
    """Three distributions over the parameters of one component.

    Attributes
    ----------
    idle
        For a component that is switched off: close to the prior.
    newborn
        For one that is switched on: the prior, or near a component that has been seen.
    gap
        For the difference between the halves of a split: from the posterior's scale to the prior's.
    """

    def __init__(self, dimension: int) -> None:
        self._idle = self._seen = np.empty((0, dimension))
        self._seen_weights = np.empty((0, 1))
        self._noise = np.full(dimension, 0.1)
        self._fit()

    def learn(self, weights: np.ndarray, parameters: np.ndarray, previous: np.ndarray) -> None:
        """Take in the components after a step of the other samplers, and as they were before it."""
        on, heaviest = weights > 0, weights.argmax()
        self._idle = np.concatenate([self._idle, parameters[~on]])[-_MEMORY:]
        self._seen = np.concatenate([self._seen, parameters[on]])[-_MEMORY:]
        self._seen_weights = np.concatenate([self._seen_weights, weights[on, None]])[-_MEMORY:]
        # How far NUTS moves a component measures its posterior scale, which falls as 1 / sqrt(w).
        moved = np.abs(parameters[heaviest] - previous[heaviest]) * math.sqrt(weights[heaviest])
        self._noise = np.where(moved > 0, self._noise**0.97 * moved**0.03, self._noise)
        self._fit()

    def _fit(self) -> None:
        noise = 1.5 * self._noise
        sample = self._idle if len(self._idle) >= 10 else self._seen
        centre = sample.mean(0) if len(sample) else np.zeros_like(noise)
        spread = np.maximum(sample.std(0) if len(sample) else 1.0, noise)

        self.idle = _Normals(np.tile(centre, (3, 1)), np.outer([0.9, 1.1, 2.0], spread))
        copies = len(self._seen) // 3 + 1
        widths = np.minimum(noise / np.sqrt(self._seen_weights), spread)
        self.newborn = _Normals(
            np.concatenate([self._seen, np.tile(centre, (copies, 1))]),
            np.concatenate([widths, np.tile(spread, (copies, 1))]),
        )
        scales = np.geomspace(np.minimum(2 * noise, spread), spread, _SPLIT_SCALES)
        self.gap = _Normals(np.zeros_like(scales), scales)
