"""The ranked options' densities, and the unranked options that lie beyond all of them.

Each of those contributes its tail, which is taken as a factor of their neighbour's density.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline
from pymc_simplex._compile.lanes import (
    Lanes,
    any_of,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from pymc_simplex._perturbed.argmax.kernels.noise_logs import (
    ABOVE,
    BELOW,
    log_density_of,
    log_tail_of,
)
from pymc_simplex._perturbed.argmax.kernels.readings import SCALE, Work, credit
from pymc_simplex._perturbed.kernels.gauss_rule import RULE, WEIGHTS
from pymc_simplex._perturbed.noise.kernels.formulas import (
    CAUCHY,
    GUMBEL,
    LOGISTIC,
    keep_in_range,
    named,
)
from pymc_simplex._perturbed.rankings.kernels.grid import (
    DENSITY,
    JOINT,
    STEP,
    Grid,
    Order,
    is_between,
    lay_nodes,
    neighbour,
    noise_at,
    window,
)

# A cell's density gets a unit of its own if its logarithm is nowhere above this.
_SMALL_LOG = -40.0
# It is held above this, in that unit, so that no mass is lost unseen where it would underflow.
_LEAST_LOG = -300.0


@inline
def _side_of_unranked(order: Order) -> int:
    return BELOW if order.top else ABOVE


@inline
def _tail(work: Work, j: int, z: Lanes, side: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return a tail as a factor and an exponent, and the density over it, which is the hazard."""
    if work.family <= CAUCHY and (side == BELOW or work.family != GUMBEL):
        factor, exponent, _, _, hazard = named(work.family, z if side == BELOW else -z)
        return factor, exponent, hazard
    log_tail = log_tail_of(work, j, z, side)
    hazard = exp(minimum(log_density_of(work, j, z) - log_tail, 600.0))
    return repeat(1.0), log_tail, where(log_tail > -np.inf, hazard, 0.0)


@inline
def _log_tails(work: Work, grid: Grid, order: Order, panel: int) -> Lanes:
    product, exponent = repeat(1.0), repeat(0.0)
    for k in range(order.ranked, order.offered):
        j, (_, stop, shift) = order.option_at[k], window(grid, k)
        z = noise_at(work, grid, j, panel)
        factor, log_tail, hazard = _tail(work, j, z, _side_of_unranked(order))
        product, exponent = keep_in_range(product * factor, exponent + log_tail)
        if panel < stop:
            store(grid.cells, (shift + panel, DENSITY, 0), hazard)
    return exponent + log(product)


@inline
def read_densities(work: Work, grid: Grid, order: Order, count: int, in_logs: bool) -> None:
    """Write each ranked cell's f dt and its unit, or else log f."""
    lay_nodes(grid, count)
    is_beyond = order.ranked < order.offered and not is_between(order)
    for k in range(order.ranked):
        j, (first, stop, shift) = order.option_at[k], window(grid, k)
        has_tails = is_beyond and k == neighbour(order, _side_of_unranked(order))
        # The logistic density's other factor follows from the exponential of this one.
        is_logistic = work.family == LOGISTIC and not (has_tails or in_logs)
        for panel in range(first, stop):
            z = noise_at(work, grid, j, panel)
            logs = -abs(z) if is_logistic else log_density_of(work, j, z)
            if has_tails:
                logs += _log_tails(work, grid, order, panel)
            if in_logs:
                logs -= math.log(work.by_option[j, SCALE])
                store(grid.cells, (shift + panel, DENSITY, 0), logs)
                continue
            unit = 0.0 if any_of(logs > _SMALL_LOG) else max(largest(logs), -1e300)
            density = where(logs > -np.inf, exp(maximum(logs - unit, _LEAST_LOG)), 0.0)
            step = load(grid.nodes, (panel, STEP, 0)) * (1 / work.by_option[j, SCALE])
            if is_logistic and unit == 0:
                density /= (1.0 + density) * (1.0 + density)
            store(grid.cells, (shift + panel, DENSITY, 0), density * step)
            grid.units[shift + panel, DENSITY] = unit


@inline
def credit_tails(
    work: Work, grid: Grid, order: Order, weight: float, table_gradient: np.ndarray
) -> None:
    """Pass on the ties between the unranked options and their neighbour."""
    side = _side_of_unranked(order)
    near = neighbour(order, side)
    first, stop, near_shift = window(grid, near)
    for panel in range(first, stop):
        joint = load(grid.cells, (near_shift + panel, JOINT, 0)) * load(RULE, (WEIGHTS, 0))
        joint, gains = joint * (weight if side == BELOW else -weight), repeat(0.0)
        for k in range(order.ranked, order.offered):
            j, (_, kept, shift) = order.option_at[k], window(grid, k)
            z = noise_at(work, grid, j, panel)
            if panel < kept:
                hazard = load(grid.cells, (shift + panel, DENSITY, 0))
            else:
                hazard = _tail(work, j, z, side)[2]
            gain = joint * hazard * (1 / work.by_option[j, SCALE])
            credit(work, j, z, -gain, table_gradient)
            gains += gain
        j = order.option_at[near]
        credit(work, j, noise_at(work, grid, j, panel), gains, table_gradient)
