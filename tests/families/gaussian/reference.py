"""The model of Gaussian components in NumPy and SciPy, for `tests.families.checks`."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from pymc_simplex._families.gaussian.kernels.priors import POOLING_SPREAD
from pymc_simplex._families.gaussian.kernels.rate import SHARPNESS_PRIOR
from pymc_simplex._families.gaussian.prior import GaussianPrior


def fixed_prior(features, covariance_type, floor, sharpness=1.0):
    """A prior of the published kind. Clusters must overlap for a fault in a jump to show."""
    is_spherical = covariance_type == "spherical"
    extra = (features - 1) / 2 if covariance_type in ("full", "tied") else 0
    return GaussianPrior(
        covariance_type,
        is_vector=False,
        centre=np.arange(features) - 1.0,
        scale=np.full(features, 2.0) if is_spherical else 2.0 + np.arange(features),
        least_shape=2.5 + extra,
        hyper_shape=0.5 + extra,
        sharpness=sharpness,
        learns_sharpness=False,
        floors=np.outer([floor, 0], np.ones(1 if is_spherical else features)),
        typical_pooling=0.0,
        mean_variances=np.ones(1),
        log_variance_probabilities=np.zeros((features, 1)),
    )


def adaptive_prior(features, covariance_type, mean_variance=0.02):
    """A prior that learns what the default does in many features. One column is always relevant."""
    prior = fixed_prior(features, covariance_type, 0, sharpness=100.0)
    irrelevant = np.where(np.arange(features)[:, None] == 1, [0, -np.inf], np.log([0.6, 0.4]))
    return replace(
        prior,
        hyper_shape=prior.hyper_shape + 1,
        learns_sharpness=prior.has_matrices,
        floors=np.outer([2e-3, 3e-4], np.ones(prior.floors.shape[1])),
        typical_pooling=2.0 * features * (covariance_type != "tied"),
        mean_variances=mean_variance * np.array([1, 0.02]),
        log_variance_probabilities=irrelevant,
    )


@dataclass(frozen=True)
class GaussianReference:
    prior: GaussianPrior
    pooling_spread: float = POOLING_SPREAD
    sharpness_prior: tuple = SHARPNESS_PRIOR

    @property
    def gaps(self):
        gaps = np.zeros((7, len(self.prior.scale)))
        gaps[[4, 5, 6, 6], [0, 1, 0, -1]] = np.nan
        return gaps

    def _laws(self, variables):
        """Return the precisions' shape, and the diagonals of the floor and of the rate's rate."""
        prior, pooling = self.prior, variables.get("pooling", 0)
        shape, squares = prior.least_shape + pooling, prior.scale[: prior.floors.shape[1]] ** 2
        hyper_rate = prior.hyper_shape / shape * variables.get("sharpness", prior.sharpness)
        return shape, (prior.floors[0] + prior.floors[1] * pooling) * squares, hyper_rate / squares

    def draw_parameters(self, rng, cap):
        prior, size, variables = self.prior, len(self.prior.scale), {}
        if prior.typical_pooling:
            pooling = rng.lognormal(np.log(prior.typical_pooling), self.pooling_spread)
            variables["pooling"] = np.array(pooling)
        if prior.learns_sharpness:
            a, b = self.sharpness_prior
            variables["sharpness"] = rng.gamma(a, 1 / b, size)
        options = rng.multinomial(1, np.exp(prior.log_variance_probabilities))
        deviations = prior.scale * np.sqrt(options @ prior.mean_variances)
        variables["mean"] = rng.normal(prior.centre, deviations, (cap, size))
        shape, floor, hyper_rate = self._laws(variables)
        if prior.has_matrices:
            rate = stats.wishart.rvs(2 * prior.hyper_shape, np.diag(0.5 / hyper_rate), 1, rng)
            distinct = 1 if prior.covariance_type == "tied" else cap
            covariance = stats.invwishart.rvs(2 * shape, 2 * (rate + np.diag(floor)), distinct, rng)
            if size == 1:  # SciPy drops the axes.
                rate, covariance = np.reshape(rate, (1, 1)), np.reshape(covariance, (-1, 1, 1))
        else:
            rate = rng.gamma(prior.hyper_shape, 1 / hyper_rate)
            covariance = (rate + floor) / rng.standard_gamma(shape, (cap, len(rate)))
            if prior.covariance_type == "spherical":
                rate, covariance = rate.reshape(()), covariance[:, 0]
        return variables | {"rate": rate, "covariance": covariance}

    def log_prior(self, variables):
        prior, rate, covariance = self.prior, variables["rate"], variables["covariance"]
        deviations = np.outer(prior.scale, np.sqrt(prior.mean_variances))
        by_option = stats.norm.logpdf((variables["mean"] - prior.centre)[..., None], 0, deviations)
        total = special.logsumexp(by_option.sum(0) + prior.log_variance_probabilities, 1).sum()
        if prior.typical_pooling:
            law = stats.lognorm(self.pooling_spread, scale=prior.typical_pooling)
            total += law.logpdf(variables["pooling"])
        if prior.learns_sharpness:
            a, b = self.sharpness_prior
            total += stats.gamma.logpdf(variables["sharpness"], a, scale=1 / b).sum()
        shape, floor, hyper_rate = self._laws(variables)
        if not prior.has_matrices:
            total += stats.gamma.logpdf(rate, prior.hyper_shape, scale=1 / hyper_rate).sum()
            return total + stats.invgamma.logpdf(covariance, shape, scale=rate + floor).sum()
        total += stats.wishart.logpdf(rate, 2 * prior.hyper_shape, np.diag(0.5 / hyper_rate))
        law = stats.invwishart(2 * shape, 2 * (rate + np.diag(floor)))
        return total + sum(map(law.logpdf, covariance.reshape(-1, *rate.shape)))

    def factors(self, variables):
        """Return the Cholesky factor of each component's covariance matrix."""
        (cap, size), covariance = variables["mean"].shape, variables["covariance"]
        if not self.prior.has_matrices:
            covariance = covariance.reshape(cap, -1, 1) * np.eye(size)
        return np.linalg.cholesky(covariance) + np.zeros((cap, 1, 1))

    def draw_rows(self, rng, variables, labels):
        means = variables["mean"][labels]
        return means + np.matvec(self.factors(variables)[labels], rng.normal(size=means.shape))

    def statistics(self, variables, weights, row):
        prior, on, factors = self.prior, weights > 0, self.factors(variables)
        means, rate = (variables["mean"] - prior.centre) / prior.scale, variables["rate"]
        rate = rate if prior.has_matrices else np.diag(rate.ravel())
        log_spreads = np.log(factors.diagonal(axis1=1, axis2=2))
        residuals = np.linalg.solve(factors[on], (row - variables["mean"][on])[..., None])
        log_pooling = np.log(variables.get("pooling", 1) / (prior.typical_pooling or 1))
        return {
            "squared means": (means[on] ** 2).mean(),
            "weighted squared means": weights @ (means**2).mean(1),
            "spare squared mean": (means[-1] ** 2).mean(),
            "log spread": log_spreads[on].mean(),
            "weighted last log spread": weights @ log_spreads[:, -1],
            "spare log spread": log_spreads[-1, 0],
            "unlikeness": log_spreads.std(axis=0).mean() * (prior.covariance_type != "tied"),
            "tilt": np.arctan(factors[0, -1, 0] / factors[0, -1, -1]) ** 2,
            "log rate": np.linalg.slogdet(rate)[1],
            "log first rate": np.log(rate[0, 0]),
            "log pooling": log_pooling,
            "squared log pooling": log_pooling**2,
            "log sharpness": np.log(variables.get("sharpness", 1)).mean(),
            "fit to a row": np.log((residuals**2).sum((1, 2)).min()),
        }

    def log_evidence(self, data, partitions):
        """The prior must be a fixed one, and full and tied covariances need one feature."""
        columns = ((data - self.prior.centre) / self.prior.scale).T
        groups = [columns] if self.prior.covariance_type == "spherical" else columns[:, None]
        return sum(self._log_evidence(group, partitions) for group in groups)

    def _log_evidence(self, columns, partitions):
        """Integrate out the means exactly, and a variance and its rate on grids."""
        prior, blocks = self.prior, set(itertools.chain(*partitions))
        precision, rate = np.exp(np.arange(-12, 22, 0.2)), np.exp(np.arange(-90, 3, 0.25))
        hyper_scale = prior.least_shape / prior.hyper_shape / prior.sharpness
        rate_weights = 0.25 * rate * stats.gamma.pdf(rate, prior.hyper_shape, scale=hyper_scale)
        law = stats.gamma(prior.least_shape, scale=1 / (rate + prior.floors[0, 0])[:, None])
        precision_weights = 0.2 * precision * law.pdf(precision)

        def likelihood(block):
            log_density = np.zeros_like(precision)
            for column in columns:
                x = column[list(block)]
                x = x[~np.isnan(x)]
                shrunk = x @ x - x.sum() ** 2 * precision / (1 + len(x) * precision)
                log_density += len(x) * np.log(precision / (2 * np.pi)) - precision * shrunk
                log_density -= np.log1p(len(x) * precision)
            return np.exp(log_density / 2)

        if prior.covariance_type == "tied":
            weights, table = rate_weights @ precision_weights, {b: likelihood(b) for b in blocks}
        else:
            weights, table = rate_weights, {b: precision_weights @ likelihood(b) for b in blocks}
        return np.log([weights @ np.prod([table[b] for b in p], axis=0) for p in partitions])
