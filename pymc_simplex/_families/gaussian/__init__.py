"""Gaussian components, with a prior that is scaled to the data."""

from pymc_simplex._families.gaussian.components import GaussianComponents, GaussianSplitMerge

__all__ = ["GaussianComponents", "GaussianSplitMerge"]
