"""One Markov chain on a mixture of any family, without PyMC."""

from collections.abc import Callable
from typing import Any, Protocol

import numba
import numpy as np

from pymc_simplex._sampler.engine.count import tabulate_count_prior
from pymc_simplex._sampler.engine.state import new_state
from pymc_simplex._sampler.engine.sweep import Schedule
from pymc_simplex._sampler.interrupts import defer_interrupts

type Arrays = dict[str, np.ndarray]

_SMALLEST_PILOT = 500
_PILOT_SWEEPS = 100
# While a start is pruned, each component must be worth this much log-likelihood for each row.
_PRUNING_PENALTY, _PRUNING_SWEEPS = 0.005, 15
# Python sees an interrupt only between calls of a kernel, so a call covers at most this many cells.
_CELLS_PER_CALL = 200_000


class Prior(Protocol):
    """The Python side of a family: its prior, and how its arrays relate to a model's variables."""

    @property
    def kernel(self) -> Any:
        """`run_sweeps`, compiled for the family."""

    @property
    def per_component(self) -> tuple[str, ...]:
        """The names of the arrays and variables that have a leading axis of components."""

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The names of the model's variables, without their prefix."""

    @property
    def n_columns(self) -> int:
        """The width of a row."""

    def schedule(self, n_rows: int) -> Schedule:
        """Choose the work of one draw."""

    def arrange(self, data: np.ndarray) -> np.ndarray:
        """Keep the rows that have any cell, in the order that is quickest for the family."""

    def new_family(self, data: np.ndarray, cap: int) -> Any:
        """Allocate the family for arranged rows."""

    def start(self, rng: np.random.Generator, family: Any, data: np.ndarray, most: int) -> Any:
        """Label the rows with at most `most` clusters, and fit the shared parameters to those."""

    def regroup(self, rng: np.random.Generator, family: Any, labels: np.ndarray, most: int) -> int:
        """Give up to `most` new labels to rows that no component fits, and return how many."""

    def arrays(self, family: Any, cap: int) -> Arrays:
        """Return views of the arrays that hold all of the family's parameters."""

    def to_variables(self, arrays: Arrays) -> Arrays:
        """Convert to the model's variables. The arrays may have further leading axes."""

    def from_variables(self, variables: Arrays, rng: np.random.Generator) -> Arrays:
        """Convert back, and draw what the model sums out."""


class Chain:
    """The state of a mixture of at most `cap` components.

    `weights` and `arrays` list the `count` components that are on first, and may be overwritten
    between calls of `advance`. `between_calls` may stop a long run by raising. The components that
    are off are draws from the prior, as a model needs, or without `draws_unused` old values.
    `concentration` is that of the weights' Dirichlet prior.
    """

    def __init__(
        self,
        prior: Prior,
        data: np.ndarray,
        cap: int,
        between_calls: Callable[[], Any] = tuple,
        draws_unused: bool = True,
        concentration: float = 1.0,
    ) -> None:
        self._draws_unused = draws_unused
        self.prior, self.data, self._between_calls = prior, prior.arrange(data), between_calls
        self.family, self.state = prior.new_family(self.data, cap), new_state(len(self.data), cap)
        self.weights, self.arrays = self.state.weights, prior.arrays(self.family, cap)
        self.count = self.filled = 1
        self._log_count_prior, self._concentration = np.full(cap, np.nan), concentration
        self.set_count_prior(np.zeros(cap))
        # Numba would take longer to work out these types in each call than a small sweep takes.
        arguments = self._arguments(np.random.default_rng(), Schedule(0, 0, 0), False, False)
        self._run = prior.kernel.compile(tuple(map(numba.typeof, arguments)))

    def set_count_prior(self, log_prior: np.ndarray) -> None:
        """Take log P(count = 1), log P(count = 2) and so on."""
        if not (log_prior == self._log_count_prior).all():
            self._log_count_prior = log_prior.copy()
            self.count_prior = tabulate_count_prior(log_prior, len(self.data), self._concentration)

    def disperse(self, rng: np.random.Generator) -> None:
        """Start from k-means with a random number of clusters, and most likely too many.

        Spare clusters dissolve more readily than missing ones appear. In large data that is slow
        too, so there the start is the end of a short chain on a random quarter of the rows.
        """
        n_rows = len(self.data)
        if n_rows < 4 * _SMALLEST_PILOT:
            (possible,) = np.nonzero(self._log_count_prior > -np.inf)
            self.count = int(rng.choice(possible[len(possible) // 3 :])) + 1
            labels = self.prior.start(rng, self.family, self.data, min(self.count, n_rows))
            self.state.partition.labels[:n_rows] = labels
            self._start_from_labels(rng)
            if n_rows >= _SMALLEST_PILOT:
                self._prune(rng)
            return
        sample = rng.choice(self.data, n_rows // 4, replace=False)
        cap = len(self.weights)
        pilot = Chain(self.prior, sample, cap, self._between_calls, False, self._concentration)
        pilot.set_count_prior(self._log_count_prior)
        pilot.disperse(rng)
        sweeps = _PILOT_SWEEPS if len(sample) < 4 * _SMALLEST_PILOT else _PILOT_SWEEPS // 3
        pilot.advance(rng, self.prior.schedule(len(sample))._replace(sweeps=sweeps))
        self.move_to(pilot.count, pilot.weights, pilot.arrays)
        # A small group may have been too small in that quarter to get a component.
        self.advance(rng, Schedule(1, 0, 0))
        is_possible = np.append(self._log_count_prior[self.filled :] > -np.inf, False)
        labels, room = self.state.partition.labels[:n_rows], int(is_possible.argmin())
        if added := self.prior.regroup(rng, self.family, labels, room):
            self.count = self.filled + added
            self._start_from_labels(rng)

    def move_to(self, count: int, weights: np.ndarray, arrays: Arrays) -> None:
        """Take the weights and the parameters of a chain with the same prior."""
        self.count, self.weights[:] = count, weights
        for name, array in self.arrays.items():
            array[...] = arrays[name]

    def start_from(self, rng: np.random.Generator, labels: np.ndarray) -> None:
        """Draw a component for each label of the rows of `data`."""
        self.count, self.state.partition.labels[: len(labels)] = int(labels.max()) + 1, labels
        self._start_from_labels(rng)

    def log_densities(self) -> np.ndarray:
        """Return the mixture's log density at each row of `data`, as of the last sweep."""
        densities, rows = self.state.densities, slice(len(self.data))
        return np.log(densities.mixture[rows]) + densities.log_scales[rows]

    def advance(self, rng: np.random.Generator, schedule: Schedule) -> np.ndarray:
        """Run sweeps, and return the tries and successes of split, merge, birth and death."""
        self.state.tally.fill(0)
        most = max(1, _CELLS_PER_CALL // self.data.size)
        for done in range(0, schedule.sweeps, most):
            self._between_calls()
            part = Schedule(min(most, schedule.sweeps - done), schedule.births, schedule.splits)
            draws_unused = self._draws_unused and done + most >= schedule.sweeps
            with defer_interrupts():
                self.count, self.filled = self._run(
                    *self._arguments(rng, part, False, draws_unused)
                )
        return self.state.tally

    def _start_from_labels(self, rng: np.random.Generator) -> None:
        self.count, self.filled = self._run(*self._arguments(rng, Schedule(1, 0, 0), True, True))

    def _prune(self, rng: np.random.Generator) -> None:
        """Merge the pieces of k-means quickly. Among many rows, that takes hundreds of sweeps."""
        penalties = _PRUNING_PENALTY * len(self.data) * np.arange(len(self.weights))
        actual = self.count_prior
        self.count_prior = tabulate_count_prior(
            self._log_count_prior - penalties, len(self.data), self._concentration
        )
        _, births, splits = self.prior.schedule(len(self.data))
        self.advance(rng, Schedule(_PRUNING_SWEEPS, births, 2 * splits))
        self.count_prior = actual

    def _arguments(self, rng: np.random.Generator, schedule: Schedule, *flags: bool) -> tuple:
        return rng, self.family, self.count_prior, self.state, self.count, schedule, *flags
