"""The jumps of one chain, for one vector of weights."""

import math

import numpy as np
from pymc.blocking import PointType

from pymc_simplex._sampler.jump_moves.curvature import curvature_in_weights
from pymc_simplex._sampler.jump_moves.kernels.moves import MOVES, jump
from pymc_simplex._sampler.jump_moves.kernels.refit import refit
from pymc_simplex._sampler.jump_moves.proposals import ProposalLearner
from pymc_simplex._sampler.jump_moves.target import Target

ACCEPTANCES = {f"{move}_acceptance": (float, ()) for move in MOVES}

# For most of tuning, a component is cut in two every so many draws, and left for NUTS to separate
# before the jumps resume. This finds clusters that no blind proposal would land on.
_CUT_EVERY = 12
_DRAWS_TO_SETTLE = 6
_SHARE_OF_TUNING_WITH_CUTS = 0.7
# The curvature takes K^2 / 2 evaluations.
_MOST_WEIGHTS_TO_REFIT = 500


def acceptance_rates(tally: np.ndarray) -> dict[str, float]:
    """Name the share accepted of each kind of move, which is NaN if none was tried."""
    rates = (accepted / tried if tried else math.nan for tried, accepted in tally.T.tolist())
    return dict(zip(ACCEPTANCES, rates, strict=True))


class Jumps:
    """Makes jumps, and learns what to propose during the first `tune` draws.

    Attributes
    ----------
    exploring_draws
        The number of draws that the search for proposals disturbs.
    tally
        The numbers of moves of each kind that the present draw has tried and accepted.
    """

    def __init__(
        self, target: Target, positions: np.ndarray, moves: int, tune: int, rng: np.random.Generator
    ) -> None:
        self._target, self._positions, self._moves = target, positions, moves
        self._tune, self._rng, self._draw = tune, rng, -1
        self._learner = ProposalLearner(target, positions, target.observations)
        self._curvature: np.ndarray | None = None
        self._costly_share = 0.5
        # Components without parameters of their own, as in a regression, are refitted and not cut.
        self._refits = positions.size == 0 and target.size <= _MOST_WEIGHTS_TO_REFIT
        self._refits &= target.observations > 0
        self.exploring_draws = int(tune * (_SHARE_OF_TUNING_WITH_CUTS if positions.size else 0.3))

    def compile(self, x: np.ndarray) -> None:
        """Compile the kernels, so that chains in other processes need not."""
        self._allowed, self.tally = np.ones(self._target.size, bool), np.zeros((2, len(MOVES)))
        self._curvature = np.eye(self._target.size) if self._refits else None
        self._attempt(x, 0)

    def begin_draw(self, x: np.ndarray, point: PointType) -> None:
        """Do a draw's share of the tuning, which may change `x`."""
        self._draw += 1
        self._allowed = self._target.access.log_prior(point) > -np.inf
        self.tally, self._is_settling = np.zeros((2, len(MOVES))), False
        if self._draw >= self._tune or self._moves == 0:
            return
        if self._refits and self._draw in (self.exploring_draws // 3, self.exploring_draws):
            self._curvature = curvature_in_weights(self._target, x)
        if self._positions.size:
            self._learner.learn(x, self._rng)
            phase = self._draw % _CUT_EVERY if self._draw < self.exploring_draws else _CUT_EVERY
            self._is_settling = phase < _DRAWS_TO_SETTLE
            if phase == 0:
                self._cut(x)

    def attempt(self, x: np.ndarray) -> int:
        """Attempt a round of jumps on `x`, and return about how many evaluations they cost."""
        return self._attempt(x, self._moves) if self._moves and not self._is_settling else 0

    def _attempt(self, x: np.ndarray, moves: int) -> int:
        logp, proposals = self._target.logp.address, self._learner.proposals
        jump(logp, x, self._positions, self._allowed, proposals, moves, self.tally, self._rng)
        if self._curvature is None:
            return moves
        # Many refits fail before they cost an evaluation. Tuning finds how many can be afforded.
        refits = math.ceil(2 * moves / max(self._costly_share, 0.1))
        evaluations = refit(logp, x, self._curvature, refits, self._rng)
        if self._draw < self._tune and refits:
            self._costly_share += 0.05 * (evaluations / refits - self._costly_share)
        return moves + evaluations

    def _cut(self, x: np.ndarray) -> None:
        """Give half of a component to a copy of it, if a label is free. Not a reversible move."""
        cut, weights = x.copy(), x[: self._target.size]
        old, new = self._rng.choice(len(weights), p=weights / weights.sum()), weights.argmin()
        cut[old] = cut[new] = weights[old] / 2
        cut[self._positions[new]] = x[self._positions[old]] + 1e-6  # an order allows no ties
        if weights[new] == 0 and np.isfinite(self._target.logp(cut)[0]):
            x[:] = cut
