"""What the sampler needs from a family of components.

A family is a `NamedTuple` of arrays with the methods of `Family`, none of which may allocate. It
holds the rows, and it has numbered slots, each for one component's parameters and for the
sufficient statistics of that component's rows. The last three slots hold a proposal: the two halves
of a cluster, `LEFT` and `RIGHT`, and their union, `WHOLE`.

Arrays with an entry for each row are padded to a multiple of `WIDTH`, and a batch is an array of
`WIDTH` row numbers.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.jit import method
from pymc_simplex._compile.linalg import Array, Indices

LEFT, RIGHT, WHOLE = -3, -2, -1
SPARE_SLOTS = 3
# Numba compiles a function again for each constant that it is called with, unless this hides it.
plain_int: Any = np.intp


class Family:
    """The methods of a family. One that leaves out an optional method gets the version here."""

    @method
    def add_log_densities(self, k: int, out: Array) -> None:
        """Add to `out` each row's log density under component `k`."""
        raise NotImplementedError

    @method
    def draw_from_prior(self, rng: Generator, k: int) -> None:
        """Draw the parameters of a component that holds no rows."""
        raise NotImplementedError

    @method
    def copy_parameters(self, source: int, target: int) -> None:
        """Overwrite one slot's parameters with another's."""
        raise NotImplementedError

    @method
    def measure(self, labels: Array, count: int) -> None:
        """Compute the statistics of the first `count` components from the rows' labels."""
        raise NotImplementedError

    @method
    def clear_statistics(self, k: int) -> None:
        """Forget the rows of a slot."""
        raise NotImplementedError

    @method
    def add_statistics(self, source: int, target: int) -> None:
        """Add the rows of one slot to another."""
        raise NotImplementedError

    @method
    def add_rows(self, k: int, batch: Indices, included: Array) -> None:
        """Add to a slot those rows of the batch where `included` is 1 rather than 0."""
        raise NotImplementedError

    @method
    def prepare_predictive(self, k: int) -> None:
        """Get ready for calls of `add_log_predictive`, from the slot's present statistics."""
        raise NotImplementedError

    @method
    def add_log_predictive(self, k: int, batch: Indices, out: Array) -> None:
        """Add to `out` the log density of the batch's rows given the slot's rows.

        It only guides proposals, so an approximation leaves the sampler exact.
        """
        raise NotImplementedError

    @method
    def log_evidence(self, k: int) -> float:
        """Return the log marginal likelihood of a slot's rows. Factors of single rows may go.

        It may be approximate, if `log_correction` makes up the difference.
        """
        raise NotImplementedError

    @method
    def propose(self, rng: Generator, k: int) -> None:
        """Draw a slot's parameters given its rows. `log_evidence(k)` has just been called."""
        raise NotImplementedError

    @method
    def update(self, rng: Generator, labels: Array, filled: int) -> None:
        """Update the components that hold rows, and the parameters that they share."""
        raise NotImplementedError

    # The rest are optional.

    @method
    def prepare(self) -> None:
        """Work out whatever follows from the parameters, which Python may have changed."""

    @method
    def log_correction(self, k: int) -> float:
        """Return log(prior * likelihood / proposal) at a slot's parameters, less `log_evidence`.

        It must not be positive, which lets a hopeless move end early. It is zero if `propose`
        draws from the exact posterior.
        """
        return 0.0

    @method
    def draw_latent(self, rng: Generator, labels: Array, count: int) -> None:
        """Draw what the densities sum out but the statistics need, such as missing cells."""

    @method
    def load_batch(self, batch: Indices) -> None:
        """Gather a batch's rows, once for all the calls that follow with that batch."""

    @method
    def draw_newborn(self, rng: Generator, k: int) -> None:
        """Propose the parameters of a new component."""
        self.draw_from_prior(rng, k)

    @method
    def log_newborn_ratio(self, k: int, densities: Array, scales: Array, log_unit: float) -> float:
        """Return log(density of `draw_newborn` / prior density) at component `k`.

        The rows' densities under that component are `densities * scales * exp(log_unit)`.
        """
        return 0.0

    @method
    def begin_move(self, first: int, second: int, filled: int) -> None:
        """Hear which clusters a split or merge concerns. For a split, `second` is `first`."""

    @method
    def finish_move(self, k: int, filled: int) -> None:
        """Hear that the parameters proposed in slot `k` have been accepted."""
