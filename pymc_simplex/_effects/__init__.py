"""`RandomEffects`: a vector of coefficients for each group, from a mixture of normals."""

from pymc_simplex._effects.distribution import RandomEffects
from pymc_simplex._effects.step import RandomEffectsStep
from pymc_simplex._effects.variables import Effects, find_effects

__all__ = ["Effects", "RandomEffects", "RandomEffectsStep", "find_effects"]
