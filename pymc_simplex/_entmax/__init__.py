"""Sparsemax and entmax: normalizers that reach exact zeros."""

from pymc_simplex._entmax.functions import entmax, sparsemax

__all__ = ["entmax", "sparsemax"]
