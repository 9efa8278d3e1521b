"""Carries one mixture from a sampler's point to the compiled chain and back."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType

from pymc_simplex._families.recognition import RecognisedMixture
from pymc_simplex._families.variables import ArrayTransform
from pymc_simplex._sampler.engine.chain import Chain
from pymc_simplex._sampler.engine.sweep import Schedule
from pymc_simplex._weights import WeightsAccess


class MixtureUpdater:
    """Updates the weights and the components of one mixture in a point."""

    def __init__(self, model: pm.Model, mixture: RecognisedMixture, sweeps: int | None) -> None:
        self._mixture, self._prior, self._data = mixture, mixture.prior, mixture.data()
        self._cap, self._sweeps = mixture.weights.type.shape[0], sweeps
        self._weights = WeightsAccess(model, mixture.weights)
        self._keys = {name: model.rvs_to_values[rv].name for name, rv in mixture.variables.items()}
        transforms = {name: model.rvs_to_transforms[rv] for name, rv in mixture.variables.items()}
        own = {name: t for name, t in transforms.items() if isinstance(t, ArrayTransform)}
        self._pack = dict.fromkeys(transforms, np.log) | {name: t.pack for name, t in own.items()}
        self._unpack = dict.fromkeys(transforms, np.exp) | {
            name: t.unpack for name, t in own.items()
        }
        # Compile now, so that chains in other processes inherit the code or find it on disk.
        self.chain  # noqa: B018
        self.begin_chain()

    @cached_property
    def chain(self) -> Chain:
        """The chain, whose arrays share memory in ways that pickling would lose."""
        return Chain(self._prior, self._data, self._cap)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "chain"}

    def begin_chain(self) -> None:
        """Forget the last chain, and take up observations that `pm.set_data` has changed."""
        self._data = self._mixture.data()
        self._written: PointType = {}
        self._log_prior = np.empty(0)
        vars(self).pop("chain", None)
        schedule = self._prior.schedule(len(self._data))
        self.schedule: Schedule = schedule._replace(sweeps=self._sweeps or schedule.sweeps)

    def update(self, point: PointType, rng: np.random.Generator) -> np.ndarray:
        """Replace the mixture's entries in `point`, and return the tally of the moves."""
        chain, log_prior = self.chain, self._weights.log_prior(point)
        chain.set_count_prior(log_prior)
        # Under another prior on the count, the same coordinates stand for other weights.
        pairs = [(log_prior, self._log_prior)]
        pairs += [(point[key], value) for key, value in self._written.items()]
        self._log_prior = log_prior.copy()
        if not all(np.array_equal(now, before) for now, before in pairs):
            # PyMC's default start has the same values for every component.
            first = point[next(iter(self._keys.values()))]
            is_default = self._cap > 1 and (first == first[0]).all()
            if is_default or not self._read(point, log_prior, rng):
                chain.disperse(rng)
        tally = chain.advance(rng, self.schedule)
        self._write(point, rng)
        return tally

    def _read(self, point: PointType, log_prior: np.ndarray, rng: np.random.Generator) -> bool:
        """Set the chain to the point, and tell whether the prior allows its count."""
        chain, weights = self.chain, self._weights.read(point)
        order, count = np.argsort(weights == 0, kind="stable"), int(np.count_nonzero(weights))
        if log_prior[count - 1] == -np.inf:
            return False
        chain.count, chain.weights[:] = count, weights[order]
        variables = {
            name: self._unpack[name](np.asarray(point[key], float))
            for name, key in self._keys.items()
        }
        for name, value in self._prior.from_variables(
            self._reordered(variables, order), rng
        ).items():
            chain.arrays[name][...] = value
        return True

    def _write(self, point: PointType, rng: np.random.Generator) -> None:
        chain, order = self.chain, rng.permutation(self._cap)
        for name, value in self._reordered(self._prior.to_variables(chain.arrays), order).items():
            key = self._keys[name]
            packed = np.asarray(self._pack[name](value), point[key].dtype, order="C")
            point[key] = packed.reshape(point[key].shape)
        point[self._weights.name] = self._weights.coordinates(chain.weights[order], point, rng)
        self._written = {key: point[key] for key in (*self._keys.values(), self._weights.name)}

    def _reordered(self, variables: PointType, order: np.ndarray) -> PointType:
        own = self._prior.per_component
        return {name: value[order] if name in own else value for name, value in variables.items()}
