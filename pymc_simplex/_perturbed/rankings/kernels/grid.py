"""What is kept about a row's order, on the panels that integrate it.

Each place in the order is integrated only on its *window*: the run of panels where its total can
lie. A longer order has more panels and narrower windows. A *cell* is one place on one panel.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, store
from pymc_simplex._perturbed.argmax.kernels.noise_logs import BELOW
from pymc_simplex._perturbed.argmax.kernels.panels import ANCHOR, offsets
from pymc_simplex._perturbed.argmax.kernels.readings import SCALE, Work, X
from pymc_simplex._perturbed.kernels.gauss_rule import RUNNING_WEIGHTS
from pymc_simplex._perturbed.kernels.scratch import new_lanes

# The lines of a cell, at its panel's nodes, in the terms of `chain.py`. BELOW and ABOVE hold G_k
# and H_k, and DENSITY holds f_k. JOINT is the density of total k given the order, and TIE is the
# rate at which logp grows as totals k and k + 1 move apart. These three are per unit of the panel.
DENSITY, JOINT, TIE = range(2, 5)
_LINES = 5
# The lines of a panel's nodes: their distance from its anchor, and dt for a unit step along it.
OFFSET, STEP = range(2)
# The columns of a window: its first panel, the one after its last, and the cell of panel 0.
_FIRST, _STOP, _SHIFT = range(3)
# An unranked option's hazards are kept for the gradient on this many panels.
_KEPT_PANELS = 4
_SCRATCH_LINES = 5


class Order(NamedTuple):
    """One row's options on offer: the `ranked` ones from the best down, and then the unranked ones.

    The unranked all lie below the first `top` ranked ones, and above the other ranked ones.
    """

    option_at: np.ndarray
    top: int
    ranked: int
    offered: int


class Grid(NamedTuple):
    """The panels in ascending order, and the cells on them."""

    panels: np.ndarray
    #: For each place, its window's lower and upper end, in panels and fractions of one.
    spans: np.ndarray
    windows: np.ndarray
    nodes: np.ndarray
    cells: np.ndarray
    #: For each cell, the logs of the units of its first three lines.
    units: np.ndarray
    #: For each cell, the errors of its first two lines, in those units.
    errors: np.ndarray
    #: For each panel, its estimated error in logp, and the number of parts to cut it into.
    panel_errors: np.ndarray
    parts: np.ndarray
    #: `RUNNING_WEIGHTS`, which are read twice as fast from the start of a cache line.
    running_weights: np.ndarray
    #: For each option, lines to work on.
    scratch: np.ndarray


@subroutine
def new_grid(options: int, panels: int, cells: int) -> Grid:
    """Allocate for rows of this many options, with room for this many panels and cells."""
    weights = new_lanes(2 * WIDTH).reshape(2, WIDTH, WIDTH)
    for side in range(2):
        for node in range(WIDTH):
            store(weights, (side, node, 0), load(RUNNING_WEIGHTS, (side, node, 0)))
    return Grid(
        np.empty((panels, 4)),
        np.empty((options, 2)),
        np.empty((options, 3), np.intp),
        new_lanes(2 * min(cells, panels)).reshape(min(cells, panels), 2, WIDTH),
        new_lanes(_LINES * cells).reshape(cells, _LINES, WIDTH),
        np.empty((cells, 3)),
        np.empty((cells, 2)),
        np.empty(panels),
        np.empty(panels + 1, np.intp),
        weights,
        new_lanes(options * _SCRATCH_LINES).reshape(options, _SCRATCH_LINES, WIDTH),
    )


@inline
def is_between(order: Order) -> bool:
    """Tell whether unranked options lie between ranked ones."""
    return 0 < order.top < order.ranked < order.offered


@inline
def neighbour(order: Order, side: int) -> int:
    """Return the place that has the unranked options next on this side."""
    return order.top - 1 if side == BELOW else order.top


@inline
def window(grid: Grid, k: int) -> tuple[int, int, int]:
    return grid.windows[k, _FIRST], grid.windows[k, _STOP], grid.windows[k, _SHIFT]


@inline
def lay_cells(grid: Grid, order: Order, count: int) -> int:
    """Round the spans out to windows, and count their cells."""
    cells = 0
    for k in range(order.offered):
        if k < order.ranked:
            first, stop = max(int(grid.spans[k, 0]), 0), min(math.ceil(grid.spans[k, 1]), count)
        elif is_between(order):
            first, stop = 0, count
        else:
            first, stop, _ = window(grid, max(order.top - 1, 0))
            stop = min(stop, first + _KEPT_PANELS)
        grid.windows[k, _FIRST], grid.windows[k, _STOP] = first, stop
        grid.windows[k, _SHIFT] = cells - first
        cells += stop - first
    return cells


@inline
def lay_nodes(grid: Grid, count: int) -> None:
    for panel in range(count):
        offset, step = offsets(grid.panels, panel)
        store(grid.nodes, (panel, OFFSET, 0), offset)
        store(grid.nodes, (panel, STEP, 0), step)


@inline
def noise_at(work: Work, grid: Grid, j: int, panel: int) -> Lanes:
    """Return the standardised noise that puts option j's total at a panel's nodes."""
    # The order keeps a node's distance from a nearby bound exact.
    distance = grid.panels[panel, ANCHOR] - work.by_option[j, X]
    return (distance + load(grid.nodes, (panel, OFFSET, 0))) * (1 / work.by_option[j, SCALE])
