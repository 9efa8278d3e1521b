"""`SparseMixture`: a mixture whose weights may be exactly zero."""

from pymc_simplex._mixture.distribution import SparseMixture
from pymc_simplex._mixture.entrywise import VECTOR_CODE

__all__ = ["VECTOR_CODE", "SparseMixture"]
