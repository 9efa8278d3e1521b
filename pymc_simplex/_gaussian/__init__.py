"""`GaussianComponents`, and the step methods that sample their mixture."""

from pymc_simplex._gaussian.components import GaussianComponents
from pymc_simplex._gaussian.fallback import NutsWithJumps
from pymc_simplex._gaussian.step import GaussianSplitMerge

__all__ = ["GaussianComponents", "GaussianSplitMerge", "NutsWithJumps"]
