"""Probability vectors for PyMC that softmax and the Dirichlet can't give."""

from pymc_simplex._entmax import sparsemax
from pymc_simplex._sparse_mixture import SparseMixture

__all__ = ["SparseMixture", "sparsemax"]
