"""Step methods that change the count in any model with `SparseWeights`."""

from pymc_simplex._sampler.jump_moves.step import JumpMoves, can_jump
from pymc_simplex._sampler.jump_moves.step_with_nuts import NutsWithJumps

__all__ = ["JumpMoves", "NutsWithJumps", "can_jump"]
