"""The error of the correlated probit's log-probability with five to twenty options.

The reference is GHK with sorted variables and minimax tilting (Botev 2017) on Sobol points. With
`--fit`, the script fits the weights of the correction to other cases, and prints them.

    python benchmarks/probit_accuracy.py [--cases 12] [--fit]
"""

import argparse

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special, stats

from pymc_simplex._perturbed.correction_weights import WEIGHTS, list_edges
from pymc_simplex._perturbed.kernels.correlated import correlated_probit

OPTIONS = (5, 6, 8, 12, 20)


def wishart(rng, options, degrees):
    root = rng.normal(size=(options, degrees))
    return root @ root.T


def factors(rng, options):
    return wishart(rng, options, rng.integers(1, 4)) + np.diag(rng.uniform(0.2, 1, options))


def nests(rng, options, strongest):
    nest = rng.integers(rng.integers(2, 5), size=options)
    shared = rng.uniform(strongest / 2, strongest, 4)[nest] * (nest[:, None] == nest)
    return np.where(np.eye(options), 1, shared)


COVARIANCES = {
    "independent": lambda rng, options: np.diag(rng.lognormal(0, 0.7, options)),
    "default prior": lambda rng, options: wishart(rng, options, 2 * options - 2),
    "uniform prior": lambda rng, options: wishart(rng, options, options),
    "factors": factors,
    "neighbours, to 0.9": lambda rng, options: linalg.toeplitz(
        rng.uniform(0.3, 0.9) ** np.arange(options)
    ),
    "nests, to 0.9": lambda rng, options: nests(rng, options, 0.9),
    "nests, to 0.99": lambda rng, options: nests(rng, options, 0.99) ** rng.uniform(0.1, 1),
}


def hazard(z):
    return np.exp(stats.norm.logpdf(z) - special.log_ndtr(z))


def tightest_first(bounds, covariance):
    order = []
    for _ in bounds:
        waiting = [j for j in range(len(bounds)) if j not in order]
        order.append(i := min(waiting, key=lambda j: bounds[j] / np.sqrt(covariance[j, j])))
        loading = covariance[i] / np.sqrt(covariance[i, i])
        bounds = bounds + loading * hazard(bounds[i] / loading[i])
        covariance = covariance - np.outer(loading, loading)
    return order


def reference(x, covariance, choice, points):
    differences = np.delete(np.eye(len(x)) - np.eye(len(x))[choice], choice, axis=0)
    bounds, covariance = -differences @ x, differences @ covariance @ differences.T
    order = tightest_first(bounds, covariance)
    factor = np.linalg.cholesky(covariance[np.ix_(order, order)])
    bounds, size = bounds[order] / np.diag(factor), len(order)
    slopes = factor / np.diag(factor)[:, None] - np.eye(size)

    def saddle(both):
        point, tilt = both.reshape(2, size)
        pull = hazard(bounds - slopes @ point - tilt)
        return np.r_[tilt + slopes.T @ pull, tilt - point - pull]

    tilt = optimize.root(saddle, np.zeros(2 * size)).x[size:]
    draws, log_weights = np.zeros((size, len(points))), 0
    for i in range(size):
        log_mass = special.log_ndtr(bounds[i] - slopes[i] @ draws - tilt[i])
        draws[i] = tilt[i] + special.ndtri_exp(log_mass + np.log(points[:, i]))
        log_weights = log_weights + log_mass + tilt[i] * (tilt[i] / 2 - draws[i])
    return special.logsumexp(log_weights) - np.log(len(points))


def simulate(cases, seed):
    """Yield a label, a problem and its answer. The option is any, however unlikely."""
    rng = np.random.default_rng(seed)
    for options in OPTIONS:
        points = stats.qmc.Sobol(options - 1, seed=rng).random(2**14) + 2.0**-31
        for kind, build in COVARIANCES.items():
            for _ in range(cases):
                covariance = build(rng, options)
                spread = rng.choice([0.1, 0.5, 1, 2]) * np.sqrt(np.diag(covariance).mean())
                problem = spread * rng.normal(size=options), covariance, rng.integers(options)
                yield (kind, options), problem, reference(*problem, points)


def ours(problem, weights):
    x, covariance, choice = (np.asarray(part)[None] for part in problem)
    return correlated_probit(x, covariance, choice, np.array([False]), list_edges(weights))[0][0]


def fit(simulated):
    """Minimise the fourth power of the error over its target, as a stand-in for the worst."""
    terms, gaps = [], []
    for (kind, options), problem, answer in simulated:
        target = (2e-3 if options <= 8 else 1e-2) * (2 if kind == "nests, to 0.99" else 1)
        plain = ours(problem, dict.fromkeys(WEIGHTS, 0.0))
        terms.append([(ours(problem, {c: 1e-7}) - plain) * 1e7 / target for c in WEIGHTS])
        gaps.append((answer - plain) / target)
    start = np.linalg.lstsq(terms, gaps)[0]
    weights = optimize.least_squares(lambda w: (terms @ w - gaps) ** 2, start, x_scale="jac").x
    return {cycle: float(f"{weight:.5g}") for cycle, weight in zip(WEIGHTS, weights, strict=True)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=12, help="for each covariance and size")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    if arguments.fit:
        print(fit(simulate(60, seed=0)))
    else:
        errors = pd.DataFrame(
            [
                (*label, abs(ours(problem, WEIGHTS) - answer))
                for label, problem, answer in simulate(arguments.cases, seed=1)
            ],
            columns=["covariance", "options", "error"],
        )
        for summary in ("median", "max"):
            table = errors.pivot_table("error", "covariance", "options", summary, sort=False)
            print(f"\n{summary} error\n{table.to_string(float_format='{:.1e}'.format)}")
