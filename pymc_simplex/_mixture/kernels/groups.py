"""Numbering the groups to which rows belong."""

import numpy as np

from pymc_simplex._compile.jit import kernel


@kernel
def number_groups(ids: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the place of each id among the sorted distinct ones, and how many of those there are.

    That count must be the `expected` one, unless this is negative. Data that can change is numbered
    again for every gradient, so whole and close ids, as from `pd.factorize`, avoid the sort.
    """
    codes, count = np.zeros(len(ids), np.int64), min(len(ids), 1)
    lowest, highest, is_whole = np.inf, -np.inf, len(ids) > 0
    for row in range(len(ids)):
        lowest, highest = min(lowest, ids[row]), max(highest, ids[row])
        is_whole &= ids[row] == np.floor(ids[row])
        if ids[row] != ids[row]:
            raise ValueError("groups has a missing id")
    if is_whole and highest - lowest < 8 * len(ids) and max(highest, -lowest) < 2.0**53:
        places = np.zeros(int(highest - lowest) + 1, np.int64)
        for row in range(len(ids)):
            places[int(ids[row] - lowest)] = 1
        count = 0
        for offset in range(len(places)):
            places[offset], count = count, count + places[offset]
        for row in range(len(ids)):
            codes[row] = places[int(ids[row] - lowest)]
    else:
        order = np.argsort(ids)
        for position in range(1, len(ids)):
            count += ids[order[position]] != ids[order[position - 1]]
            codes[order[position]] = count - 1
    if expected.item() >= 0 and count != expected.item():
        raise ValueError("the number of groups has changed, which JAX can't follow; compile again")
    return codes, np.array(count)
