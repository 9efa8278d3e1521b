"""The remainder of `site_errors.py`: by a series where that is enough, and else by sampling.

The simulator's share of the result rises smoothly with the series' estimated error.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, any_of, load, store
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.probit.kernels.ghk import Simulator, fade, new_simulator, sample
from pymc_simplex._perturbed.probit.kernels.ghk_proposal import (
    Proposal,
    new_proposal,
    propose,
    pull_back,
    start_of,
)
from pymc_simplex._perturbed.probit.kernels.remainder_series import sum_series
from pymc_simplex._perturbed.probit.kernels.series_error import squared_error
from pymc_simplex._perturbed.probit.kernels.site_errors import SiteErrors, Slopes, new_slopes

# In tolerances: the standard error at which the simulator aims, and the estimated errors of the
# series at which the simulator starts to have a share and at which it has all.
_AIM, _ONSET, _TAKEOVER = 0.2, 0.95, 1.5


class Remainder(NamedTuple):
    """The remainder's derivatives, and the scratch that finds them."""

    slopes: Slopes
    error_slopes: Slopes
    proposal: Proposal
    simulator: Simulator
    matrices: np.ndarray
    #: The series' squared error, the simulator's share, and the share's slope in that error.
    squared_error: np.ndarray
    share: np.ndarray
    share_slope: np.ndarray
    #: The simulator's result, and its slope in the share.
    sampled: np.ndarray
    sampled_slope: np.ndarray


@subroutine
def new_remainder(size: int) -> Remainder:
    return Remainder(
        new_slopes(size),
        new_slopes(size),
        new_proposal(size),
        new_simulator(size),
        new_lanes(5 * size * size).reshape(5, size, size, WIDTH),
        np.empty(WIDTH),
        np.empty(WIDTH),
        np.empty(WIDTH),
        np.empty(WIDTH),
        np.empty(WIDTH),
    )


@inline
def _tolerance(size: int) -> float:
    """Return the error allowed in a row with this many rivals."""
    # The manual allows the larger rows 1e-2, but their errors are harder to estimate.
    return 2e-3 if size < 8 else 8e-3


@inline
def _sample_rows(errors: SiteErrors, size: int, work: Remainder) -> None:
    """Sample in the lanes where the simulator has a share."""
    proposal, simulator = work.proposal, work.simulator
    propose(errors, size, proposal, work.matrices)
    for lane in range(WIDTH):
        work.sampled[lane] = work.sampled_slope[lane] = 0.0
        if work.share[lane] > 0:
            for at in range(start_of(size)):
                simulator.parameters[at] = proposal.parameters[at, lane]
            work.sampled[lane], work.sampled_slope[lane] = sample(
                simulator, size, work.share[lane], _AIM * _tolerance(size)
            )
            for at in range(start_of(size)):
                proposal.parameter_slopes[at, lane] = simulator.slopes[at]


@nonallocating
def find_remainder(errors: SiteErrors, size: int, rows: int, work: Remainder) -> Lanes:
    """Return the remainder in the first `rows` lanes, and write its derivatives."""
    slopes, error_slopes = work.slopes, work.error_slopes
    unit = 1 / (_ONSET * _tolerance(size)) ** 2
    store(work.squared_error, 0, squared_error(errors, size, error_slopes, work.matrices))
    for lane in range(WIDTH):
        excess = unit * work.squared_error[lane] if lane < rows else 0.0
        work.share[lane], work.share_slope[lane] = fade(excess, (_TAKEOVER / _ONSET) ** 2)
    share = load(work.share, 0)
    series = sum_series(errors, size, share < 1.0, slopes, work.matrices)
    if not any_of(share > 0.0):
        return series

    _sample_rows(errors, size, work)
    of_error = (load(work.sampled_slope, 0) - series) * load(work.share_slope, 0) * unit
    for i in range(size):
        blended = (1.0 - share) * load(slopes.shift, (i, 0))
        store(slopes.shift, (i, 0), blended + of_error * load(error_slopes.shift, (i, 0)))
        for j in range(size):
            blended = (1.0 - share) * load(slopes.correlation, (i, j, 0))
            blended += of_error * load(error_slopes.correlation, (i, j, 0))
            store(slopes.correlation, (i, j, 0), blended)
    pull_back(errors, size, work.proposal, slopes, work.matrices)
    return (1.0 - share) * series + load(work.sampled, 0)
