"""Scratch arrays whose last axis is one `Lanes`."""

import numpy as np

from pymc_simplex._compile.blocks import BLOCK, new_block
from pymc_simplex._compile.jit import subroutine
from pymc_simplex._compile.lanes import WIDTH


@subroutine
def new_lanes(count: int) -> np.ndarray:
    """Allocate an aligned array of shape (count, WIDTH)."""
    lines = -(-count * WIDTH // BLOCK)
    return new_block(lines).reshape(lines * BLOCK // WIDTH, WIDTH)[:count]
