from ._entmax import entmax, sparsemax
from ._estimator import BayesianClustering, SparseGaussianMixture
from ._families.gaussian import GaussianComponents, GaussianSplitMerge
from ._families.table import TableComponents, TableSplitMerge
from ._mixture import Independent, SparseMixture
from ._perturbed import (
    PerturbedCategorical,
    PerturbedRanking,
    PerturbedSparsemax,
    ProbitCovariance,
    inverse_perturbed_argmax,
    log_perturbed_argmax,
    perturbed_argmax,
)
from ._plots import (
    plot_clusters,
    plot_coclustering,
    plot_count,
    plot_density,
    plot_pairs,
    plot_profiles,
    plot_weights,
)
from ._sampler.jump_moves import JumpMoves, NutsWithJumps
from ._summaries import (
    CountWarning,
    cluster_table,
    cluster_weights,
    coclustering,
    column_importance,
    count_summary,
    membership,
    point_partition,
    predictive_density,
    relabel,
    sample_assignments,
    stray_probability,
)
from ._weights import SparseWeights

__all__ = [
    "BayesianClustering",
    "CountWarning",
    "GaussianComponents",
    "GaussianSplitMerge",
    "Independent",
    "JumpMoves",
    "NutsWithJumps",
    "PerturbedCategorical",
    "PerturbedRanking",
    "PerturbedSparsemax",
    "ProbitCovariance",
    "SparseGaussianMixture",
    "SparseMixture",
    "SparseWeights",
    "TableComponents",
    "TableSplitMerge",
    "cluster_table",
    "cluster_weights",
    "coclustering",
    "column_importance",
    "count_summary",
    "entmax",
    "inverse_perturbed_argmax",
    "log_perturbed_argmax",
    "membership",
    "perturbed_argmax",
    "plot_clusters",
    "plot_coclustering",
    "plot_count",
    "plot_density",
    "plot_pairs",
    "plot_profiles",
    "plot_weights",
    "point_partition",
    "predictive_density",
    "relabel",
    "sample_assignments",
    "sparsemax",
    "stray_probability",
]
