"""Running a few chains without a PyMC model, and keeping their draws."""

import threading
from collections.abc import Callable
from itertools import batched, cycle

import numpy as np
from joblib import Parallel, delayed
from rich.progress import Progress

from pymc_simplex._estimator.restarts import Score, are_behind
from pymc_simplex._sampler.engine.chain import Arrays, Chain, Prior
from pymc_simplex._sampler.engine.sweep import Schedule

type Advance = Callable[[int, int], None]  # takes a chain's number and a number of draws

CHAINS = 4
_SCORED_IN_WARM_UP = 15  # draws, from its second half
_MOST_BYTES = 4e9
_CONVERTED_AT_ONCE = 10  # draws, from the chain's arrays to the model's variables


class Chains:
    """Chains from different starts. `draws` has the latest round, as (chain, draw, ...) arrays."""

    def __init__(
        self, prior: Prior, rows: np.ndarray, log_count_prior: np.ndarray, n_draws: int, seed: int
    ) -> None:
        self._prior, self._n_draws = prior, n_draws
        self._scores: list[Score] = []  # of the last stage, once the chains have started
        self._stop = threading.Event()
        family = prior.new_family(rows[:1], len(log_count_prior))
        self.draws = _allocate(prior, family, len(log_count_prior), n_draws)
        self._rngs = np.random.default_rng(seed).spawn(CHAINS)
        self._chains = [Chain(prior, rows, len(log_count_prior), self._check) for _ in self._rngs]
        for chain in self._chains:
            chain.set_count_prior(log_count_prior)

    def run(self, schedule: Schedule, warm_up: int, n_jobs: int | None, is_shown: bool) -> None:
        """Go on from where the chains are. The first round begins with `warm_up` spare draws."""
        parallel = Parallel(n_jobs or 1, require="sharedmem")
        total = CHAINS * (self._n_draws + (0 if self._scores else warm_up))
        with Progress(disable=not is_shown, transient=True) as progress:
            bar = progress.add_task("Sampling", total=total)

            def advance(i: int, n_draws: int) -> None:
                sweeps = n_draws * schedule.sweeps
                self._chains[i].advance(self._rngs[i], schedule._replace(sweeps=sweeps))
                progress.advance(bar, n_draws)

            try:
                if not self._scores:
                    jobs = (delayed(self._warm_up)(i, advance, warm_up) for i in range(CHAINS))
                    self._scores = parallel(jobs)
                self._restart_those_behind()
                self._scores = parallel(delayed(self._sample)(i, advance) for i in range(CHAINS))
            except BaseException:
                self._stop.set()
                raise

    def _warm_up(self, i: int, advance: Advance, n_draws: int) -> Score:
        chain = self._chains[i]
        chain.disperse(self._rngs[i])
        advance(i, n_draws // 2)
        score = Score(len(chain.data))
        for draws in np.array_split(range(n_draws // 2, n_draws), _SCORED_IN_WARM_UP):
            advance(i, len(draws))
            score.add(chain.log_densities())
        return score

    def _restart_those_behind(self) -> None:
        """Move each chain that is stuck in a poor grouping to where one of the others is.

        Chains that predict about equally well stay apart, so that their disagreement shows.
        """
        own = self.draws.keys() & self._prior.per_component
        size = sum(self.draws[name][0, 0, 0].size for name in own)
        is_behind = are_behind(self._scores, size)
        for i, leader in zip(np.flatnonzero(is_behind), cycle(np.flatnonzero(~is_behind))):
            self._chains[i].move_to(self._chains[leader])

    def _sample(self, i: int, advance: Advance) -> Score:
        chain = self._chains[i]
        state, score = chain.arrays | {"w": chain.weights}, Score(len(chain.data))
        for draws in batched(range(self._n_draws), _CONVERTED_AT_ONCE):
            batch = {name: np.empty((len(draws), *x.shape), x.dtype) for name, x in state.items()}
            for place in range(len(draws)):
                advance(i, 1)
                for name, value in state.items():
                    batch[name][place] = value
            score.add(chain.log_densities())
            for name, values in (self._prior.to_variables(batch) | {"w": batch["w"]}).items():
                self.draws[name][i, draws[0] : draws[-1] + 1] = values
        return score

    def _check(self) -> None:
        """End a chain's thread once the main one has been interrupted."""
        if self._stop.is_set():
            raise KeyboardInterrupt


def _allocate(prior: Prior, family: object, cap: int, n_draws: int) -> Arrays:
    """Make room for the draws, or refuse before any work is done."""
    shapes = {"w": (cap,)} | {
        name: x.shape for name, x in prior.to_variables(prior.arrays(family, cap)).items()
    }
    size = 8 * CHAINS * n_draws * sum(np.prod(shape) for shape in shapes.values())
    try:
        if size > _MOST_BYTES:
            raise MemoryError
        np.empty(int(1.5 * size), "uint8")  # The summaries need room too.
        return {name: np.empty((CHAINS, n_draws, *shape)) for name, shape in shapes.items()}
    except MemoryError:
        raise MemoryError(
            f"the draws would take {size / 1e9:.1f} GB, which is more than is free or than the "
            f"limit of {_MOST_BYTES / 1e9:.0f} GB; lower n_draws or n_components, use fewer "
            'columns, or use SparseGaussianMixture with covariance_type="diag"'
        ) from None
