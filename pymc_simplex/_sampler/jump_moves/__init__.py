"""`JumpMoves`: births, deaths, splits and merges for any model with `SparseWeights`."""

from pymc_simplex._sampler.jump_moves.step import JumpMoves

__all__ = ["JumpMoves"]
