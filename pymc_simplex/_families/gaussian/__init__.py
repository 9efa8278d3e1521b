"""`GaussianComponents`, and the step methods that sample their mixture."""

from pymc_simplex._families.gaussian.components import GaussianComponents
from pymc_simplex._families.gaussian.fallback import NutsWithJumps
from pymc_simplex._families.gaussian.step import GaussianSplitMerge

__all__ = ["GaussianComponents", "GaussianSplitMerge", "NutsWithJumps"]
