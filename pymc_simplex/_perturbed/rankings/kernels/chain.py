"""The probability of an order on given windows, its error on each panel, and its gradient.

With the places numbered from the best down, the chance that those after k all lie below t, in
order, is a running integral of the same chance for the next one:

    G_k(t) = integral up to t of f_{k+1}(s) G_{k+1}(s) ds.

The same is done from the best down, for the chance H_k(t) that those before k lie above t. Then
f_k G_k H_k integrates to the order's probability for every k.

Running integrals on Gauss nodes are Gauss collocation for this system of differential equations, so
the probability has twice the digits of the polynomials on the way, as a single Gauss rule does.
"""

import math

import numpy as np

from pymc_simplex._compile.jit import inline
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store
from pymc_simplex._perturbed.argmax.kernels.noise_logs import ABOVE, BELOW
from pymc_simplex._perturbed.argmax.kernels.readings import Work, credit
from pymc_simplex._perturbed.kernels.gauss_rule import (
    RULE,
    WEIGHTS,
    integral,
    likely_error,
    roughness_of,
)
from pymc_simplex._perturbed.rankings.kernels.between import cross_unranked, read_tails
from pymc_simplex._perturbed.rankings.kernels.densities import credit_tails
from pymc_simplex._perturbed.rankings.kernels.grid import (
    DENSITY,
    JOINT,
    STEP,
    TIE,
    Grid,
    Order,
    is_between,
    neighbour,
    noise_at,
    window,
)

_ROUNDING = 4e-16
# A mass keeps its unit while it is within this factor of it, so most rows need no units at all.
_RANGE = 1e40


@inline
def _from_log(log_factor: float) -> float:
    return 1.0 if log_factor == 0 else math.exp(min(log_factor, 600.0))


@inline
def _common_unit(
    carried: float, unit: float, mass: float, own: float
) -> tuple[float, float, float]:
    """Return `carried` in a unit that suits both masses, its log, and the factor for `mass`."""
    if mass == 0:
        return carried, unit, 0.0
    factor = 1.0
    if not 1 / _RANGE < abs(mass) < _RANGE:
        factor = 1 / max(abs(mass), 1e-300)
        own -= math.log(factor)
    if carried == 0:
        return carried, own, factor
    if own > unit:
        return carried * math.exp(unit - own), own, factor
    return carried, unit, factor * _from_log(own - unit)


@inline
def _running(grid: Grid, values: Lanes, side: int) -> Lanes:
    """Integrate from one end of a panel to each of its nodes."""
    store(grid.scratch, (0, 0, 0), values)
    even = odd = repeat(0.0)
    for node in range(1, WIDTH - 1, 2):
        odd += grid.scratch[0, 0, node] * load(grid.running_weights, (side, node, 0))
        even += grid.scratch[0, 0, node + 1] * load(grid.running_weights, (side, node + 1, 0))
    return even + odd


@inline
def _integrate(grid: Grid, k: int, following: int, side: int) -> None:
    """Integrate place k from this side, and write the result in the cells of `following`."""
    (first, stop, shift), (to_first, to_stop, to_shift) = window(grid, k), window(grid, following)
    low, high = (min(first, to_first), to_stop) if side == BELOW else (to_first, max(stop, to_stop))
    carried = unit = 0.0
    for turn in range(high - low):
        panel = low + turn if side == BELOW else high - 1 - turn
        running, mass = repeat(carried), 0.0
        if first <= panel < stop:
            cell = shift + panel
            values = load(grid.cells, (cell, DENSITY, 0)) * load(grid.cells, (cell, side, 0))
            mass, own = integral(values), grid.units[cell, DENSITY] + grid.units[cell, side]
            carried, unit, factor = _common_unit(carried, unit, mass, own)
            running, mass = carried + factor * _running(grid, values, side), factor * mass
            carried += mass
        if to_first <= panel < to_stop:
            cell = to_shift + panel
            store(grid.cells, (cell, side, 0), running)
            grid.units[cell, side], grid.errors[cell, side] = unit, _ROUNDING * abs(mass)


@inline
def log_probability(work: Work, grid: Grid, order: Order, table_gradient: np.ndarray) -> float:
    """Go from the densities to G and H, and return the order's log-probability."""
    if is_between(order):
        read_tails(work, grid, order)
    for turn in range(order.ranked):
        # Taking the two sides in turn lets the processor work on one while the other waits.
        for side in range(2):
            k = order.ranked - 1 - turn if side == BELOW else turn
            if turn == 0:
                first, stop, shift = window(grid, k)
                for cell in range(shift + first, shift + stop):
                    store(grid.cells, (cell, side, 0), repeat(1.0))
                    grid.units[cell, side] = grid.errors[cell, side] = 0.0
            elif is_between(order) and k == neighbour(order, side):
                cross_unranked(work, grid, order, side, 0.0, 0.0, table_gradient)
            else:
                _integrate(grid, k + 1 if side == BELOW else k - 1, k, side)
    (first, stop, shift), whole, unit = window(grid, 0), 0.0, 0.0
    for cell in range(shift + first, shift + stop):
        # On panels that are too wide, a mass can come out negative. It is then as wrong as large.
        mass = abs(
            integral(load(grid.cells, (cell, DENSITY, 0)) * load(grid.cells, (cell, BELOW, 0)))
        )
        own = grid.units[cell, DENSITY] + grid.units[cell, BELOW]
        whole, unit, factor = _common_unit(whole, unit, mass, own)
        whole += factor * mass
    return unit + math.log(whole)


@inline
def condition_on_order(
    grid: Grid, order: Order, count: int, log_p: float, least_gain: float
) -> None:
    """Write each cell's JOINT and TIE, and each panel's estimated error in logp."""
    cells, units, errors, plain = grid.cells, grid.units, grid.panel_errors, _from_log(-log_p)
    for panel in range(count):
        errors[panel] = 0.0
    for k in range(order.ranked):
        first, stop, shift = window(grid, k)
        next_first, next_stop, next_shift = window(grid, min(k + 1, order.ranked - 1))
        has_next = k + 1 < order.ranked and k + 1 != order.top
        for panel in range(first, stop):
            cell, unit = shift + panel, units[shift + panel, DENSITY] + units[shift + panel, ABOVE]
            density, above = load(cells, (cell, DENSITY, 0)), load(cells, (cell, ABOVE, 0))
            below, whole = load(cells, (cell, BELOW, 0)), unit + units[cell, BELOW]
            factor = plain if whole == 0 else _from_log(whole - log_p)
            joint = density * above * (factor * below)
            store(cells, (cell, JOINT, 0), joint)
            # An error in one running integral counts as much as the other side weighs it.
            passed_on = (
                abs(above) * grid.errors[cell, BELOW] + abs(below) * grid.errors[cell, ABOVE]
            )
            errors[panel] += factor * integral(density * passed_on)
            errors[panel] += likely_error(roughness_of(joint), integral(abs(joint)), least_gain)
            tie = repeat(0.0)
            if has_next and next_first <= panel < next_stop:
                other = next_shift + panel
                whole = unit + units[other, DENSITY] + units[other, BELOW]
                tie = load(cells, (other, DENSITY, 0)) * load(cells, (other, BELOW, 0))
                tie *= density * above * (plain if whole == 0 else _from_log(whole - log_p))
                tie /= load(grid.nodes, (panel, STEP, 0))
            store(cells, (cell, TIE, 0), tie)


@inline
def differentiate(
    work: Work,
    grid: Grid,
    order: Order,
    log_p: float,
    weight: float,
    table_gradient: np.ndarray,
) -> None:
    """Credit the options with the gradient of the log-probability, times `weight`.

    Nudging a total up wins the ties with the place below and loses those with the one above. So no
    density is differentiated, and the gradient holds across kinks and at bounds.
    """
    weights = weight * load(RULE, (WEIGHTS, 0))
    for k in range(order.ranked):
        j, (first, stop, shift) = order.option_at[k], window(grid, k)
        last_first, last_stop, last_shift = window(grid, max(k - 1, 0))
        for panel in range(first, stop):
            gain = load(grid.cells, (shift + panel, TIE, 0))
            if k and last_first <= panel < last_stop:
                gain -= load(grid.cells, (last_shift + panel, TIE, 0))
            credit(work, j, noise_at(work, grid, j, panel), weights * gain, table_gradient)
    if is_between(order):
        for side in range(2):
            cross_unranked(work, grid, order, side, log_p, weight, table_gradient)
    elif order.ranked < order.offered:
        credit_tails(work, grid, order, weight, table_gradient)
