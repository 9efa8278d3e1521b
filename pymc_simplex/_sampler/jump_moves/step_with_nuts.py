"""The PyMC step method that `pm.sample` picks for a model with `SparseWeights`."""

import operator
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep
from pymc.util import RandomGenerator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.interrupts import defer_interrupts
from pymc_simplex._sampler.jump_moves.alternation import Alternation, Block, Settings
from pymc_simplex._sampler.jump_moves.jumps import ACCEPTANCES, acceptance_rates
from pymc_simplex._sampler.jump_moves.own_parameters import target_and_components
from pymc_simplex._sampler.jump_moves.step import can_jump

_NUTS_STATS = {
    **dict.fromkeys(["step_size", "mean_tree_accept", "energy", "model_logp"], (float, ())),
    **dict.fromkeys(["depth", "tree_size", "divergences", "rounds"], (np.int64, ())),
    **dict.fromkeys(["diverging", "reached_max_treedepth"], (bool, ())),
}


class NutsWithJumps(BlockedStep):
    """Compiled jumps between counts, in turn with a NUTS whose scales follow the weights.

    `pm.sample` picks this step for any model with a vector of `SparseWeights`, unless a faster one
    is exact for it or a `nuts_sampler` is named. Pass it yourself only to set `rounds` or `moves`.
    Each chain starts from its own random count.

    `sample_stats` has PyMC's usual statistics for NUTS, the number of `rounds`, and the acceptance
    rates of `JumpMoves`. A draw is `diverging` if any of its rounds was, and `n_steps` counts the
    gradients of them all.

    Parameters
    ----------
    vars : list of variables, optional
        The variables to sample, among them the weights. The default is all the continuous ones.
    rounds : int, optional
        How often a draw alternates between jumps and NUTS. By default each chain starts with one
        round, and takes up to 32 if its count mixes slowly during tuning. It stays with one if
        other steps sample some of the variables.
    moves : int, default 24
        The jumps attempted in each round. With 0, the count is left to other steps.
    target_accept : float, default 0.8
        As for `pm.NUTS`. A higher value gives shorter steps.
    max_treedepth : int, default 10
        As for `pm.NUTS`.
    model : pymc.Model, optional
        By default, the model of the enclosing ``with`` block.
    initial_point : dict, optional
        A point at which to look for each component's parameters. By default, the model's.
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
    ...     idata = pm.sample(step=ps.NutsWithJumps(rounds=10))  # doctest: +SKIP
    """

    name = "nuts_with_jumps"

    def __init__(
        self,
        vars: list[TensorVariable] | None = None,
        *,
        rounds: int | None = None,
        moves: int = 24,
        target_accept: float = 0.8,
        max_treedepth: int = 10,
        model: pm.Model | None = None,
        initial_point: PointType | None = None,
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        model = pm.modelcontext(model)
        continuous = model.continuous_value_vars
        self.vars = continuous if vars is None else get_value_vars_from_user_vars(vars, model)
        weights = list(filter(can_jump, map(model.values_to_rvs.get, self.vars)))
        if not weights or not set(continuous).issuperset(self.vars):
            raise ValueError(
                "NutsWithJumps samples continuous variables, among which must be a vector of "
                f"SparseWeights; got {[model.values_to_rvs[value].name for value in self.vars]}"
            )
        if rounds is None and (moves == 0 or len(self.vars) < len(model.value_vars)):
            rounds = 1  # more would not help if it is another step that holds the chain back
        self._settings = _checked(Settings(rounds, moves, float(target_accept), max_treedepth))
        stats = _NUTS_STATS | (ACCEPTANCES if moves else {})
        self.stats_dtypes_shapes = stats
        self.stats_dtypes = [{name: dtype for name, (dtype, _) in stats.items()}]

        point = initial_point or model.initial_point(0)
        self._blocks = _make_blocks(model, weights, self.vars, point, compile_kwargs)
        for block in self._blocks:
            trial = self._settings._replace(max_treedepth=0)
            Alternation(block, trial, 0, np.random.default_rng(0)).compile(point)

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Start afresh, on the model's present data."""
        super().setup_chain(rng, tune, draws)
        for block in self._blocks:
            block.target.follow_data()
        self._alternations = [
            Alternation(block, self._settings, tune, self.rng) for block in self._blocks
        ]
        self._tuning_draws_left, self._divergences = tune, 0

    @defer_interrupts()
    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Draw each vector of weights in turn, and pool the statistics of their rounds."""
        rounds = []
        for each in self._alternations:
            point, transitions, logp = each.draw(point)
            rounds += transitions
        depths, gradients, acceptances, divergences, energies = zip(*rounds, strict=True)
        self._tuning_draws_left -= 1
        self._divergences += any(divergences) and self._tuning_draws_left < 0
        stats = {
            "step_size": each.nuts.step_size,
            "mean_tree_accept": sum(acceptances) / len(rounds),
            "energy": energies[-1],
            "model_logp": logp,
            "depth": max(depths),
            "tree_size": sum(gradients),
            "divergences": self._divergences,
            "rounds": len(rounds),
            "diverging": any(divergences),
            "reached_max_treedepth": max(depths) == self._settings.max_treedepth,
        }
        if self._settings.moves:
            stats |= acceptance_rates(
                np.sum([each.jumps.tally for each in self._alternations], axis=0)
            )
        return point, [stats]

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> Any:
        return pm.NUTS._progressbar_config(n_chains)

    @staticmethod
    def _make_progressbar_update_functions() -> Any:
        return pm.NUTS._make_progressbar_update_functions()


def _checked(settings: Settings) -> Settings:
    for name, least in ("rounds", 1), ("moves", 0), ("max_treedepth", 1):
        value = getattr(settings, name)
        if value is not None and operator.index(value) < least:
            raise ValueError(f"{name} must be at least {least}, got {value}")
    if not 0 < settings.target_accept < 1:
        raise ValueError(f"target_accept must be between 0 and 1, got {settings.target_accept}")
    return settings


def _make_blocks(
    model: pm.Model,
    weights: list[TensorVariable],
    values: list[TensorVariable],
    point: PointType,
    compile_kwargs: dict[str, Any] | None,
) -> list[Block]:
    """Give each vector of weights the parameters of its own components, and all shared ones."""
    moving = set(values) - {model.rvs_to_values[rv] for rv in weights}
    found = [target_and_components(model, rv, point, moving, compile_kwargs) for rv in weights]
    targets, positions = zip(*found, strict=True)
    # Every target lays out the moving variables in the same order, though not in the same places.
    places = [target.positions(moving) for target in targets]
    owned = np.array([np.isin(*pair) for pair in zip(places, positions, strict=True)])
    return [
        Block(target, own, place[is_own | ~owned.any(0)])
        for target, own, place, is_own in zip(targets, positions, places, owned, strict=True)
    ]
