"""The moves that hold the population fixed: of each group alone, and of the shared parameters."""

from typing import Any, NamedTuple

import numpy as np

from pymc_simplex._effects.hamiltonian import Hamiltonian
from pymc_simplex._effects.kernels import posterior_roots, propose_segments
from pymc_simplex._effects.likelihood import Evaluation, Likelihood


class Segments(NamedTuple):
    """The segments that are on. In segment k, group i has the mean `means[k] + offsets[i]`."""

    weights: np.ndarray
    means: np.ndarray
    precisions: np.ndarray
    offsets: np.ndarray


class Curvature(NamedTuple):
    """A quadratic approximation of the log-likelihood, which only guides the proposals.

    That of a group is `linear' b - b' information b / 2`. `cross` and `shared` are the other blocks
    of the negative Hessian.
    """

    information: np.ndarray  # (groups, D, D)
    linear: np.ndarray  # (groups, D)
    cross: np.ndarray  # (groups, D, shared)
    shared: np.ndarray

    def log_likelihoods(self, effects: np.ndarray) -> np.ndarray:
        return np.vecdot(self.linear - np.matvec(self.information, effects) / 2, effects)


def measure_curvature(likelihood: Likelihood, at: Evaluation) -> Curvature:
    """Take differences of the gradient. One difference serves all the groups."""
    (n_groups, size), n_shared = at.effects.shape, len(at.shared)
    information, cross = np.empty((n_groups, size, size)), np.empty((n_groups, size, n_shared))
    shared = np.empty((n_shared, n_shared))
    for j, unit in enumerate(np.eye(size)):
        step = likelihood.difference * (1 + abs(at.effects[:, j, None]))
        moved = likelihood(at.effects + step * unit, at.shared)
        information[..., j] = (at.gradient - moved.gradient) / step
    for j, unit in enumerate(np.eye(n_shared)):
        step = likelihood.difference * (1 + abs(at.shared[j]))
        moved = likelihood(at.effects, at.shared + step * unit)
        cross[..., j] = (at.gradient - moved.gradient) / step
        shared[j] = (at.shared_gradient - moved.shared_gradient) / step
    information, cross, shared, gradient = (
        np.where(np.isfinite(x), x, 0) for x in (information, cross, shared, at.gradient)
    )
    information = _without_negative_part((information + information.mT) / 2)
    return Curvature(information, gradient + np.matvec(information, at.effects), cross, shared)


def _without_negative_part(matrices: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.maximum(values, 0)[..., None, :] @ vectors.mT


class Groups:
    """Every group's vector and segment, and the shared parameters, with the likelihood there."""

    def __init__(self, likelihood: Likelihood, effects: np.ndarray, shared: np.ndarray) -> None:
        self.likelihood, self.state = likelihood, likelihood(effects, shared)
        self.labels = np.zeros(len(effects), np.int64)
        self.curvature = measure_curvature(likelihood, self.state)
        self.own_steps, self.shared_steps = Hamiltonian((len(effects),)), Hamiltonian()

    def learn_curvature(self, share: float) -> None:
        """Blend in the curvature here. Its average over a posterior is the best normal fit."""
        pairs = zip(self.curvature, measure_curvature(self.likelihood, self.state), strict=True)
        self.curvature = Curvature(*(old + share * (new - old) for old, new in pairs))

    def draw_labels(self, rng: np.random.Generator, segments: Segments) -> None:
        """Draw each group's segment given its vector, as is needed after a change of population."""
        gaps = (self.state.effects - segments.offsets)[:, None] - segments.means
        squares = np.vecdot(gaps, np.matvec(segments.precisions, gaps))
        scores = (
            np.log(segments.weights) + (np.linalg.slogdet(segments.precisions)[1] - squares) / 2
        )
        self.labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)

    def change_segments(self, rng: np.random.Generator, segments: Segments) -> None:
        """Draw each group's segment with its vector summed out, and carry the vector along."""
        labels, end, _, corrections = self.propose(rng, segments, slice(None), self.labels)
        is_accepted = corrections > -rng.standard_exponential(len(labels))
        self.labels = np.where(is_accepted, labels, self.labels)
        self._accept(is_accepted, end)

    def propose(
        self, rng: np.random.Generator, segments: Segments, members: Any, labels: np.ndarray
    ) -> tuple[np.ndarray, Evaluation, np.ndarray, np.ndarray]:
        """Propose new labels and vectors for the groups that `members` indexes.

        Also return each member's approximate log-likelihood in each segment, and its correction:
        the log ratio of likelihood to approximation, at the new vector less that at the old. That
        is zero if the likelihood is normal.
        """
        weights, means, precisions, offsets = segments
        start, offsets, shifts = self.state, offsets[members], np.matvec(precisions, means)
        information = self.curvature.information[members]
        linear = self.curvature.linear[members] - np.matvec(information, offsets)
        constants = (np.linalg.slogdet(precisions)[1] - np.vecdot(shifts, means)) / 2
        with np.errstate(divide="ignore"):
            scores = constants + np.log(weights) + rng.gumbel(size=(len(labels), len(weights)))
        vectors, effects = start.effects[members] - offsets, start.effects.copy()
        labels, vectors, fits = propose_segments(
            information, linear, precisions, shifts, scores, labels, vectors
        )
        effects[members] = vectors + offsets
        end = self.likelihood(effects, start.shared)
        old, new = (x.by_group - self.curvature.log_likelihoods(x.effects) for x in (start, end))
        return labels, end, fits + constants, (new - old)[members]

    def evidence_terms(self, rng: np.random.Generator, segments: Segments) -> np.ndarray:
        """Return three rows from which to estimate each group's likelihood under the population.

        They are the log of its approximation, and the log ratio of likelihood to approximation both
        at the present vector and at a draw from the approximate posterior.
        """
        labels, _, terms, _ = self.propose(rng, segments, slice(None), self.labels)
        information, linear = self.curvature[:2]
        roots = posterior_roots(information, segments.precisions, labels)
        shifts = np.matvec(segments.precisions[labels], segments.means[labels] + segments.offsets)
        white = np.matvec(roots, linear + shifts) + rng.standard_normal(linear.shape)
        drawn = self.likelihood(np.vecmat(white, roots), self.state.shared)
        approximate = self.curvature.log_likelihoods
        total = np.logaddexp.reduce(terms + np.log(segments.weights), axis=1)
        ratios = (x.by_group - approximate(x.effects) for x in (self.state, drawn))
        return np.array([total + approximate(segments.offsets), *ratios])

    def move_vectors(self, rng: np.random.Generator, segments: Segments) -> None:
        """Run a trajectory for each group, whose mass is its approximate posterior precision."""
        start, log_prior = self.state, self._log_prior(segments)
        roots = posterior_roots(self.curvature.information, segments.precisions, self.labels)

        def evaluate(position: np.ndarray) -> Evaluation:
            return self.likelihood(start.effects + np.vecmat(position, roots), start.shared)

        def target(position: np.ndarray, at: Evaluation) -> tuple[np.ndarray, np.ndarray]:
            log_density, gradient = log_prior(at.effects)
            return at.by_group + log_density, np.matvec(roots, at.gradient + gradient)

        is_accepted, _, end = self.own_steps.move(rng, start, evaluate, target, roots.shape[-1])
        self._accept(is_accepted, end)

    def move_shared(self, rng: np.random.Generator, segments: Segments) -> None:
        """Run a trajectory for the shared parameters, in which every vector follows its mode.

        The vectors would otherwise pin any parameter that they can stand in for. The mass is the
        Schur complement, which is the precision with the vectors summed out.
        """
        start, log_prior, curvature = self.state, self._log_prior(segments), self.curvature
        roots = posterior_roots(curvature.information, segments.precisions, self.labels)
        white_cross = roots @ curvature.cross
        stacked = white_cross.reshape(-1, len(start.shared))
        root = _inverse_root(curvature.shared - stacked.T @ stacked)
        following = -(roots.mT @ white_cross).reshape(stacked.shape) @ root

        def evaluate(position: np.ndarray) -> Evaluation:
            effects = start.effects + (following @ position).reshape(start.effects.shape)
            return self.likelihood(effects, start.shared + root @ position)

        def target(position: np.ndarray, at: Evaluation) -> tuple[np.ndarray, np.ndarray]:
            log_density, gradient = log_prior(at.effects)
            force = at.shared_gradient @ root + (at.gradient + gradient).ravel() @ following
            return at.total + log_density.sum(), force

        is_accepted, _, end = self.shared_steps.move(rng, start, evaluate, target, len(root))
        if is_accepted:
            self.state = end

    def _log_prior(self, segments: Segments) -> Any:
        """Return the function that gives each group's log prior density and its gradient."""
        means = segments.means[self.labels] + segments.offsets
        precisions = segments.precisions[self.labels]

        def log_prior(effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            gradient = np.matvec(precisions, means - effects)
            return np.vecdot(gradient, effects - means) / 2, gradient

        return log_prior

    def _accept(self, is_accepted: np.ndarray, end: Evaluation) -> None:
        """Take some groups from `end`. The shared gradient is stale until `Likelihood.check`."""
        start = self.state
        self.state = start._replace(
            effects=np.where(is_accepted[:, None], end.effects, start.effects),
            by_group=np.where(is_accepted, end.by_group, start.by_group),
            gradient=np.where(is_accepted[:, None], end.gradient, start.gradient),
        )


def _inverse_root(precision: np.ndarray) -> np.ndarray:
    """Return R with `R R'` the inverse of a precision, which is made positive in any units."""
    diagonal = abs(precision.diagonal())
    units = np.where(diagonal > 0, diagonal, 1) ** -0.5
    values, vectors = np.linalg.eigh(units[:, None] * precision * units)
    return units[:, None] * vectors / np.sqrt(np.maximum(abs(values), 1e-6))
