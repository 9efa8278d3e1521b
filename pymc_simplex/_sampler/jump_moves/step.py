"""The PyMC step method that makes jumps, and leaves all else to other methods."""

import operator
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep
from pymc.util import RandomGenerator
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.interrupts import defer_interrupts
from pymc_simplex._sampler.jump_moves.jumps import ACCEPTANCES, Jumps, acceptance_rates
from pymc_simplex._sampler.jump_moves.own_parameters import target_and_components
from pymc_simplex._weights import is_sparse_weights


def can_jump(rv: TensorVariable) -> bool:
    """Tell whether a variable is one vector of `SparseWeights`, with a choice of components."""
    return is_sparse_weights(rv) and rv.ndim == 1 and rv.type.shape[0] > 1


class JumpMoves(BlockedStep):
    """Add births, deaths, splits and merges of components to other step methods.

    Plain `pm.sample` makes these jumps already, through `NutsWithJumps`. This step adds them to
    methods of your own choice, as in ``pm.sample(step=[ps.JumpMoves(w), pm.Slice()])``. It claims
    no variable, so PyMC assigns methods to any that you leave out. Each jump is accepted or
    rejected on the model's own log probability (Green 1995), so the posterior is exact for any
    priors and any likelihood.

    `sample_stats` gains ``birth_acceptance``, ``death_acceptance`` and so on for each kind of move:
    the share accepted in each draw, or NaN where none was attempted.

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
    ...     idata = pm.sample(step=[ps.JumpMoves(w), pm.Slice()])  # doctest: +SKIP
    """

    name = "jump_moves"
    stats_dtypes_shapes = ACCEPTANCES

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
        self.vars: list[TensorVariable] = []
        self.weights, self.moves = weights, moves
        point = model.initial_point(0)
        target, positions = target_and_components(model, weights, point, None, compile_kwargs)
        self._target, self._positions = target, positions
        Jumps(target, positions, moves, 0, np.random.default_rng(0)).compile(target.read(point))

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Start afresh, on the model's present data."""
        super().setup_chain(rng, tune, draws)
        self._target.follow_data()
        self._jumps = Jumps(self._target, self._positions, self.moves, tune, self.rng)

    @defer_interrupts()
    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Attempt `moves` jumps, and report the share of each kind that was accepted."""
        x = self._target.read(point)
        self._jumps.begin_draw(x, point)
        self._jumps.attempt(x)
        return self._target.write(x, point, self.rng), [acceptance_rates(self._jumps.tally)]
