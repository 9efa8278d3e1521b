"""Reading an observed order, which may leave options out and is padded with -1."""

import numpy as np

from pymc_simplex._compile.jit import nonallocating


@nonallocating
def read_order(
    x: np.ndarray, orders: np.ndarray, row: int, listed_in: np.ndarray, columns: np.ndarray
) -> tuple[int, int]:
    """Write a row's options on offer to `columns`, the listed ones first and in their order.

    Returns how many are listed and how many are on offer. The first is -1 if the order is
    impossible. `listed_in` is scratch that holds no row's number to begin with.
    """
    options, listed, row_index = x.shape[1], 0, np.uintp(row)
    for place in range(orders.shape[1]):
        option = orders[row_index, np.uintp(place)]
        if option == -1:
            continue
        # Unsigned indices spare Numba's test for negative ones.
        index = np.uintp(option)
        if place > listed or not 0 <= option < options:
            return -1, 0
        if listed_in[index] == row or not x[row_index, index] > -np.inf:
            return -1, 0
        listed_in[index], columns[np.uintp(listed)] = row, option
        listed += 1
    offered = listed
    if listed < options:
        for option in range(options):
            if listed_in[option] != row and x[row, option] > -np.inf:
                columns[offered] = option
                offered += 1
    return listed, offered
