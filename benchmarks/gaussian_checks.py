"""Checks that the Gaussian mixture's sampler is exact, at any length. The tests run short ones.

Each returns z-scores by name, which are about standard normal if the sampler is right. The
reference side uses NumPy and SciPy alone.
"""

import dataclasses
import itertools

import numpy as np
from pymc_simplex._families.gaussian.chain import Chain, Schedule
from pymc_simplex._families.gaussian.table import read_table
from scipy import special, stats

from pymc_simplex._families.gaussian.prior import scale_prior

COUNT_PRIOR = np.array([0.1, 0.3, 0.15, 0.05, 0.4])
# Many tries of one move outweigh the others, which would otherwise hide a fault in it.
SCHEDULES = {
    "all moves": Schedule(sweeps=2, births=4, splits=2, visits=40),
    "births": Schedule(sweeps=1, births=20, splits=0, visits=0),
    "splits": Schedule(sweeps=1, births=0, splits=12, visits=0),
}


def unit_prior(features, covariance_type, floor, breadth=1):
    """The prior for data with centre 0 and range 1, with variances `breadth` times the usual.

    Simulated clusters must overlap for a fault in a jump to show, which takes a greater breadth.
    """
    table = read_table(np.random.default_rng(0).normal(size=(10, features)))
    ones = np.ones(features)
    law = scale_prior(table, covariance_type, "malsiner-walli")
    return dataclasses.replace(
        law, centre=0 * ones, scale=ones, floor=floor * ones, hyper_rate=law.hyper_rate / breadth
    )


def new_chain(prior, data, count_prior, sabotage=None):
    chain = Chain(prior, data, len(count_prior))
    with np.errstate(divide="ignore"):
        chain.set_count_prior(np.log(count_prior))
    if sabotage:
        sabotage(chain)
    return chain


def partitions(rows):
    if not rows:
        yield []
        return
    for rest in partitions(rows[1:]):
        yield [(rows[0],), *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], (rows[0], *block), *rest[i + 1 :]]


def _log_evidence(columns, blocks_of, prior, tied):
    """Integrate out the means exactly, and a variance and its rate on grids, for each partition."""
    precision, rate = np.exp(np.arange(-12, 22, 0.2)), np.exp(np.arange(-90, 3, 0.25))
    rate_weights = (
        0.25 * rate * stats.gamma.pdf(rate, prior.hyper_shape, scale=1 / prior.hyper_rate)
    )
    scales = 1 / (rate + prior.floor[0])[:, None]
    precision_weights = 0.2 * precision * stats.gamma.pdf(precision, prior.shape, scale=scales)

    def likelihood(block):
        log_density = np.zeros_like(precision)
        for column in columns:
            x = column[list(block)]
            x = x[~np.isnan(x)]
            shrunk = x @ x - x.sum() ** 2 * precision / (1 + len(x) * precision)
            log_density += len(x) * np.log(precision / (2 * np.pi)) - precision * shrunk
            log_density -= np.log1p(len(x) * precision)
        return np.exp(log_density / 2)

    given_precision = {block: likelihood(block) for block in set(itertools.chain(*blocks_of))}
    given_rate = {block: precision_weights @ value for block, value in given_precision.items()}
    weights, table = (
        (rate_weights @ precision_weights, given_precision) if tied else (rate_weights, given_rate)
    )
    return np.log([weights @ np.prod([table[b] for b in blocks], axis=0) for blocks in blocks_of])


def enumerate_posterior(data, prior, covariance_type, count_prior):
    """Return P(count), P(number of clusters) and the matrix of P(two rows share a cluster).

    Full and tied covariances need one feature.
    """
    size, counts = len(data), np.arange(1, len(count_prior) + 1)
    blocks_of = [p for p in partitions(list(range(size))) if len(p) <= len(count_prior)]
    groups = [data.T] if covariance_type == "spherical" else data.T[:, None]
    evidence = sum(_log_evidence(g, blocks_of, prior, covariance_type == "tied") for g in groups)
    on, filled, together = np.zeros(len(counts)), np.zeros(len(counts)), np.zeros((size, size))
    for blocks, log_evidence in zip(blocks_of, evidence, strict=True):
        # Ways to give the blocks labels, times the Dirichlet-multinomial probability of each.
        joint = count_prior * special.perm(counts, len(blocks)) / special.poch(counts, size)
        joint *= np.prod([special.factorial(len(b)) for b in blocks]) * np.exp(log_evidence)
        on += joint
        filled[len(blocks) - 1] += joint.sum()
        for block in blocks:
            together[np.ix_(block, block)] += joint.sum()
    return on / on.sum(), filled / on.sum(), together / on.sum()


def enumeration_scores(covariance_type, schedule, draws, seed, size=6, sabotage=None):
    """Compare a chain with the sum over all partitions. With two features, a cell is missing."""
    first = [-0.45, -0.38, -0.1, 0.05, 0.3, 0.42, 0.5, -0.2]
    second = [0.2, 0.1, -0.3, 0.0, 0.35, 0.25, -0.1, 0.4]
    data = np.column_stack([first, second])[:size]
    data[-1, 1] = np.nan
    data = data[:, : 1 if covariance_type in ("full", "tied") else 2]
    prior, rng = unit_prior(data.shape[1], covariance_type, 0.005), np.random.default_rng(seed)
    on, filled, together = enumerate_posterior(data, prior, covariance_type, COUNT_PRIOR)

    chain = new_chain(prior, data, COUNT_PRIOR, sabotage)
    chain.disperse(rng)
    chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=100))
    record = np.empty((draws, 2 + size))
    for row in record:
        chain.advance(rng, SCHEDULES[schedule])
        row[:2], row[2:] = (chain.count, chain.filled), chain.rows.labels[:size]
    events = {f"count {k}": (record[:, 0] == k, p) for k, p in enumerate(on, 1)}
    events |= {f"{k} filled": (record[:, 1] == k, p) for k, p in enumerate(filled, 1)}
    for i, j in itertools.combinations(range(size), 2):
        events[f"rows {i}, {j} together"] = record[:, 2 + i] == record[:, 2 + j], together[i, j]
    return {name: _z(hits.reshape(50, -1).mean(1) - p) for name, (hits, p) in events.items()}


def _z(independent_errors):
    return independent_errors.mean() / stats.sem(independent_errors)


def draw_parameters(rng, prior, covariance_type, count_prior):
    """Draw weights, means, covariances and the rate from the prior."""
    cap, features = len(count_prior), len(prior.scale)

    def wishart(shape, rate, size):
        if covariance_type in ("full", "tied"):
            draws = stats.wishart.rvs(2 * shape, np.linalg.inv(2 * rate), size, random_state=rng)
            return np.reshape(draws, (size, features, features))
        gammas = rng.standard_gamma(shape, (size, features if covariance_type == "diag" else 1))
        return (gammas / rate.diagonal())[..., None] * np.eye(features)

    count = rng.choice(cap, p=count_prior) + 1
    weights = np.r_[rng.dirichlet(np.ones(count)), np.zeros(cap - count)]
    [rate] = wishart(prior.hyper_shape, prior.hyper_rate * np.eye(features), 1)
    distinct = 1 if covariance_type == "tied" else cap
    covariances = np.linalg.inv(wishart(prior.shape, rate + np.diag(prior.floor), distinct))
    covariances = np.broadcast_to(covariances, (cap, features, features))
    return weights, rng.normal(size=(cap, features)), covariances, rate


def draw_rows(rng, weights, means, factors, size):
    labels = np.searchsorted(weights.cumsum(), rng.random(size) * weights.sum())
    return means[labels] + np.matvec(factors[labels], rng.normal(size=(size, means.shape[1])))


def _features_of(chain, data):
    on, log_spreads = slice(chain.count), np.log(chain.factors.diagonal(axis1=1, axis2=2))
    residuals = np.linalg.solve(chain.factors[on], (data[0] - chain.means[on])[..., None])
    return {
        "count": chain.count,
        "one component": chain.count == 1,
        "largest weight": chain.weights.max(),
        "squared means": (chain.means[on] ** 2).mean(),
        "weighted squared means": chain.weights @ (chain.means**2).mean(1),
        "log spread": log_spreads[on].mean(),
        "weighted last log spread": chain.weights @ log_spreads[:, -1],
        "spare log spread": log_spreads[-1, 0],
        "tilt": np.arctan(chain.factors[0, -1, 0] / chain.factors[0, -1, -1]) ** 2,
        "log rate": np.linalg.slogdet(np.tril(chain.rate) + np.tril(chain.rate, -1).T)[1],
        "log first rate": np.log(chain.rate[0, 0]),
        "fit to a row": np.log((residuals**2).sum((1, 2)).min()),
    }


def geweke_scores(covariance_type, schedule, replicates, seed, floor=0.02, sabotage=None):
    """Alternate new data and the sampler, from a prior draw: the joint law must not move.

    Each replicate starts afresh, so the changes in the test functions are independent.
    """
    rng, prior = np.random.default_rng(seed), unit_prior(3, covariance_type, floor, breadth=40)
    pattern = np.zeros((7, 3))
    pattern[4, 0] = pattern[5, 1] = pattern[6, 0] = pattern[6, 2] = np.nan
    chain, changes = new_chain(prior, pattern, COUNT_PRIOR, sabotage), []
    for _ in range(replicates):
        weights, means, covariances, chain.rate = draw_parameters(
            rng, prior, covariance_type, COUNT_PRIOR
        )
        chain.weights[:], chain.means[:] = weights, means
        chain.factors[:], chain.count = np.linalg.cholesky(covariances), np.count_nonzero(weights)
        for turn in range(6):
            data = draw_rows(rng, chain.weights, chain.means, chain.factors, len(pattern))
            if turn == 0:
                before = _features_of(chain, data)
            chain.rows.columns[:, : len(data)] = np.nan_to_num(data + pattern).T
            chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=4))
        changes.append([1.0 * v - before[name] for name, v in _features_of(chain, data).items()])
    varying = zip(before, np.transpose(changes), strict=True)
    return {name: _z(change) for name, change in varying if change.any()}


def calibration_scores(covariance_type, schedule, replicates, seed, size=20, sabotage=None):
    """Rank the true count among posterior draws, from dispersed starts: ranks must be uniform."""
    rng, prior = np.random.default_rng(seed), unit_prior(2, covariance_type, 1e-6, breadth=10)
    ranks, errors = np.empty(replicates), np.empty(replicates)
    for replicate in range(replicates):
        weights, means, covariances, _ = draw_parameters(rng, prior, covariance_type, COUNT_PRIOR)
        data = draw_rows(rng, weights, means, np.linalg.cholesky(covariances), size)
        chain = new_chain(prior, data, COUNT_PRIOR, sabotage)
        chain.disperse(rng)
        chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=200))
        counts = np.empty(9)
        for draw in range(len(counts)):
            chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=30))
            counts[draw] = chain.count
        truth = np.count_nonzero(weights)
        ranks[replicate] = (counts < truth).sum() + rng.integers((counts == truth).sum() + 1)
        errors[replicate] = counts.mean() - truth
    p_value = stats.chisquare(np.bincount(ranks.astype(int), minlength=10)).pvalue
    return {
        "uniform ranks": stats.norm.isf(p_value / 2),
        "mean rank": _z(ranks - 4.5),
        "mean error": _z(errors),
    }


def worst(scores):
    """Return the largest absolute z-score."""
    return np.max(np.abs(list(scores.values())))
