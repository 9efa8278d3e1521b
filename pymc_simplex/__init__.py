"""Probability vectors for PyMC that softmax and the Dirichlet can't give."""

from pymc_simplex._entmax import entmax, sparsemax
from pymc_simplex._gaussian import GaussianComponents, GaussianSplitMerge
from pymc_simplex._sparse_mixture import SparseMixture
from pymc_simplex._sparse_weights import SparseWeights
from pymc_simplex._summaries import (
    CountWarning,
    cluster_table,
    cluster_weights,
    coclustering,
    count_summary,
    membership,
    point_partition,
    predictive_density,
    relabel,
    sample_assignments,
)

__all__ = [
    "CountWarning",
    "GaussianComponents",
    "GaussianSplitMerge",
    "SparseMixture",
    "SparseWeights",
    "cluster_table",
    "cluster_weights",
    "coclustering",
    "count_summary",
    "entmax",
    "membership",
    "point_partition",
    "predictive_density",
    "relabel",
    "sample_assignments",
    "sparsemax",
]
