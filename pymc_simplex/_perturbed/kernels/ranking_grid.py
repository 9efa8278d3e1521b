"""The panels on which a ranking is integrated, in ascending order, and what is kept on them.

As in `panels.py`, a panel covers t = anchor + stretch * sinh(u). Here u is negative below the
anchor, so that the nodes always rise.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load
from pymc_simplex._perturbed.kernels.panels import (
    ANCHOR,
    END,
    POSITION,
    RADIUS,
    SIZE,
    START,
    STRETCH,
    stretch_at,
    write_panel,
)
from pymc_simplex._perturbed.kernels.race_readings import REACH, SCALE, Work, X, list_landmarks
from pymc_simplex._perturbed.kernels.scratch import new_lanes

#: The last axis of `Grid.errors`.
ERROR, LOG_UNIT = range(2)


class Order(NamedTuple):
    """One row's entrants: the `ranked` ones from the best down, and then the unranked ones.

    The unranked all lie below the first `top` ranked ones, and above the other ranked ones.
    """

    entrant_at: np.ndarray
    top: int
    ranked: int
    entrants: int


class Grid(NamedTuple):
    """Arrays whose last two axes are the panel and the node. `k` is a place in the order."""

    panels: np.ndarray
    offset: np.ndarray
    log_step: np.ndarray
    #: Entry [k] is the log density of that entrant's total.
    log_density: np.ndarray
    #: Entry [side, k] is the log-probability that all the entrants who belong on that side of k
    #: lie on that side of the node, in their order. For an unranked k, it is that k itself does.
    log_rest: np.ndarray
    #: Entry [side, k, panel] is the error in a running integral, and the log of its unit.
    errors: np.ndarray


@subroutine
def new_grid(panels: np.ndarray, places: int, capacity: int) -> Grid:
    return Grid(
        panels,
        new_lanes(capacity),
        new_lanes(capacity),
        new_lanes(places * capacity).reshape(places, capacity, WIDTH),
        new_lanes(2 * places * capacity).reshape(2, places, capacity, WIDTH),
        np.empty((2, places, capacity, 2)),
    )


@inline
def noise_at(work: Work, grid: Grid, j: int, panel: int) -> Lanes:
    """Return the standardised noise that puts entrant j's total at a panel's nodes."""
    # The order keeps a node's distance from a nearby bound exact.
    distance = grid.panels[panel, ANCHOR] - work.entrants[j, X] + load(grid.offset, (panel, 0))
    return distance * (1 / work.entrants[j, SCALE])


@inline
def _next_group(landmarks: np.ndarray, listed: int, after: float) -> tuple[float, float, float]:
    """Return the ends and the greatest size of the next landmarks that can share an anchor."""
    first, room, size = np.inf, np.inf, 0.0
    for i in range(listed):
        if landmarks[i, POSITION] > after:
            first = min(first, landmarks[i, POSITION])
    for i in range(listed):
        if landmarks[i, POSITION] >= first:
            room = min(room, max(landmarks[i, POSITION] - first, landmarks[i, RADIUS]))
    last = first
    for i in range(listed):
        if landmarks[i, POSITION] == first or 0 < landmarks[i, POSITION] - first < room:
            last, size = max(last, landmarks[i, POSITION]), max(size, landmarks[i, SIZE])
    return first, last, size


@nonallocating
def lay_panels(work: Work, entrants: int, panels: np.ndarray) -> int:
    """Write the first panels, at most two for each landmark, and count them."""
    landmarks, listed = work.landmarks, list_landmarks(work, entrants)
    reach = math.sinh(work.outline[0, REACH])
    count, last, lower, lower_stretch, margin = 0, -np.inf, 0.0, 1.0, 0.0
    for _ in range(listed):
        first, last, size = _next_group(landmarks, listed, last)
        if first == np.inf:
            break
        anchor, margin = first + (last - first) / 2, (last - first) / 2 + reach * size
        stretch, gap = stretch_at(anchor, landmarks, listed), anchor - lower
        if count and gap <= 2 * min(stretch, lower_stretch):
            write_panel(panels, count, lower, lower_stretch, 0.0, math.asinh(gap / lower_stretch))
        elif count:
            write_panel(
                panels, count, lower, lower_stretch, 0.0, math.asinh(gap / 2 / lower_stretch)
            )
            count += 1
            write_panel(panels, count, anchor, stretch, -math.asinh(gap / 2 / stretch), 0.0)
        else:
            write_panel(panels, count, anchor, stretch, -math.asinh(margin / stretch), 0.0)
        count, lower, lower_stretch = count + 1, anchor, stretch
    write_panel(panels, count, lower, lower_stretch, 0.0, math.asinh(margin / lower_stretch))
    return count + 1


@nonallocating
def refine(
    panels: np.ndarray, count: int, parts: np.ndarray, extend_down: bool, extend_up: bool
) -> int:
    """Cut each panel into its number of parts, add panels at the ends, and return the new count."""
    new_count = extend_down + extend_up
    for panel in range(count):
        new_count += parts[panel]
    free = new_count
    for panel in range(count - 1, -1, -1):
        anchor, stretch = panels[panel, ANCHOR], panels[panel, STRETCH]
        start, end = panels[panel, START], panels[panel, END]
        if extend_up and panel == count - 1:
            free -= 1
            write_panel(panels, free, anchor, stretch, end, 2 * end + 1)
        upper = end
        for part in range(parts[panel] - 1, -1, -1):
            lower = start + (end - start) * part / parts[panel]
            # Trouble that stays at an anchor, such as an infinite density, is closed in on faster.
            if parts[panel] == 2 and part == 1 and start * end == 0 and end - start < 1e-3:
                lower /= 6
            free -= 1
            write_panel(panels, free, anchor, stretch, lower, upper)
            upper = lower
        if extend_down and panel == 0:
            write_panel(panels, 0, anchor, stretch, 2 * start - 1, start)
    return new_count
