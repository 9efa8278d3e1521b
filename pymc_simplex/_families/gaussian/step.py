"""The PyMC step method for a mixture of `GaussianComponents` with `SparseWeights`."""

import operator
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.distributions.mixture import MixtureRV
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import RandomGenerator, get_random_generator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

from pymc_simplex._families.gaussian.components import Standardise
from pymc_simplex._families.gaussian.recognition import feeding, gaussian_mixtures
from pymc_simplex._families.gaussian.updater import MixtureUpdater
from pymc_simplex._sampler.choice import register_compiled_step

_ACCEPTANCES = [f"{move}_acceptance" for move in ("split", "merge", "birth", "death")]


@register_compiled_step
class GaussianSplitMerge(BlockedStep):
    """Compiled Gibbs sweeps with split, merge, birth and death moves.

    `pm.sample` picks this step for the weights and components of an observed mixture of
    `SparseWeights` and `GaussianComponents`, provided that they feed nothing else but
    `pm.Deterministic`. Each chain starts from its own random count, unless `initvals` sets the
    means. The components are shuffled in every draw, and those that are off are prior draws.

    `sample_stats` gains `split_acceptance`, `merge_acceptance`, `birth_acceptance` and
    `death_acceptance`, which are NaN in a draw that did not try the move, and `n_occupied`, the
    number of components that hold a row.

    Parameters
    ----------
    vars : list of variables, optional
        Selects the mixtures to sample, by any of their variables. The default is all of them.
    sweeps : int, optional
        Sweeps over the data for each draw. The default falls from dozens to one as the data grow.
        Set it with ``pm.sample(gaussian_split_merge={"sweeps": 100})``.
    model : Model, optional
        The default is the model in context.
    rng : int or Generator, optional
        `pm.sample` replaces it for each chain.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> x = [0.1, 0.3, 0.2, 5.1, 5.4]
    >>> with pm.Model():
    ...     w = ps.SparseWeights("w", shape=4)
    ...     y = ps.SparseMixture("y", w, ps.GaussianComponents("c", x, shape=4), observed=x)
    ...     ps.GaussianSplitMerge(sweeps=100).sweeps
    [100]
    """

    name = "gaussian_split_merge"
    default_tune_steps = 200
    stats_dtypes_shapes = dict.fromkeys(_ACCEPTANCES, (float, ())) | {"n_occupied": (int, ())}
    _state_class = StepMethodState

    def __init__(
        self,
        vars: list[TensorVariable] | None = None,
        *,
        sweeps: int | None = None,
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: PointType | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        if sweeps is not None and operator.index(sweeps) < 1:
            raise ValueError(f"sweeps must be at least 1, got {sweeps}")
        wanted = set(
            model.value_vars if vars is None else get_value_vars_from_user_vars(vars, model)
        )
        self.vars, self._updaters = [], []
        for mixture in gaussian_mixtures(model):
            values = [model.rvs_to_values[rv] for rv in mixture.variables]
            if wanted.intersection(values):
                self.vars += values
                self._updaters.append(MixtureUpdater(model, mixture, sweeps))
        if not self.vars or (vars is not None and not wanted.issubset(self.vars)):
            raise ValueError(
                "GaussianSplitMerge samples only the SparseWeights and GaussianComponents of an "
                "observed mixture, and only if they feed no other variable or potential; "
                "for other models use NUTS, with JumpMoves"
            )
        self.var_names = [value.name for value in self.vars]
        self.rng = get_random_generator(rng)

    @property
    def sweeps(self) -> list[int]:
        """The number of sweeps in a draw, for each mixture."""
        return [updater.schedule.sweeps for updater in self._updaters]

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Prepare for a chain, on the model's present data."""
        super().setup_chain(rng, tune, draws)
        for updater in self._updaters:
            updater.follow_data()

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Update each mixture. The statistics add up over the mixtures."""
        point, tally, occupied = dict(point), np.zeros((4, 2)), 0
        for updater in self._updaters:
            tally += updater.update(point, self.rng)
            occupied += updater.chain.filled
        rates = [accepted / tried if tried else np.nan for tried, accepted in tally.tolist()]
        return point, [dict(zip(_ACCEPTANCES, rates, strict=True), n_occupied=occupied)]

    @staticmethod
    def claims(model: pm.Model) -> set[TensorVariable]:
        """Return the variables of the mixtures that the moves are exact for."""
        return {rv for mixture in gaussian_mixtures(model) for rv in mixture.variables}

    @staticmethod
    def hard_for_nuts(model: pm.Model) -> dict[TensorVariable, TensorVariable]:
        """Map the means of each mixture in several features to its weights."""
        return {
            mean: rv.owner.inputs[1]
            for rv in model.observed_RVs
            if isinstance(rv.owner.op, MixtureRV)
            for mean in feeding(model, rv.owner.inputs[2:])
            if isinstance(model.rvs_to_transforms[mean], Standardise)
            and mean.ndim == 2
            and min(mean.type.shape) > 1
        }
