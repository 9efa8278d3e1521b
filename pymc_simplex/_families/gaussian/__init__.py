"""`GaussianComponents`, and the step method that samples their mixture."""

from pymc_simplex._families.gaussian.components import GaussianComponents
from pymc_simplex._families.gaussian.step import GaussianSplitMerge

__all__ = ["GaussianComponents", "GaussianSplitMerge"]
