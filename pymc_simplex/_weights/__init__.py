"""`SparseWeights`, and what step methods and summaries need to know about it."""

from pymc_simplex._weights.access import WeightsAccess
from pymc_simplex._weights.count_prior import log_count_probabilities
from pymc_simplex._weights.distribution import (
    SparseWeights,
    is_sparse_weights,
    log_count_prior,
)

__all__ = [
    "SparseWeights",
    "WeightsAccess",
    "is_sparse_weights",
    "log_count_prior",
    "log_count_probabilities",
]
