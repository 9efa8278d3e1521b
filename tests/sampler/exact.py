"""A small Poisson mixture, and its posterior by summing over every assignment."""

import itertools

import arviz as az
import numpy as np
import pymc as pm
from scipy.special import gammaln, logsumexp

import pymc_simplex as ps

Y = np.array([0, 1, 3, 4, 9, 11])
PRIOR = np.array([0.4, 0.1, 0.2, 0.3])
SHAPE, RATE = 2.0, 0.5
QUIETLY = {"cores": 1, "quiet": True, "compute_convergence_checks": False, "random_seed": 0}
UNCOMPILED = {"mode": "FAST_COMPILE"}


def poisson_mixture(y=Y, prior=PRIOR, **options):
    w = ps.SparseWeights("w", prior)
    rate = pm.Gamma("rate", SHAPE, RATE, shape=len(PRIOR), **options)
    ps.SparseMixture("y", w, pm.Poisson.dist(rate), observed=y)
    return w


def poisson_evidence(members, y):
    sizes, sums = members.sum(1), y @ members
    evidence = gammaln(SHAPE + sums) - (SHAPE + sums) * np.log(RATE + sizes)
    return evidence + SHAPE * np.log(RATE) - gammaln(SHAPE)


def enumerated_posterior(y=Y, prior=PRIOR, log_evidence=poisson_evidence):
    """P(count | y), given each cluster's evidence from an array of assignments, rows, clusters."""
    evidence = []
    for count in range(1, len(prior) + 1):
        members = np.eye(count)[list(itertools.product(range(count), repeat=len(y)))]
        assignment = gammaln(count) - gammaln(count + len(y)) + gammaln(members.sum(1) + 1).sum(1)
        evidence.append(logsumexp(assignment + log_evidence(members, y).sum(1)))
    posterior = prior * np.exp(evidence - np.max(evidence))
    return posterior / posterior.sum()


def worst_z_score(weights, expected=None):
    """The largest error in a count's frequency, in Monte Carlo errors, which must be small."""
    counts, scores = np.atleast_2d((np.asarray(weights) > 0).sum(-1)), []
    for count, probability in enumerate(
        enumerated_posterior() if expected is None else expected, 1
    ):
        hits = (counts == count).astype(float)
        if probability == 0:
            assert not hits.any()
            continue
        error = np.sqrt(probability * (1 - probability) / az.ess(hits, method="mean"))
        assert error < 0.03
        scores.append(abs(hits.mean() - probability) / error)
    return max(scores)
