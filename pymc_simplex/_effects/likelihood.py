"""The model's own log density, split by group."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._effects.variables import Effects


class Evaluation(NamedTuple):
    """The likelihood at one place. Effects and their gradient are in units of the prior's scale."""

    effects: np.ndarray  # (groups, D)
    shared: np.ndarray  # the other parameters, as one unconstrained vector
    by_group: np.ndarray
    rest: float  # the terms of no group, such as the priors of the shared parameters
    gradient: np.ndarray
    shared_gradient: np.ndarray

    @property
    def total(self) -> Any:
        return self.by_group.sum() + self.rest


class Likelihood:
    """All the terms of a model that depend on one set of effects or on the `shared` variables.

    The terms may come in any layout. Which group each belongs to is found by moving groups and
    watching, so that no likelihood needs code of its own.
    """

    def __init__(
        self,
        model: pm.Model,
        effects: Effects,
        shared: list[TensorVariable],
        compile_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.name, self._scale = effects.rv.name, effects.prior.scale
        moving = [model.rvs_to_values[rv] for rv in (effects.rv, *shared)]
        factors = [x for x in model.basic_RVs + model.potentials if x not in effects.free_RVs]
        terms = [
            term.ravel()
            for term in (model.logp(factors, sum=False) if factors else [])
            if not set(moving).isdisjoint(ancestors([term]))
        ]
        flat = rewrite_pregrad(pt.concatenate(terms) if terms else pt.zeros(0))
        gradients = pt.grad(flat.sum(), moving, disconnected_inputs="ignore")
        sources = set(ancestors([flat])) - set(moving)
        fixed = [value for value in model.value_vars if value in sources]
        options = {"on_unused_input": "ignore", "trust_input": True} | (compile_kwargs or {})
        self._function = pm.compile([*moving, *fixed], [flat, *gradients], **options)
        self._dtype = moving[0].dtype
        self.shared_names = [value.name for value in moving[1:]]
        self.fixed_names = [value.name for value in fixed]
        #: The relative length of a finite difference.
        self.difference = float(np.finfo(self._dtype).eps ** 0.5)

    def read(self, point: PointType) -> tuple[np.ndarray, np.ndarray]:
        """Take up the variables that stay fixed, and return the effects and the shared vector."""
        self._fixed = [np.asarray(point[name]) for name in self.fixed_names]
        parts = [np.asarray(point[name]) for name in self.shared_names]
        ends = np.cumsum([part.size for part in parts], dtype=int)
        self._layout = [
            (slice(end - part.size, end), part.shape, part.dtype)
            for part, end in zip(parts, ends, strict=True)
        ]
        return point[self.name] / self._scale, np.concatenate([np.zeros(0), *parts], axis=None)

    def values(self, effects: np.ndarray, shared: np.ndarray) -> PointType:
        """Undo `read`."""
        parts = (shared[at].reshape(shape).astype(dtype) for at, shape, dtype in self._layout)
        own = (effects * self._scale).astype(self._dtype, copy=False)
        return {self.name: own} | dict(zip(self.shared_names, parts, strict=True))

    def __call__(self, effects: np.ndarray, shared: np.ndarray) -> Evaluation:
        terms, gradient, *others = self._run(effects, shared)
        sums = np.bincount(self._owners, terms, len(effects) + 1)
        joined = np.concatenate(others, axis=None, dtype=float) if others else shared
        return Evaluation(effects, shared, sums[:-1], sums[-1], gradient * self._scale, joined)

    def find_owners(self, point: PointType) -> None:
        """Find each term's group, one binary digit of its number at a time.

        A term of one group changes when the groups with a 1 in that digit move, or when those with
        a 0 do. Two groups differ in some digit, where a term of both would change both times.
        """
        start, shared = self.read(point)
        rng, numbers = np.random.default_rng(0), np.arange(len(start))
        digits = 2 ** np.arange(len(start).bit_length())
        moved: Any = False  # [digit, its value, term]
        # A coefficient that multiplies another has no effect while that one is zero.
        shared = shared + 0.01 * rng.standard_normal(shared.shape)
        for distance in (0.01, 1.0):
            here, there = start + distance * rng.standard_normal((2, *start.shape))
            before = self._run(here, shared)[0].copy()
            chosen = [numbers & digit == value for digit in digits for value in (0, digit)]
            changes = [
                self._differ(self._run(np.where(x[:, None], there, here), shared)[0], before)
                for x in chosen
            ]
            moved = moved | np.reshape(changes, (len(digits), 2, len(before)))
        if moved.all(axis=1).any():
            raise self._refusal()
        self._owners = np.where(moved.any(axis=(0, 1)), digits @ moved[:, 1], len(start))

    def check(self, assembled: Evaluation) -> Evaluation:
        """Evaluate afresh a state whose groups were accepted one by one, and see that it agrees."""
        fresh = self(assembled.effects, assembled.shared)
        values = (np.append(state.by_group, state.rest) for state in (fresh, assembled))
        if self._differ(*values).any():
            raise self._refusal()
        return fresh

    def _run(self, effects: np.ndarray, shared: np.ndarray) -> list[np.ndarray]:
        return self._function(*self.values(effects, shared).values(), *self._fixed)

    def _differ(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        tolerance = self.difference
        return ~np.isclose(first, second, rtol=tolerance, atol=tolerance, equal_nan=True)

    def _refusal(self) -> ValueError:
        return ValueError(
            f"a term of the likelihood depends on {self.name} in more than one group, so the "
            "groups can't be sampled one by one. If it is a Potential that sums over rows, leave "
            "it unsummed; otherwise pass step=ps.NutsWithJumps() to pm.sample"
        )
