"""Laying and cutting the panels of a ranking.

As in a race, a panel covers t = anchor + stretch * sinh(u). Here u is negative below the anchor, so
that the nodes always rise. Bounds, where a density may be infinite, are anchors from the start.
Other kinks are cut only where they matter, which is within their own option's window.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import lane_numbers, largest, where
from pymc_simplex._perturbed.argmax.kernels.noise_logs import ABOVE, BELOW, log_density_of
from pymc_simplex._perturbed.argmax.kernels.panels import (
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
from pymc_simplex._perturbed.argmax.kernels.readings import SCALE, Work, X, list_landmarks
from pymc_simplex._perturbed.noise.kernels.formulas import LOWER, NOISE_WIDTH, UPPER
from pymc_simplex._perturbed.rankings.kernels.grid import Order, is_between


@inline
def tail_length(work: Work, side: int, least_log: float) -> float:
    """Return how many widths the first noise's tail takes to become negligible, up to about 30."""
    work.noise_of[0], width = 0, work.summary[0, NOISE_WIDTH]
    lengths = exp(0.11 * lane_numbers())
    z = work.breakpoints[0, 0, 0] + (width if side == ABOVE else -width) * lengths
    matters = log_density_of(work, 0, z) + log(width * lengths) > least_log
    return 1.12 * largest(where(matters, lengths, 1.0))


@inline
def _is_inner_kink(work: Work, which: int, index: int) -> bool:
    z, margin = work.breakpoints[which, 0, index], 1e-9 * work.summary[which, NOISE_WIDTH]
    is_inside = work.summary[which, LOWER] + margin < z < work.summary[which, UPPER] - margin
    return is_inside and work.breakpoints[which, 1, index] == 0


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


@inline
def lay_panels(work: Work, offered: int, tails: tuple[float, float], panels: np.ndarray) -> int:
    """Write the first panels, at most two for each landmark, and count them."""
    landmarks, listed, each = (
        work.landmarks,
        list_landmarks(work, offered),
        work.breakpoints.shape[2],
    )
    for j in range(offered):
        for index in range(each):
            if _is_inner_kink(work, work.noise_of[j], index):
                landmarks[j * each + index, RADIUS] = 2 * landmarks[j * each + index, SIZE]
    count, last, lower, lower_stretch, margin = 0, -np.inf, 0.0, 1.0, 0.0
    for _ in range(listed):
        first, last, size = _next_group(landmarks, listed, last)
        if first == np.inf:
            break
        anchor, margin = first + (last - first) / 2, (last - first) / 2 + tails[ABOVE] * size
        stretch, gap = stretch_at(anchor, landmarks, listed), anchor - lower
        if count == 0:
            start = -math.asinh((anchor - first + tails[BELOW] * size) / stretch)
            write_panel(panels, count, anchor, stretch, start, 0.0)
        elif gap <= 2 * min(stretch, lower_stretch):
            write_panel(panels, count, lower, lower_stretch, 0.0, math.asinh(gap / lower_stretch))
        else:
            middle = math.asinh(gap / 2 / lower_stretch)
            write_panel(panels, count, lower, lower_stretch, 0.0, middle)
            count += 1
            write_panel(panels, count, anchor, stretch, -math.asinh(gap / 2 / stretch), 0.0)
        count, lower, lower_stretch = count + 1, anchor, stretch
    write_panel(panels, count, lower, lower_stretch, 0.0, math.asinh(margin / lower_stretch))
    return count + 1


@nonallocating
def refine(
    panels: np.ndarray, spans: np.ndarray, count: int, parts: np.ndarray, down: bool, up: bool
) -> int:
    """Cut each panel into its number of parts, add panels at the ends, and return the new count.

    The spans follow their panels. `parts` is left holding where each panel's parts begin.
    """
    new_count = down + up
    for panel in range(count):
        new_count += parts[panel]
    free = parts[count] = new_count - up
    for panel in range(count - 1, -1, -1):
        anchor, stretch = panels[panel, ANCHOR], panels[panel, STRETCH]
        start, end = panels[panel, START], panels[panel, END]
        if up and panel == count - 1:
            write_panel(panels, free, anchor, stretch, end, 2 * end + 1)
        upper = end
        for part in range(parts[panel] - 1, -1, -1):
            lower = start + (end - start) * part / parts[panel]
            # Trouble that stays at an anchor, such as an infinite density, is closed in on faster.
            if part == 1 and start == 0 and end < 1e-3:
                lower /= 6
            free -= 1
            write_panel(panels, free, anchor, stretch, lower, upper)
            upper = lower
        if down and panel == 0:
            write_panel(panels, 0, anchor, stretch, 2 * start - 1, start)
        parts[panel] = free
    for k in range(len(spans)):
        for side in range(2):
            panel = min(int(spans[k, side]), count - 1)
            fraction = spans[k, side] - panel
            spans[k, side] = parts[panel] + fraction * (parts[panel + 1] - parts[panel])
    return new_count


@inline
def _cut(panels: np.ndarray, spans: np.ndarray, count: int, panel: int, u: float) -> None:
    for moved in range(count - 1, panel - 1, -1):
        for column in range(panels.shape[1]):
            panels[moved + 1, column] = panels[moved, column]
    panels[panel, END] = panels[panel + 1, START] = u
    for k in range(len(spans)):
        spans[k, BELOW] += spans[k, BELOW] >= panel + 1
        spans[k, ABOVE] += spans[k, ABOVE] > panel


@inline
def cut_at_kinks(
    work: Work, order: Order, panels: np.ndarray, spans: np.ndarray, count: int
) -> int:
    """Make a panel end at each kink that matters, and return the new count."""
    for k in range(order.offered):
        j = order.option_at[k]
        place = k if k < order.ranked or is_between(order) else max(order.top - 1, 0)
        for index in range(work.breakpoints.shape[2]):
            if not _is_inner_kink(work, work.noise_of[j], index):
                continue
            lead = work.by_option[j, SCALE] * work.breakpoints[work.noise_of[j], 0, index]
            span = spans[min(place, order.ranked - 1)]
            low, high = int(span[BELOW]), math.ceil(span[ABOVE])
            while low < high:
                panel = (low + high) // 2
                distance = work.by_option[j, X] - panels[panel, ANCHOR] + lead
                u = math.asinh(distance / panels[panel, STRETCH])
                if u < panels[panel, START] + 1e-13:
                    high = panel
                elif u > panels[panel, END] - 1e-13:
                    low = panel + 1
                else:
                    _cut(panels, spans, count, panel, u)
                    count += 1
                    break
    return count
