"""The PyMC step method that makes the jumps."""

import operator
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep
from pymc.util import RandomGenerator
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.jump_moves.moves import MOVES, State
from pymc_simplex._sampler.jump_moves.proposals import Proposals
from pymc_simplex._sampler.jump_moves.target import Target, find_components
from pymc_simplex._weights import WeightsAccess, is_sparse_weights

# In the first half of tuning, a component is cut in two every so many draws, and left for NUTS to
# pull apart before jumps resume. It finds clusters that no blind proposal would land on.
_CUT_EVERY = 12
_DRAWS_TO_SETTLE = 6


class JumpMoves(BlockedStep):
    """Add births, deaths, splits and merges of components to NUTS.

    Pass it as ``pm.sample(step=ps.JumpMoves(w))``. PyMC assigns its usual step methods to all the
    variables, and the jumps come on top. Each is accepted or rejected on the model's own log
    probability (Green 1995), so the posterior is exact for any priors and any likelihood. The
    parameters of each component, and the scales on which to propose them, are found for you.

    `sample_stats` gains ``birth_acceptance``, ``death_acceptance``, ``split_acceptance`` and
    ``merge_acceptance``: the share accepted in each draw, or NaN where none was attempted.

    Parameters
    ----------
    weights : TensorVariable
        The model's vector of `SparseWeights`.
    moves : int, default 40
        The jumps attempted in each draw. One costs an evaluation of the log probability.
    model : pymc.Model, optional
        By default, the model of the enclosing ``with`` block.
    compile_kwargs : dict, optional
        Passed on when the log probability is compiled, such as ``{"mode": "CVM"}``.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> with pm.Model():
    ...     w = ps.SparseWeights("w", shape=4)
    ...     rate = pm.LogNormal("rate", 2, 1, shape=4)
    ...     y = ps.SparseMixture("y", w, pm.Poisson.dist(rate), observed=[0, 1, 1, 19, 24])
    ...     idata = pm.sample(step=ps.JumpMoves(w))  # doctest: +SKIP
    """

    name = "jump_moves"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        f"{move.__name__}_acceptance": (float, ()) for move in MOVES
    }

    def __init__(
        self,
        weights: TensorVariable,
        *,
        moves: int = 40,
        model: pm.Model | None = None,
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        model = pm.modelcontext(model)
        if not any(weights is rv for rv in model.free_RVs) or not is_sparse_weights(weights):
            raise TypeError(f"JumpMoves needs this model's SparseWeights variable, got {weights}")
        if operator.index(moves) < 1:
            raise ValueError(f"moves must be at least 1, got {moves}")
        # Claiming no variable leaves them all to the methods that PyMC would choose anyway.
        self.vars: list[TensorVariable] = []
        self.weights, self.moves = weights, moves
        point = model.initial_point(0)
        self._access = WeightsAccess(model, weights)
        self._target = Target(model, weights, point, compile_kwargs or {})
        self._positions = find_components(self._target, point, weights.type.shape[0])
        self.setup_chain(None, 0, 0)

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Forget what was learned from the last chain."""
        super().setup_chain(rng, tune, draws)
        self._tuning_draws, self._draw = tune, 0
        self._proposals = Proposals(self._positions.shape[1])
        self._last_parameters: np.ndarray | None = None

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Attempt `moves` jumps, and report the share of each kind that was accepted."""
        flat = self._target.flatten(point)
        state = State(self._access.read(point).astype("float64"), flat[self._positions])
        if self._draw < self._tuning_draws and self._last_parameters is not None:
            self._proposals.learn(*state, self._last_parameters)

        def logp(state: State) -> float:
            flat[self._positions] = state.parameters
            return float(self._target(state.weights, flat, point)[0])

        phase = self._draw % _CUT_EVERY if self._draw < self._tuning_draws // 2 else _CUT_EVERY
        tried, accepted = np.zeros((2, len(MOVES)))
        if phase == 0:
            cut = self._cut(state)
            state = cut if np.isfinite(logp(cut)) else state
        elif phase >= _DRAWS_TO_SETTLE:
            current = logp(state)
            kinds = self.rng.integers(len(MOVES), size=self.moves).tolist()
            for kind, allowance in zip(kinds, self.rng.exponential(size=self.moves), strict=True):
                if proposed := MOVES[kind](state, self._proposals, self.rng):
                    tried[kind] += 1
                    candidate = logp(proposed[0])
                    if candidate - current + proposed[1] > -allowance:
                        state, current = proposed[0], candidate
                        accepted[kind] += 1

        self._draw += 1
        flat[self._positions] = self._last_parameters = state.parameters
        point = self._target.update(point, flat)
        point[self._access.name] = self._access.coordinates(state.weights, point, self.rng)
        rates = accepted / np.where(tried > 0, tried, np.nan)
        return point, [dict(zip(self.stats_dtypes_shapes, rates, strict=True))]

    def _cut(self, state: State) -> State:
        """Give half of a component to a copy of it, if a label is free. Not a reversible move."""
        weights, parameters = state.weights.copy(), state.parameters.copy()
        old, new = self.rng.choice(len(weights), p=weights / weights.sum()), weights.argmin()
        if weights[new] == 0:
            weights[old] = weights[new] = weights[old] / 2
            parameters[new] = parameters[old]
        return State(weights, parameters)
