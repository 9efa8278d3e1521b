"""Running chains without a PyMC model. Each is a job for joblib, so it may run anywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import batched, cycle
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from joblib import Parallel, delayed
from numpy.random import Generator

from pymc_simplex._estimator.progress import Monitor
from pymc_simplex._estimator.restarts import Score, are_behind
from pymc_simplex._sampler.engine.chain import Arrays, Chain, Prior
from pymc_simplex._sampler.engine.sweep import Schedule

_SCORED_IN_WARM_UP = 15  # draws, from its second half
_MOST_BYTES = 4e9
_CONVERTED_AT_ONCE = 10  # draws, from the chain's arrays to the model's variables


@dataclass(frozen=True)
class Plan:
    """A model, the rows that its chains see, and how long they run."""

    prior: Prior
    rows: np.ndarray
    log_count_prior: np.ndarray
    schedule: Schedule  # of one draw
    n_chains: int
    n_draws: int
    warm_up: int  # draws
    max_rounds: int
    is_scored: bool  # whether to note how well each chain predicts the rows
    dims: dict[str, tuple[str, ...]]  # of each variable that has any, after chain and draw
    coords: dict[str, Any]
    concentration: float = 1.0  # of the weights' Dirichlet prior

    def new_chain(self, monitor: Monitor) -> Chain:
        cap = len(self.log_count_prior)
        chain = Chain(self.prior, self.rows, cap, monitor.advance, False, self.concentration)
        chain.set_count_prior(self.log_count_prior)
        return chain


class Position(NamedTuple):
    """Where a chain has got to, and how well it predicted the rows on the way."""

    n_components: int
    weights: np.ndarray
    arrays: Arrays
    score: Score


class Chains:
    """Chains from different starts, which have been warmed up."""

    def __init__(self, plan: Plan, rng: Generator, n_jobs: int | None, monitor: Monitor) -> None:
        self._plan, self._monitor, self._rng = plan, monitor, rng
        self._parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
        self._draws = _allocate(plan)
        monitor.begin("Compiling, once on each machine")
        Chain(plan.prior, plan.rows[:1], len(plan.log_count_prior))
        monitor.begin("Warming up", plan.n_chains * plan.warm_up)
        self._positions = list(self._run(_warm_up, [()] * plan.n_chains))

    def sample(self, thinning: int) -> xr.Dataset:
        """Draw a posterior, with `thinning` times the plan's sweeps between draws."""
        plan = self._plan
        self._monitor.begin("Sampling", plan.n_chains * plan.n_draws)
        jobs = [(position, thinning) for position in self._positions]
        for i, (position, draws) in enumerate(self._run(_sample, jobs)):
            self._positions[i] = position
            for name, values in draws.items():
                self._draws[name][i] = values
        return _as_posterior(plan, self._draws)

    def restart_those_behind(self) -> None:
        """Move each chain that is stuck in a poor grouping to where one of the others is.

        Chains that predict about equally well stay apart, so that their disagreement shows.
        """
        own = self._draws.keys() & self._plan.prior.per_component
        size = sum(self._draws[name][0, 0, 0].size for name in own)
        is_behind = are_behind([position.score for position in self._positions], size)
        for i, leader in zip(np.flatnonzero(is_behind), cycle(np.flatnonzero(~is_behind))):
            self._positions[i] = self._positions[leader]

    def _run(self, job: Callable[..., Any], arguments: list[Any]) -> Any:
        pairs = zip(self._rng.spawn(len(arguments)), arguments, strict=True)
        return self._parallel(
            delayed(job)(self._plan, rng, self._monitor, *own) for rng, own in pairs
        )


def sample_given(plan: Plan, label: Callable[[np.ndarray], np.ndarray], seed: int) -> xr.Dataset:
    """Draw one component for each part of a fixed partition, which `label` gives to rows."""
    chain, rng = plan.new_chain(Monitor()), np.random.default_rng(seed)
    chain.disperse(rng)
    chain.advance(rng, plan.schedule)
    labels = label(chain.data)
    chain.set_count_prior(np.where(np.arange(len(chain.weights)) == labels.max(), 0, -np.inf))
    advance = partial(chain.start_from, rng, labels)
    for _ in range(plan.warm_up):
        advance()
    draws = _allocate(plan)
    for i in range(plan.n_chains):
        for name, values in _record(plan, chain, advance, Score(len(labels))).items():
            draws[name][i] = values
    return _as_posterior(plan, draws)


def _warm_up(plan: Plan, rng: Generator, monitor: Monitor) -> Position:
    chain = plan.new_chain(monitor)
    chain.disperse(rng)
    score, step = Score(len(chain.data)), 1 + plan.warm_up // 2 // _SCORED_IN_WARM_UP
    for remaining in reversed(range(plan.warm_up)):
        chain.advance(rng, plan.schedule)
        monitor.advance(1)
        if plan.is_scored and remaining <= plan.warm_up / 2 and remaining % step == 0:
            score.add(chain.log_densities())
    return Position(chain.count, chain.weights, chain.arrays, score)


def _sample(
    plan: Plan, rng: Generator, monitor: Monitor, start: Position, thinning: int
) -> tuple[Position, Arrays]:
    chain, schedule = plan.new_chain(monitor), plan.schedule
    chain.move_to(start.n_components, start.weights, start.arrays)

    def advance() -> None:
        chain.advance(rng, schedule._replace(sweeps=thinning * schedule.sweeps))
        monitor.advance(1)

    score = Score(len(chain.data))
    draws = _record(plan, chain, advance, score)
    return Position(chain.count, chain.weights, chain.arrays, score), draws


def _record(plan: Plan, chain: Chain, advance: Callable[[], None], score: Score) -> Arrays:
    """Keep the model's variables after each call of `advance`."""
    state, batches = chain.arrays | {"w": chain.weights}, []
    for draws in batched(range(plan.n_draws), _CONVERTED_AT_ONCE):
        batch = {name: np.empty((len(draws), *x.shape), x.dtype) for name, x in state.items()}
        for place in range(len(draws)):
            advance()
            for name, value in state.items():
                batch[name][place] = value
        if plan.is_scored:
            score.add(chain.log_densities())
        batches.append(plan.prior.to_variables(batch) | {"w": batch["w"]})
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _as_posterior(plan: Plan, draws: Arrays) -> xr.Dataset:
    variables = {
        f"c_{name}": (("chain", "draw", *plan.dims.get(name, ())), x)
        for name, x in draws.items()
        if name != "w"
    }
    axes = "chain", "draw", "component"
    coords = plan.coords | dict(zip(axes, map(np.arange, draws["w"].shape), strict=True))
    return xr.Dataset({"w": (axes, draws["w"])} | variables, coords)


def _allocate(plan: Plan) -> Arrays:
    """Make room for the draws, or refuse before any work is done."""
    prior, cap, leading = plan.prior, len(plan.log_count_prior), (plan.n_chains, plan.n_draws)
    variables = prior.to_variables(prior.arrays(prior.new_family(plan.rows[:1], cap), cap))
    shapes = {"w": (cap,)} | {name: x.shape for name, x in variables.items()}
    size = 8 * np.prod(leading) * sum(np.prod(shape) for shape in shapes.values())
    try:
        if size > _MOST_BYTES:
            raise MemoryError
        np.empty(int(1.5 * size), "uint8")  # The summaries need room too.
        return {name: np.empty((*leading, *shape)) for name, shape in shapes.items()}
    except MemoryError:
        raise MemoryError(
            f"the draws would take {size / 1e9:.1f} GB, which is more than is free or than the "
            f"limit of {_MOST_BYTES / 1e9:.0f} GB; lower n_draws or n_components, use fewer "
            'columns, or use SparseGaussianMixture with covariance_type="diag"'
        ) from None
