"""Running a few chains without a PyMC model, and keeping their draws."""

import threading
from collections.abc import Callable
from itertools import batched

import numpy as np
from joblib import Parallel, delayed
from rich.progress import Progress

from pymc_simplex._sampler.engine.chain import Arrays, Chain, Prior
from pymc_simplex._sampler.engine.sweep import Schedule

CHAINS = 4
_MOST_BYTES = 4e9
_CONVERTED_AT_ONCE = 10  # draws, from the chain's arrays to the model's variables


class Chains:
    """Chains from different starts. `draws` has the latest round, as (chain, draw, ...) arrays."""

    def __init__(
        self, prior: Prior, rows: np.ndarray, log_count_prior: np.ndarray, n_draws: int, seed: int
    ) -> None:
        self._prior, self._n_draws, self._has_started = prior, n_draws, False
        self._stop = threading.Event()
        family = prior.new_family(rows[:1], len(log_count_prior))
        self.draws = _allocate(prior, family, len(log_count_prior), n_draws)
        self._rngs = np.random.default_rng(seed).spawn(CHAINS)
        self._chains = [Chain(prior, rows, len(log_count_prior), self._check) for _ in self._rngs]
        for chain in self._chains:
            chain.set_count_prior(log_count_prior)

    def run(self, schedule: Schedule, warm_up: int, n_jobs: int | None, is_shown: bool) -> None:
        """Go on from where the chains are. The first round begins with `warm_up` more draws."""
        warm_up = 0 if self._has_started else warm_up
        with Progress(disable=not is_shown, transient=True) as progress:
            bar = progress.add_task("Sampling", total=CHAINS * (warm_up + self._n_draws))
            run = delayed(self._run_chain)
            jobs = (run(i, schedule, warm_up, lambda: progress.advance(bar)) for i in range(CHAINS))
            try:
                Parallel(n_jobs or 1, require="sharedmem")(jobs)
            except BaseException:
                self._stop.set()
                raise
        self._has_started = True

    def _run_chain(
        self, i: int, schedule: Schedule, warm_up: int, report: Callable[[], None]
    ) -> None:
        chain, rng = self._chains[i], self._rngs[i]
        if not self._has_started:
            chain.disperse(rng)
        for _ in range(warm_up):
            chain.advance(rng, schedule)
            report()
        state = chain.arrays | {"w": chain.weights}
        for draws in batched(range(self._n_draws), _CONVERTED_AT_ONCE):
            batch = {name: np.empty((len(draws), *x.shape), x.dtype) for name, x in state.items()}
            for place in range(len(draws)):
                chain.advance(rng, schedule)
                for name, value in state.items():
                    batch[name][place] = value
                report()
            for name, values in (self._prior.to_variables(batch) | {"w": batch["w"]}).items():
                self.draws[name][i, draws[0] : draws[-1] + 1] = values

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
