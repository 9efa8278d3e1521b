from ._entmax import entmax, sparsemax
from ._estimator import SparseGaussianMixture
from ._families.gaussian import GaussianComponents, GaussianSplitMerge
from ._mixture import SparseMixture
from ._perturbed import PerturbedCategorical, log_perturbed_argmax, perturbed_argmax
from ._plots import (
    plot_clusters,
    plot_coclustering,
    plot_count,
    plot_density,
    plot_pairs,
    plot_weights,
)
from ._sampler.jump_moves import JumpMoves
from ._summaries import (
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
from ._weights import SparseWeights

__all__ = [
    "CountWarning",
    "GaussianComponents",
    "GaussianSplitMerge",
    "JumpMoves",
    "PerturbedCategorical",
    "SparseGaussianMixture",
    "SparseMixture",
    "SparseWeights",
    "cluster_table",
    "cluster_weights",
    "coclustering",
    "count_summary",
    "entmax",
    "log_perturbed_argmax",
    "membership",
    "perturbed_argmax",
    "plot_clusters",
    "plot_coclustering",
    "plot_count",
    "plot_density",
    "plot_pairs",
    "plot_weights",
    "point_partition",
    "predictive_density",
    "relabel",
    "sample_assignments",
    "sparsemax",
]
