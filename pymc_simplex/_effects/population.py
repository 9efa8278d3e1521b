"""The moves of the population: given the groups' vectors, and carrying those vectors along.

The first kind mixes well where a group's rows say much, and the second where they say little.
Alternating them serves both cases (Yu and Meng 2011).
"""

import numpy as np
import scipy.linalg
from scipy.special import digamma, gammaln
from scipy.stats import dirichlet

from pymc_simplex._effects.groups import Groups, Segments
from pymc_simplex._effects.hamiltonian import Hamiltonian
from pymc_simplex._effects.kernels import posterior_roots
from pymc_simplex._effects.likelihood import Evaluation
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._sampler.engine.chain import Chain
from pymc_simplex._sampler.engine.sweep import Schedule

SCHEDULE = Schedule(sweeps=3, births=4, splits=2)


class Population:
    """The segments, in a chain of the Gaussian family whose rows are the groups' vectors.

    All is in units of the prior's scale, and the covariates are standardised, so every mean and
    every slope is standard normal under the prior.
    """

    def __init__(self, prior: GaussianPrior, covariates: np.ndarray) -> None:
        self.prior, self.covariates, self.schedule = prior, covariates, SCHEDULE
        self.slopes = np.zeros((covariates.shape[1], len(prior.scale)))
        # Half a turn overshoots the conditional mean, which doubles the distance (Adler 1981).
        self.steps = Hamiltonian(turn=np.pi)

    def start(self, rng: np.random.Generator, groups: Groups, log_count_prior: np.ndarray) -> None:
        """Begin again from k-means on the present vectors, with the most segments allowed."""
        rows = self._rows(groups) * self.prior.scale
        self.chain = Chain(self.prior, rows, len(log_count_prior))
        self.chain.set_count_prior(log_count_prior)
        most = min(int(np.flatnonzero(log_count_prior > -np.inf)[-1]) + 1, len(rows))
        self.chain.start_from(rng, self.prior.start(rng, self.chain.family, rows, most))
        self.draw_segments(rng, groups)

    def join_closest(
        self, rng: np.random.Generator, groups: Groups, log_count_prior: np.ndarray
    ) -> None:
        """Join two segments by Ward's rule, in a new chain. This is no exact move."""
        old, self.chain = self.chain, Chain(self.prior, self.chain.data, len(log_count_prior))
        self.chain.move_to(old.count, old.weights, old.arrays)
        weights, means, precisions, _ = self.segments()
        # Distances are in the covariance of a group's own estimate, inverse(P) + inverse(H).
        precision, information = precisions[weights.argmax()], groups.curvature.information.mean(0)
        metric = information @ np.linalg.solve(information + precision, precision)
        firsts, seconds = np.triu_indices(len(weights), 1)
        gaps = means[firsts] - means[seconds]
        closest = np.argmin(
            np.vecdot(gaps @ metric, gaps) / (1 / weights[firsts] + 1 / weights[seconds])
        )
        pair = first, second = [firsts[closest], seconds[closest]]
        means[first] = np.average(means[pair], axis=0, weights=weights[pair])
        weights[first] += weights[second]
        for array in (weights, means, self.chain.arrays["whitener"][: len(weights)]):
            array[second] = array[-1]
        self.chain.count -= 1
        self.chain.set_count_prior(log_count_prior)
        self.draw_segments(rng, groups)

    def segments(self) -> Segments:
        on, arrays = slice(self.chain.count), self.chain.arrays
        precisions = arrays["whitener"][on].mT @ arrays["whitener"][on]
        return Segments(self.chain.weights[on], arrays["mean"][on], precisions, self.offsets())

    @property
    def shape(self) -> float:
        """The shape of the covariances' inverse Wishart prior, which grows as they are alike."""
        return self.prior.least_shape + self.chain.arrays["pooling"][0]

    def typical_covariance(self) -> np.ndarray:
        rate = self.chain.arrays["rate"]  # The engine keeps only its lower triangle.
        return (np.tril(rate) + np.tril(rate, -1).T) / self.shape

    def set_covariances(self, covariances: np.ndarray, typical: np.ndarray) -> None:
        whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
        self.chain.arrays["whitener"][: len(whiteners)] = whiteners
        self.chain.arrays["rate"][:] = self.shape * typical

    def offsets(self) -> np.ndarray:
        return self.covariates @ self.slopes

    def draw_segments(self, rng: np.random.Generator, groups: Groups) -> None:
        """Draw the count, the segments and the labels, given the vectors."""
        n_groups = len(groups.labels)
        self.chain.family.rows.columns[:, :n_groups] = self._rows(groups).T
        self.chain.advance(rng, self.schedule)
        groups.labels = self.chain.state.partition.labels[:n_groups].astype(np.int64)

    def draw_slopes(self, rng: np.random.Generator, groups: Groups) -> None:
        """Draw the slopes and the means together, in a regression of the vectors."""
        _, means, precisions, _ = self.segments()
        design = self._design(groups)
        precision = np.eye(design.shape[1] * means.shape[1])
        for k, own in enumerate(precisions):
            precision += np.kron(design[groups.labels == k].T @ design[groups.labels == k], own)
        shift = design.T @ np.matvec(precisions[groups.labels], groups.state.effects)
        factor = np.linalg.cholesky(precision)
        noisy = shift.ravel() + factor @ rng.standard_normal(len(factor))
        coefficients = scipy.linalg.cho_solve((factor, True), noisy).reshape(shift.shape)
        means[:], self.slopes = np.split(coefficients, [len(means)])

    def carry_vectors(self, rng: np.random.Generator, groups: Groups) -> None:
        """Move the means, the slopes and the covariances, with the standardised vectors fixed.

        Let `F' F` be the typical covariance. A vector is `mean + x slopes + u F`.
        With u and each `inverse(F') covariance inverse(F)` fixed, this is a regression on the
        labels, x and u, in which F has the prior of the square root of a Wishart matrix,

            |F|^(2 hyper_shape - D) exp(-hyper_shape * sum over i, j of sharpness[j] F[i, j]^2).
        """
        start, (_, means, precisions, _) = groups.state, self.segments()
        size, root = means.shape[1], np.linalg.cholesky(self.typical_covariance()).T
        white = (self._rows(groups) - means[groups.labels]) @ np.linalg.inv(root)
        # Any rotation of F will do. This one makes the regressors orthogonal, and each has a mass.
        rotation = np.linalg.eigh(white.T @ white)[1]
        design = np.hstack([self._design(groups), white @ rotation])
        coefficients = np.vstack([means, self.slopes, rotation.T @ root])
        prior_precisions, power = np.ones(coefficients.shape), 2 * self.prior.hyper_shape - size
        prior_precisions[-size:] = 2 * self.prior.hyper_shape * self.chain.arrays["sharpness"]
        masses = np.tensordot(design.T**2, groups.curvature.information, 1)
        masses += prior_precisions[..., None] * np.eye(size)
        roots = np.linalg.inv(np.linalg.cholesky(masses))

        def coefficients_at(position: np.ndarray) -> np.ndarray:
            return coefficients + np.vecmat(position.reshape(-1, size), roots)

        def evaluate(position: np.ndarray) -> Evaluation:
            return groups.likelihood(design @ coefficients_at(position), start.shared)

        def target(position: np.ndarray, at: Evaluation) -> tuple[np.ndarray, np.ndarray]:
            here = coefficients_at(position)
            log_determinant = np.linalg.slogdet(here[-size:])[1]
            log_prior = power * log_determinant - (prior_precisions * here**2).sum() / 2
            gradient = design.T @ at.gradient - prior_precisions * here
            if np.isfinite(log_determinant):
                gradient[-size:] += power * np.linalg.inv(here[-size:]).T
            return at.total + log_prior, np.matvec(roots, gradient).ravel()

        is_accepted, position, end = self.steps.move(
            rng, start, evaluate, target, coefficients.size
        )
        if is_accepted:
            groups.state = end
            means[:], self.slopes, new = np.split(coefficients_at(position), [len(means), -size])
            change = np.linalg.solve(coefficients[-size:], new)
            self.set_covariances(change.T @ np.linalg.solve(precisions, change), new.T @ new)

    def complexity(self, groups: Groups) -> float:
        """Return a number whose posterior mean is about the posterior's divergence from the prior.

        The mean log-likelihood less that divergence is the log of the evidence. By Laplace's
        method, a parameter adds half of `log(1 + information) + square - 1`, in its prior's units.
        """
        _, means, precisions, _ = self.segments()
        (count, size), shape = means.shape, self.shape
        members, whiteners = np.eye(count)[groups.labels].T, self.chain.arrays["whitener"][:count]
        sizes = members.sum(axis=1)[:, None]
        roots = posterior_roots(groups.curvature.information, precisions, groups.labels)
        # How many groups' worth of information a segment has, along each of its own axes.
        doubts = whiteners @ np.tensordot(members, roots.mT @ roots, 1) @ whiteners.mT
        seen = sizes[..., None] * np.eye(size) - doubts
        information = whiteners.mT @ seen @ whiteners
        total = np.linalg.slogdet(np.eye(size) + information)[1].sum()
        total += (means**2 - 1).sum()
        # An entry of a covariance needs both its axes seen. The typical one gets what is left over.
        axes, (rows, columns) = np.linalg.eigvalsh(seen), np.triu_indices(size)
        entries = axes[:, rows] * axes[:, columns] / np.maximum(sizes, 1) / (2 * shape)
        left_over = shape / self.prior.hyper_shape * (entries / (1 + entries)).sum(axis=0)
        total += np.log1p(entries).sum() + np.log1p(left_over).sum()
        ratios = np.linalg.eigvalsh(whiteners @ self.typical_covariance() @ whiteners.mT)
        expected = np.log(shape) - digamma(shape - np.arange(size) / 2)
        total = total / 2 + shape * (ratios - 1 - np.log(ratios) - expected).sum()
        # The weights have the prior density (count - 1)!, and the segments come in any order.
        return total - dirichlet.entropy(1 + sizes[:, 0]) - gammaln(count) - gammaln(count + 1)

    def _rows(self, groups: Groups) -> np.ndarray:
        return groups.state.effects - self.offsets()

    def _design(self, groups: Groups) -> np.ndarray:
        return np.hstack([np.eye(self.chain.count)[groups.labels], self.covariates])
