"""Where a race's quadrature looks: panels that start at the options' kinks, bounds and centres.

A panel covers t = anchor + stretch * sinh(u) for u from start to end. Its nodes are even near the
anchor and geometric far from it, so a few panels span a heavy tail or a gap of any size.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, load, where
from pymc_simplex._perturbed.kernels.gauss_rule import NODES, RULE

# The columns of a panel. LIMIT is where its side of the anchor ends.
ANCHOR, STRETCH, START, END, LIMIT = range(5)
# The columns of a landmark. It needs no anchor of its own if one lies within RADIUS above it.
POSITION, SIZE, RADIUS = range(3)
#: The greatest u, whose sinh is far from overflowing.
HORIZON = 300.0


@inline
def offsets(panels: np.ndarray, index: int) -> tuple[Lanes, Lanes]:
    """Return the nodes' distances from the anchor, and dt over a unit step along the panel."""
    stretch, start = panels[index, STRETCH], panels[index, START]
    length = panels[index, END] - start
    u = start + length * load(RULE, (NODES, 0))
    rising = exp(u)
    falling = 1.0 / rising
    series = u * (1.0 + u * u * (1 / 6 + u * u * (1 / 120)))
    sinh = where(abs(u) < 0.01, series, 0.5 * (rising - falling))
    return stretch * sinh, (0.5 * abs(stretch) * length) * (rising + falling)


@inline
def write_panel(
    panels: np.ndarray, index: int, anchor: float, stretch: float, start: float, end: float
) -> None:
    panels[index, ANCHOR], panels[index, STRETCH] = anchor, stretch
    panels[index, START], panels[index, END] = start, end


@inline
def stretch_at(anchor: float, landmarks: np.ndarray, count: int) -> float:
    """Find the finest detail to expect at an anchor."""
    stretch = np.inf
    for i in range(count):
        stretch = min(stretch, max(landmarks[i, SIZE], abs(anchor - landmarks[i, POSITION])))
    return stretch


@inline
def begin(panels: np.ndarray, landmarks: np.ndarray, count: int, reach: float) -> None:
    """Write the first panel, which rises from the highest landmark."""
    top = -np.inf
    for i in range(count):
        top = max(top, landmarks[i, POSITION])
    write_panel(panels, 0, top, stretch_at(top, landmarks, count), 0.0, reach)
    panels[0, LIMIT] = HORIZON


@inline
def extend(panels: np.ndarray, index: int, new: int) -> None:
    """Write the panel that goes on from another, away from their anchor."""
    end, limit = panels[index, END], panels[index, LIMIT]
    write_panel(
        panels, new, panels[index, ANCHOR], panels[index, STRETCH], end, min(3 * end, limit)
    )
    panels[new, LIMIT] = limit


@inline
def split(panels: np.ndarray, index: int, new: int) -> None:
    """Write two panels that cover one. Trouble that stays at an anchor is closed in on faster."""
    anchor, stretch = panels[index, ANCHOR], panels[index, STRETCH]
    start, end = panels[index, START], panels[index, END]
    cut = end / 12 if start == 0 and end < 0.1 else (start + end) / 2
    write_panel(panels, new, anchor, stretch, start, cut)
    write_panel(panels, new + 1, anchor, stretch, cut, end)


@nonallocating
def continue_down(
    panels: np.ndarray,
    index: int,
    new: int,
    landmarks: np.ndarray,
    count: int,
    floor: float,
    reach: float,
) -> bool:
    """Write the panel below the lowest so far, and tell whether there is one.

    A short gap between anchors is one panel. A long one is covered from both ends to its middle.
    """
    anchor, stretch = panels[index, ANCHOR], panels[index, STRETCH]
    if stretch < 0 and panels[index, END] < panels[index, LIMIT]:
        extend(panels, index, new)
        return True
    below = floor
    for i in range(count):
        if landmarks[i, POSITION] + landmarks[i, RADIUS] < anchor:
            below = max(below, landmarks[i, POSITION])
    gap = anchor - below
    if gap <= 0 or (stretch < 0 and gap == np.inf):
        return False
    if stretch > 0 and gap > 2 * stretch:
        limit = HORIZON if gap == np.inf else math.asinh(gap / 2 / stretch)
        write_panel(panels, new, anchor, -stretch, 0.0, min(reach, limit))
        panels[new, LIMIT] = limit
    else:
        length, stretch = gap / 2 if stretch < 0 else gap, stretch_at(below, landmarks, count)
        write_panel(panels, new, below, stretch, 0.0, math.asinh(length / stretch))
    return True
