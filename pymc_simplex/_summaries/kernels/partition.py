"""Greedy search for the partition with the least expected variation of information.

With f(n) = n log n, N rows, and n_j, m_k and n_jk rows in block j, in component k of a draw and in
both, N times the variation of information is sum f(n_j) + sum f(m_k) - 2 sum f(n_jk).
"""

import numpy as np

from pymc_simplex._compile.jit import kernel, subroutine

# A move must gain more than rounding can, or the search might never end.
_LEAST_GAIN = 1e-7


@subroutine
def _add_row(
    overlaps: np.ndarray, sizes: np.ndarray, components: np.ndarray, block: int, change: int
) -> None:
    sizes[block] += change
    for draw in range(len(components)):
        overlaps[draw, components[draw], np.uintp(block)] += change


@subroutine
def _move_rows(
    labels: np.ndarray,
    assignments: np.ndarray,
    overlaps: np.ndarray,
    sizes: np.ndarray,
    rise: np.ndarray,
) -> bool:
    """Put each row in turn in its best block, and tell whether any moved."""
    draws = len(overlaps)
    moved = False
    for row in range(len(labels)):
        best, least = labels[row], np.inf
        seen_empty = False
        for block in range(len(sizes)):
            if sizes[block] == 0:
                if seen_empty:
                    continue
                seen_empty = True
            own = int(block == labels[row])
            shared = 0.0
            for draw in range(draws):
                shared += rise[overlaps[draw, assignments[row, draw], block] - own]
            cost = rise[sizes[block] - own] - 2 * shared / draws - own * _LEAST_GAIN
            if cost < least:
                best, least = block, cost
        if best != labels[row]:
            _add_row(overlaps, sizes, assignments[row], labels[row], -1)
            _add_row(overlaps, sizes, assignments[row], best, 1)
            labels[row], moved = best, True
    return moved


@subroutine
def _merge_blocks(
    labels: np.ndarray,
    assignments: np.ndarray,
    overlaps: np.ndarray,
    sizes: np.ndarray,
    f: np.ndarray,
) -> bool:
    """Join the two blocks that gain the most by it, and tell whether any do."""
    draws, components, blocks = overlaps.shape
    source, target, least = -1, -1, -_LEAST_GAIN
    for a in range(blocks):
        for b in range(a):
            if sizes[a] == 0 or sizes[b] == 0:
                continue
            shared = 0.0
            for draw in range(draws):
                for k in range(components):
                    in_a, in_b = overlaps[draw, k, a], overlaps[draw, k, b]
                    shared += f[in_a + in_b] - f[in_a] - f[in_b]
            cost = f[sizes[a] + sizes[b]] - f[sizes[a]] - f[sizes[b]] - 2 * shared / draws
            if cost < least:
                source, target, least = a, b, cost
    for row in range(len(labels)):
        if labels[row] == source:
            _add_row(overlaps, sizes, assignments[row], source, -1)
            _add_row(overlaps, sizes, assignments[row], target, 1)
            labels[row] = target
    return source >= 0


@kernel
def improve_partition(
    labels: np.ndarray, assignments: np.ndarray, overlaps: np.ndarray, f: np.ndarray
) -> None:
    """Improve `labels` in place until no move of one row and no merger of two blocks helps.

    `assignments` is (rows, draws). `overlaps` is (draws, components, blocks); it starts at zero
    and ends as the counts n_jk. `f` tabulates n log n from 0 to one more than the number of rows.
    """
    rise = np.empty(len(f) - 1)
    for n in range(len(rise)):
        rise[n] = f[n + 1] - f[n]
    sizes = np.zeros(overlaps.shape[2], np.int64)
    for row in range(len(labels)):
        _add_row(overlaps, sizes, assignments[row], labels[row], 1)
    improving = True
    while improving:
        improving = _move_rows(labels, assignments, overlaps, sizes, rise)
        improving |= _merge_blocks(labels, assignments, overlaps, sizes, f)
