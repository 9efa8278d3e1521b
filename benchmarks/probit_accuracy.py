"""The error of the correlated probit's log-probability with five to twenty options.

The scores range from equal to ten standard deviations apart. Half of the choices are drawn from the
model, and half are any option, however unlikely. The reference is GHK with sorted variables and
minimax tilting (Botev 2017), on Sobol points that double until its standard error is small.

    python benchmarks/probit_accuracy.py [--cases 20] [--seed 0] [--options 5 6 8 9 12 20]
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import linalg, special, stats

import pymc_simplex as ps

SPREADS = (0, 0.1, 0.5, 1, 3, 10)


def wishart(rng, options, degrees):
    root = rng.normal(size=(options, degrees))
    return root @ root.T


def lkj(rng, options):
    covariance = wishart(rng, options, options + 1)
    return covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))


def rescaled(rng, covariance, log_sd):
    return covariance * np.outer(*[rng.lognormal(0, log_sd, len(covariance))] * 2)


def equicorrelated(rng, options, lowest):
    """Give the options unequal scales, without which their differences would be independent."""
    correlation = (-1 / (options - 1) if lowest else 1) * (1 - 10 ** rng.uniform(-4, -1))
    return rescaled(rng, np.where(np.eye(options), 1, correlation), 0.5)


def autoregressive(rng, options):
    correlation = rng.choice([-1, 1]) * (1 - 10 ** rng.uniform(-4, -1))
    order = rng.permutation(options)
    return linalg.toeplitz(correlation ** np.arange(options))[np.ix_(order, order)]


def nests(rng, options, weakest, strongest):
    nest = rng.integers(rng.integers(2, options), size=options)
    apart = 10 ** rng.uniform(*np.log10([1 - strongest, 1 - weakest]), options)
    return np.where(np.eye(options), 1, (1 - apart[nest]) * (nest[:, None] == nest))


def factors(rng, options, count):
    own = 10 ** rng.uniform(-4, -1) * rng.lognormal(0, 1, options)
    return wishart(rng, options, count) + np.diag(own)


def spectrum(rng, options):
    """Rotate eigenvalues that span up to eight orders of magnitude."""
    rotation = stats.ortho_group.rvs(options, random_state=rng)
    return rotation * 10 ** (-rng.uniform(1, 8) * rng.random(options)) @ rotation.T


def low_rank(rng, options):
    ridge = 10 ** rng.uniform(-8, -2) * np.eye(options)
    return wishart(rng, options, rng.integers(1, options - 1)) + ridge


def smooth_curve(rng, options):
    """Put the options at points of a Gaussian process."""
    places = rng.normal(0, rng.uniform(0.3, 2), (options, 1, rng.integers(1, 3)))
    distances = ((places - places.swapaxes(0, 1)) ** 2).sum(-1)
    return np.exp(-distances / 2) + 10 ** rng.uniform(-6, -2) * np.eye(options)


def near_copies(rng, options):
    original = rng.integers(options - 1, size=options)
    copies = wishart(rng, options, 2 * options)[np.ix_(original, original)]
    return copies + 10 ** rng.uniform(-7, -1) * wishart(rng, options, 2 * options)


COVARIANCES = {
    "default prior": lambda rng, k: wishart(rng, k, 2 * k - 2),
    "LKJ(1)": lkj,
    "Wishart, K - 1 degrees": lambda rng, k: wishart(rng, k, k - 1),
    "equicorrelated, to .9999": lambda rng, k: equicorrelated(rng, k, lowest=False),
    "equicorrelated, negative": lambda rng, k: equicorrelated(rng, k, lowest=True),
    "AR(1), to +-.9999": autoregressive,
    "nests, .5 to .95": lambda rng, k: nests(rng, k, 0.5, 0.95),
    "nests, .95 to .99999": lambda rng, k: nests(rng, k, 0.95, 0.99999),
    "one factor": lambda rng, k: factors(rng, k, 1),
    "two factors": lambda rng, k: factors(rng, k, 2),
    "three factors": lambda rng, k: factors(rng, k, 3),
    "unequal scales": lambda rng, k: rescaled(rng, lkj(rng, k), 2),
    "spread eigenvalues": spectrum,
    "low rank and a ridge": low_rank,
    "smooth curve": smooth_curve,
    "near copies": near_copies,
}


def normalized(covariance):
    """Give the contrasts a mean variance of one."""
    return covariance * (len(covariance) - 1) / np.trace(covariance - covariance.mean(0))


def tolerance(options):
    return 2e-3 if options <= 8 else 1e-2


def simulate(rng, build, options):
    """Return logits, a covariance and a choice."""
    covariance = normalized(build(rng, options))
    x = rng.choice(SPREADS) * rng.normal(size=options)
    winner = rng.multivariate_normal(x, covariance).argmax()
    return x, covariance, rng.choice([winner, rng.integers(options)])


def hazard(z):
    return np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))


def tightest_first(bounds, covariance):
    order = []
    for _ in bounds:
        waiting = [j for j in range(len(bounds)) if j not in order]
        order.append(i := min(waiting, key=lambda j: bounds[j] / np.sqrt(covariance[j, j])))
        loading = covariance[i] / np.sqrt(covariance[i, i])
        bounds = bounds + loading * hazard(bounds[i] / loading[i])
        covariance = covariance - np.outer(loading, loading)
    return order


def mean_and_variance(z):
    """Return those of a normal variable with the mean z, if it is cut off at zero."""
    mean, small = z + hazard(z), -1 / np.minimum(z, -100)
    far = small - 2 * small**3 + 10 * small**5, small**2 - 6 * small**4
    return np.where(z < -100, far, (mean, 1 - hazard(z) * mean))


def minimax_tilt(bounds, slopes):
    """Find the saddle point of the log weight by Newton's method, in each bound's mean slack.

    There the problem is concave, and behaves like one with a logarithmic barrier.
    """
    whitener = np.linalg.inv(np.eye(len(bounds)) + slopes)
    slack = np.maximum(bounds, 1)
    for _ in range(500):
        z = slack - 1 / slack
        for _ in range(5):
            mean, variance = mean_and_variance(z)
            z += (slack - mean) / variance
        hazards = hazard(z)
        root = np.sqrt(hazards * slack / variance)
        design = np.r_[whitener, np.diag(root)]
        wanted = np.r_[whitener @ (bounds - slack), np.sqrt(hazards * variance / slack)]
        q, r = np.linalg.qr(design)
        step = linalg.solve_triangular(r, q.T @ wanted)
        if np.linalg.norm(q.T @ wanted) < 1e-3:
            break
        slack += step / max(1, 2 * (-step / slack).max())
    return -slopes.T @ hazards


@cache
def sobol_sets(size, doublings):
    return np.array([stats.qmc.Sobol(size, rng=i).random_base2(doublings).T for i in range(8)])


def reference(x, covariance, choice, aim):
    """Return the log-probability and its standard error, which is below `aim` if it can be."""
    differences = np.delete(np.eye(len(x)) - np.eye(len(x))[choice], choice, axis=0)
    bounds, covariance = -differences @ x, differences @ covariance @ differences.T
    order = tightest_first(bounds, covariance)
    factor = np.linalg.cholesky(covariance[np.ix_(order, order)])
    bounds, size = bounds[order] / np.diag(factor), len(order)
    slopes = factor / np.diag(factor)[:, None] - np.eye(size)
    tilt = minimax_tilt(bounds, slopes)
    for doublings in (10, 12, 14, 16):
        points = sobol_sets(size, doublings) + 2.0**-31
        draws, log_weights = np.zeros(points.shape), 0
        for i in range(size):
            log_mass = special.log_ndtr(bounds[i] - slopes[i] @ draws - tilt[i])
            draws[:, i] = tilt[i] + special.ndtri_exp(log_mass + np.log(points[:, i]))
            log_weights = log_weights + log_mass + tilt[i] * (tilt[i] / 2 - draws[:, i])
        means = np.exp(log_weights - log_weights.max()).mean(1)
        if (error := stats.sem(means) / means.mean()) < aim:
            break
    return log_weights.max() + np.log(means.mean()), error


def compile_ours():
    x, covariance, choice = pt.vector(), pt.matrix(), pt.lscalar()
    log_p = pm.logp(ps.PerturbedCategorical.dist(x, pm.MvNormal.dist(0, covariance)), choice)
    return pytensor.function([x, covariance, choice], log_p)


def rounding_error(covariance, log_p):
    """Return how far the covariance's last digit can move a log-probability."""
    centring = np.eye(len(covariance)) - 1 / len(covariance)
    return (
        2.0**-52
        * abs(log_p * covariance).max()
        / np.linalg.eigvalsh(centring @ covariance @ centring)[1]
    )


def measure(cases, seed, sizes):
    ours = compile_ours()
    for options in sizes:
        rng = np.random.default_rng([seed, options])
        for kind, build in COVARIANCES.items():
            for problem in [simulate(rng, build, options) for _ in range(cases)]:
                exact, doubt = reference(*problem, aim=tolerance(options) / 15)
                doubt += rounding_error(problem[1], exact)
                yield kind, options, exact, doubt, abs(ours(*problem) - exact)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20, help="for each covariance and size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--options", type=int, nargs="+", default=[5, 6, 8, 9, 12, 20])
    arguments = parser.parse_args()
    results = pd.DataFrame(
        measure(arguments.cases, arguments.seed, arguments.options),
        columns=["covariance", "options", "logp", "doubt", "error"],
    )
    allowed = results["options"].map(tolerance)
    is_known = results["doubt"] < allowed / 4
    known, too_large = results[is_known], is_known & ~(results["error"] <= allowed)
    for summary in ("median", "max"):
        table = known.pivot_table(
            "error", "covariance", "options", summary, margins=True, sort=False
        )
        print(f"\n{summary} error\n{table.to_string(float_format='{:.1e}'.format)}")
    for rows, verdict in [(too_large, "are too large"), (~is_known, "have no precise reference")]:
        print(f"\n{rows.sum()} of {len(results)} errors {verdict}")
        if rows.any():
            print(results[rows].to_string())
