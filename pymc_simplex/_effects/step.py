"""The PyMC step method for `RandomEffects`."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.util import RandomGenerator
from pymc.vartypes import continuous_types
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._effects.groups import Groups
from pymc_simplex._effects.likelihood import Likelihood
from pymc_simplex._effects.population import Population
from pymc_simplex._effects.sampler import Sampler
from pymc_simplex._effects.variables import Effects, find_effects, spreads
from pymc_simplex._families.step import SweepingStep
from pymc_simplex._families.variables import ArrayTransform
from pymc_simplex._sampler.choice import register_compiled_step
from pymc_simplex._sampler.interrupts import defer_interrupts
from pymc_simplex._weights import WeightsAccess, is_sparse_weights

_ACCEPTANCES = [f"{move}_acceptance" for move in ("group", "population", "shared")]
# The curvature has a column for each shared number in every group. Any more are left to NUTS.
_MOST_SHARED = 64
# The prior hardly matters for a coefficient whose size is between these multiples of its scale.
_SMALLEST, _LARGEST = 1 / 20, 4.0


@register_compiled_step
class RandomEffectsStep(SweepingStep):
    """Samples `RandomEffects` under any likelihood that has a gradient and factors by group.

    `pm.sample` picks this step. A sweep proposes a segment and a vector together for each group,
    runs a Hamiltonian trajectory for each group, one for the model's other continuous parameters
    and one for the population, and tries splits, merges, births and deaths. Each chain starts from
    the best count along its own path down from `max_segments`. Of `initvals`, it reads those of the
    vectors and of the other parameters.

    `sample_stats` gains `group_acceptance`, `population_acceptance` and `shared_acceptance`.

    Parameters
    ----------
    vars : list of variables, optional
        The variables of the effects, and any others to sample with them. The default is all that
        `pm.sample` would give this step.
    sweeps : int, optional
        Sweeps for each draw. The default is 2 for one normal population, and 6 with segments.
        Set it with ``pm.sample(random_effects={"sweeps": 10})``.
    model : Model, optional
        The default is the model in context.
    rng : int or Generator, optional
        `pm.sample` replaces it for each chain.
    """

    name = "random_effects"
    default_tune_steps = 150
    stats_dtypes_shapes = dict.fromkeys(_ACCEPTANCES, (float, ()))
    tune = True

    def _take(
        self,
        model: pm.Model,
        wanted: set[TensorVariable] | None,
        sweeps: int | None,
        initial_point: PointType | None,
        compile_kwargs: dict[str, Any] | None,
    ) -> list[TensorVariable]:
        claimed = self.claims(model)
        wanted = claimed if wanted is None else wanted
        chosen = [x for x in _self_contained(model) if not wanted.isdisjoint(x.free_RVs)]
        if not chosen or not wanted <= claimed:
            raise ValueError(
                "RandomEffectsStep samples RandomEffects whose population feeds nothing else, and "
                f"up to {_MOST_SHARED} other continuous numbers; for other models use NutsWithJumps"
            )
        own = [rv for effects in chosen for rv in effects.free_RVs]
        shared = [rv for rv in model.free_RVs if rv in wanted and rv not in own]
        point = model.initial_point() if initial_point is None else initial_point
        self._updaters = [_Updater(model, x, shared, sweeps, point, compile_kwargs) for x in chosen]
        return own + shared

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Forget the last chain."""
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        for updater in self._updaters:
            updater.sampler = None

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Update each set of effects. The statistics are their averages."""
        point = dict(point)
        with defer_interrupts():
            rates = [updater.update(point, self.rng, self.tune) for updater in self._updaters]
        return point, [dict(zip(_ACCEPTANCES, np.mean(rates, axis=0), strict=True))]

    @staticmethod
    def claims(model: pm.Model) -> set[TensorVariable]:
        """Return the variables of the effects, and the other continuous ones if those are few."""
        own = {rv for effects in _self_contained(model) for rv in effects.free_RVs}
        others = [rv for rv in model.free_RVs if rv not in own and rv.dtype in continuous_types]
        if not own or not others or any(map(is_sparse_weights, others)):
            return own
        sizes = pm.compile([], [rv.size for rv in others], mode="FAST_COMPILE")()
        return own | set(others) if sum(sizes) <= _MOST_SHARED else own


def _self_contained(model: pm.Model) -> list[Effects]:
    """List the effects whose population reaches the rest of the model only through the vectors."""
    found = []
    for effects in find_effects(model).values():
        others = set(model.basic_RVs) - set(effects.free_RVs)
        sources = [x for rv in others for x in rv.owner.inputs] + model.potentials
        if set(effects.population).isdisjoint(ancestors(sources, blockers=model.basic_RVs)):
            found.append(effects)
    return found


class _Updater:
    """Carries one set of effects from a sampler's point to its chain and back."""

    def __init__(
        self,
        model: pm.Model,
        effects: Effects,
        shared: list[TensorVariable],
        sweeps: int | None,
        point: PointType,
        compile_kwargs: dict[str, Any] | None,
    ) -> None:
        self._prior, self._weights = effects.prior, WeightsAccess(model, effects.weights)
        self._sweeps = sweeps or (2 if effects.weights.type.shape == (1,) else 6)
        self._spreads = spreads(effects.covariates)
        self._covariates = (effects.covariates - effects.covariates.mean(axis=0)) / self._spreads
        self._slope_name = None if effects.slope is None else effects.slope.name
        self._segments = {
            name: (model.rvs_to_values[rv].name, model.rvs_to_transforms[rv])
            for name, rv in effects.segments.items()
        }
        self._likelihood = Likelihood(model, effects, shared, compile_kwargs)
        self._likelihood.find_owners(point)
        # A trial run compiles the kernels for all the chains, and warns where the user can see it.
        rng = np.random.default_rng(0)
        trial = self._warm_up(point, rng)
        _check_scale(trial.groups, effects, model)
        trial.groups.change_segments(rng, trial.population.segments())
        self.sampler: Sampler | None = None

    def __getstate__(self) -> dict[str, Any]:
        # The chain's arrays share memory in ways that pickling would lose.
        return vars(self) | {"sampler": None}

    def update(self, point: PointType, rng: np.random.Generator, tune: bool) -> list[float]:
        """Replace the effects' entries in `point`, and return the rates of acceptance."""
        likelihood = self._likelihood
        if (sampler := self.sampler) is None:
            sampler = self.sampler = self._warm_up(point, rng)
            sampler.choose_start(rng, self._weights.log_prior(point))
        elif likelihood.fixed_names:  # Other steps may have moved these, and the shared ones too.
            sampler.groups.state = likelihood(*likelihood.read(point))
        for _ in range(self._sweeps):
            (sampler.tune if tune else sampler.sweep)(rng)
        groups, population = sampler.groups, sampler.population
        point |= likelihood.values(groups.state.effects, groups.state.shared)
        self._write_population(population, point, rng)
        return [x.acceptance for x in (groups.own_steps, population.steps, groups.shared_steps)]

    def _warm_up(self, point: PointType, rng: np.random.Generator) -> Sampler:
        groups = Groups(self._likelihood, *self._likelihood.read(point))
        sampler = Sampler(groups, Population(self._prior, self._covariates))
        sampler.warm_up(rng)
        return sampler

    def _write_population(
        self, population: Population, point: PointType, rng: np.random.Generator
    ) -> None:
        chain, values = population.chain, {}
        order = rng.permutation(len(chain.weights))
        for name, value in self._prior.to_variables(chain.arrays).items():
            key, transform = self._segments[name]
            pack = transform.pack if isinstance(transform, ArrayTransform) else np.log
            values[key] = pack(value[order] if name in self._prior.per_component else value)
        if self._slope_name:
            values[self._slope_name] = (
                population.slopes * self._prior.scale / self._spreads[:, None]
            )
        values[self._weights.name] = self._weights.coordinates(chain.weights[order], point, rng)
        point |= {key: np.asarray(x, point[key].dtype, order="C") for key, x in values.items()}


def _check_scale(groups: Groups, effects: Effects, model: pm.Model) -> None:
    """Warn of coefficients whose units are so unlike the prior's that it would shape the result."""
    sizes = np.sqrt((groups.state.effects**2).mean(axis=0))
    information = groups.curvature.information.mean(axis=0).diagonal()
    # A coefficient near zero is in the wrong units only if one group's rows can tell that it is.
    is_small = (sizes < _SMALLEST) & (information > _SMALLEST**-2)
    if (is_off := is_small | (sizes > _LARGEST)).any():
        name, scale = effects.rv.name, effects.prior.scale
        labels = model.coords[model.named_vars_to_dims[name][1]] or range(len(scale))
        better = [float(f"{x:.1g}") for x in np.where(is_off, 2 * sizes, 1) * scale]
        warnings.warn(
            f"in {name}, the coefficients {[labels[j] for j in np.flatnonzero(is_off)]} are far "
            "from the size that the prior expects, which can change the segments. Change the "
            f"units of the data, or give RandomEffects scale={better}",
            stacklevel=2,
        )
