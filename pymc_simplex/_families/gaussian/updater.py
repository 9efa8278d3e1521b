"""Carries one mixture from a sampler's point to the compiled chain and back."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType

from pymc_simplex._families.gaussian.chain import Chain, Schedule, default_schedule
from pymc_simplex._families.gaussian.kernels.mixture_state import DIAGONAL, TIED
from pymc_simplex._families.gaussian.recognition import RecognisedMixture
from pymc_simplex._weights import WeightsAccess


class MixtureUpdater:
    """Updates the weights, means, covariances and rate of one mixture in a point."""

    def __init__(self, model: pm.Model, mixture: RecognisedMixture, sweeps: int | None) -> None:
        self._mixture, self._prior, self._data = mixture, mixture.prior, mixture.data()
        self._cap, self._sweeps = mixture.mean.type.shape[0], sweeps
        self._weights = WeightsAccess(model, mixture.weights)
        self._mean, self._covariance, self._rate = (
            model.rvs_to_values[rv].name for rv in mixture.variables[1:]
        )
        self._cholesky = model.rvs_to_transforms[mixture.rate]
        # Compile now, so that chains in other processes inherit the code or find it on disk.
        self.chain.set_count_prior(np.zeros(self._cap))
        self.chain.advance(np.random.default_rng(0), self.schedule._replace(sweeps=0))

    @property
    def schedule(self) -> Schedule:
        """The work of one draw, on the present data."""
        schedule = default_schedule(*self._data.shape)
        return schedule._replace(sweeps=self._sweeps) if self._sweeps else schedule

    @cached_property
    def chain(self) -> Chain:
        """The chain, whose arrays share memory in ways that pickling would lose."""
        return Chain(self._prior, self._data, self._cap)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "chain"}

    def follow_data(self) -> None:
        """Take up observations that `pm.set_data` has changed."""
        if not np.array_equal(data := self._mixture.data(), self._data, equal_nan=True):
            self._data, self.chain = data, Chain(self._prior, data, self._cap)

    def update(self, point: PointType, rng: np.random.Generator) -> np.ndarray:
        """Replace the mixture's entries in `point`, and return the tally of the moves."""
        chain, log_prior = self.chain, self._weights.log_prior(point)
        chain.set_count_prior(log_prior)
        self._read(point)
        # PyMC's default start has all means at the centre, and no later point has two alike.
        unset = self._cap > 1 and (chain.means == chain.means[0]).all()
        if unset or log_prior[chain.count - 1] == -np.inf:
            chain.disperse(rng)
        tally = chain.advance(rng, self.schedule)
        self._write(point, rng)
        return tally

    def _read(self, point: PointType) -> None:
        chain, weights = self.chain, self._weights.read(point)
        order = np.argsort(weights == 0, kind="stable")
        chain.count = int(np.count_nonzero(weights))
        chain.weights[:] = weights[order]
        chain.means[:] = point[self._mean][order].reshape(chain.means.shape)
        covariance = point[self._covariance]
        chain.factors[:] = self._unpack(
            covariance if self._prior.structure == TIED else covariance[order]
        )
        rate_factor = self._unpack(point[self._rate])
        chain.rate = rate_factor @ rate_factor.T

    def _write(self, point: PointType, rng: np.random.Generator) -> None:
        chain, order = self.chain, rng.permutation(self._cap)
        factors = chain.factors[0 if self._prior.structure == TIED else order]
        for name, value in [
            (self._mean, chain.means[order]),
            (self._covariance, self._pack(factors)),
            (self._rate, self._pack(np.linalg.cholesky(chain.rate))),
        ]:
            point[name] = np.asarray(value, point[name].dtype, order="C").reshape(point[name].shape)
        point[self._weights.name] = self._weights.coordinates(chain.weights[order], point, rng)

    def _unpack(self, value: np.ndarray) -> np.ndarray:
        """Turn a transformed covariance or rate into its standardised Cholesky factor."""
        scale = self._prior.scale
        if self._prior.has_matrices:
            return self._cholesky.unpack(value) / scale[:, None]
        log_variances = value if self._prior.structure == DIAGONAL else value[..., None]
        return (np.exp(log_variances / 2) / scale)[..., None] * np.eye(len(scale))

    def _pack(self, factors: np.ndarray) -> np.ndarray:
        scale = self._prior.scale
        if self._prior.has_matrices:
            return self._cholesky.pack(factors * scale[:, None])
        log_variances = 2 * np.log(factors.diagonal(axis1=-2, axis2=-1) * scale)
        return log_variances if self._prior.structure == DIAGONAL else log_variances[..., 0]
