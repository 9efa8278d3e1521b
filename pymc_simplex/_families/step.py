"""The PyMC step method for a mixture of a compiled family with `SparseWeights`."""

import operator
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import RandomGenerator, get_random_generator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

from pymc_simplex._families.recognition import exact_mixtures
from pymc_simplex._families.updater import MixtureUpdater
from pymc_simplex._sampler.engine.chain import Prior

_ACCEPTANCES = [f"{move}_acceptance" for move in ("split", "merge", "birth", "death")]


class SweepingStep(BlockedStep):
    """The arguments of the steps that make several sweeps for each draw."""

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
        wanted = None
        if vars is not None:
            wanted = {model.values_to_rvs[x] for x in get_value_vars_from_user_vars(vars, model)}
        taken = self._take(model, wanted, sweeps, initial_point, compile_kwargs)
        self.vars = [model.rvs_to_values[rv] for rv in taken]
        self.var_names = [value.name for value in self.vars]
        self.rng = get_random_generator(rng)

    def _take(self, *arguments: Any, **options: Any) -> list[TensorVariable]:
        """Prepare to sample the wanted variables, or if None all that suit, and list them."""
        raise NotImplementedError


class SplitMerge(SweepingStep):
    """Runs the engine on each mixture whose family a subclass recognises."""

    components_name: str
    default_tune_steps = 200
    stats_dtypes_shapes = dict.fromkeys(_ACCEPTANCES, (float, ())) | {"n_occupied": (int, ())}

    def _take(
        self, model: pm.Model, wanted: set[TensorVariable] | None, sweeps: int | None, *_: Any
    ) -> list[TensorVariable]:
        mixtures = exact_mixtures(model, self.find_prior)
        chosen = [x for x in mixtures if wanted is None or wanted.intersection(x.free_RVs)]
        taken = [rv for mixture in chosen for rv in mixture.free_RVs]
        if not taken or not set(taken).issuperset(wanted or ()):
            raise ValueError(
                f"{type(self).__name__} samples only the SparseWeights and {self.components_name} "
                "of an observed mixture, and only if they feed no other variable or potential; "
                "for other models use NutsWithJumps"
            )
        self._updaters = [MixtureUpdater(model, mixture, sweeps) for mixture in chosen]
        return taken

    @property
    def sweeps(self) -> list[int]:
        """The number of sweeps in a draw, for each mixture."""
        return [updater.schedule.sweeps for updater in self._updaters]

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Prepare for a chain, on the model's present data."""
        super().setup_chain(rng, tune, draws)
        for updater in self._updaters:
            updater.begin_chain()

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Update each mixture. The statistics add up over the mixtures."""
        point, tally, occupied = dict(point), np.zeros((4, 2)), 0
        for updater in self._updaters:
            tally += updater.update(point, self.rng)
            occupied += updater.chain.filled
        rates = [accepted / tried if tried else np.nan for tried, accepted in tally.tolist()]
        return point, [dict(zip(_ACCEPTANCES, rates, strict=True), n_occupied=occupied)]

    @staticmethod
    def find_prior(model: pm.Model, rv: TensorVariable) -> tuple[Prior, str] | None:
        """Return the prior and the variables' prefix, if a mixture has this family, unaltered."""
        raise NotImplementedError

    @classmethod
    def claims(cls, model: pm.Model) -> set[TensorVariable]:
        """Return the variables of the mixtures that the moves are exact for."""
        return {rv for mixture in exact_mixtures(model, cls.find_prior) for rv in mixture.free_RVs}
