"""The model of `RandomEffects` stated again in NumPy and SciPy, in units of the prior's scale."""

import numpy as np
from scipy import special, stats

from pymc_simplex._effects.likelihood import Evaluation

SIZE = 2
COUNT_PRIOR = np.array([0.2, 0.3, 0.5])
CAP = len(COUNT_PRIOR)


def wisharts(rng, shapes, rates):
    """Draw from the densities |X|^(shape - 3 / 2) exp(-trace(rate X)) of 2 by 2 matrices."""
    bartlett = np.zeros(rates.shape)
    bartlett[..., 0, 0] = np.sqrt(rng.chisquare(2 * shapes, rates.shape[:-2]))
    bartlett[..., 1, 1] = np.sqrt(rng.chisquare(2 * shapes - 1, rates.shape[:-2]))
    bartlett[..., 1, 0] = rng.standard_normal(rates.shape[:-2])
    factors = np.linalg.cholesky(np.linalg.inv(2 * rates)) @ bartlett
    return factors @ factors.mT


def draw_populations(rng, n):
    """Draw n populations from the prior, with the segments that are on first."""
    count = rng.choice(CAP, n, p=COUNT_PRIOR) + 1
    weights = rng.exponential(size=(n, CAP)) * (np.arange(CAP) < count[:, None])
    pooling, sharpness = rng.lognormal(np.log(3 * SIZE), 2, n), rng.gamma(0.5, 400, (n, SIZE))
    shape, hyper_shape = SIZE / 2 + 2 + pooling, (SIZE + 3) / 2
    hyper_rate = (hyper_shape / shape[:, None] * sharpness)[..., None] * np.eye(SIZE)
    rate = wisharts(rng, hyper_shape, hyper_rate)
    precisions = wisharts(rng, shape[:, None], rate[:, None].repeat(CAP, axis=1))
    return {
        "weights": weights / weights.sum(axis=1, keepdims=True),
        "mean": rng.standard_normal((n, CAP, SIZE)),
        "covariance": np.linalg.inv(precisions),
        "rate": rate,
        "pooling": pooling,
        "sharpness": sharpness,
    }


def posterior_means(rng, estimates, variance, n):
    """Average over prior draws, weighted by the closed form of a normal likelihood.

    Return the estimates of P(count = 1), P(count = 2) and the population's mean, and their errors.
    """
    prior = draw_populations(rng, n)
    total = prior["covariance"] + variance * np.eye(SIZE)
    precision, weight = np.linalg.inv(total), np.ones(n)
    for estimate in estimates:
        gap = estimate - prior["mean"]
        density = np.exp(-np.vecdot(gap, np.matvec(precision, gap)) / 2)
        weight *= (prior["weights"] * density / np.sqrt(np.linalg.det(total))).sum(axis=1)
    weight /= weight.sum()
    count = np.count_nonzero(prior["weights"], axis=1)
    values = np.column_stack([count == 1, count == 2, np.vecmat(prior["weights"], prior["mean"])])
    means = weight @ values
    return means, np.sqrt(weight**2 @ (values - means) ** 2)


class Logistic:
    """Yes or no answers with the logit `x b + shared z`. The shared number is standard normal."""

    difference = 1e-8

    def __init__(self, rng, n_groups, n_rows):
        self.x = 2 * rng.standard_normal((n_groups, n_rows, SIZE))
        self.z = self.x[..., 0] + rng.standard_normal((n_groups, n_rows))

    def draw(self, rng, effects, shared):
        self.y = rng.logistic(size=self.z.shape) < np.matvec(self.x, effects) + shared * self.z

    def __call__(self, effects, shared):
        logits = np.matvec(self.x, effects) + shared * self.z
        residuals = self.y - special.expit(logits)
        by_group = special.log_expit(np.where(self.y, logits, -logits)).sum(axis=1)
        gradients = np.vecmat(residuals, self.x), (residuals * self.z).sum() - shared
        return Evaluation(effects, shared, by_group, -shared @ shared / 2, *gradients)

    def check(self, state):
        return self(state.effects, state.shared)


def z_scores(changes):
    """Compare the means of independent changes with zero, by name."""
    columns = {name: np.array([change[name] for change in changes]) for name in changes[0]}
    return {name: x.mean() / stats.sem(x) for name, x in columns.items() if x.any()}
