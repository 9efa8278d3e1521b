from ._effects import RandomEffects, RandomEffectsStep
from ._entmax import entmax, sparsemax
from ._estimator import BayesianClustering, SparseGaussianMixture
from ._families.gaussian import GaussianComponents, GaussianSplitMerge
from ._families.table import TableComponents, TableSplitMerge
from ._mixture import Independent, SparseMixture
from ._perturbed.argmax.functions import (
    inverse_perturbed_argmax,
    log_perturbed_argmax,
    perturbed_argmax,
)
from ._perturbed.choices.distribution import PerturbedCategorical
from ._perturbed.probit.covariance import ProbitCovariance
from ._perturbed.rankings.distribution import PerturbedRanking
from ._perturbed.shares.distribution import PerturbedSparsemax
from ._plots import (
    plot_clusters,
    plot_coclustering,
    plot_count,
    plot_density,
    plot_pairs,
    plot_profiles,
    plot_trajectories,
    plot_tree,
    plot_weights,
)
from ._sampler.jump_moves import JumpMoves, NutsWithJumps
from ._summaries.assignments import membership, sample_assignments, stray_probability
from ._summaries.count import CountWarning, count_summary
from ._summaries.density import predictive_density
from ._summaries.description import cluster_table
from ._summaries.diagnostics import cluster_diagnostics
from ._summaries.importance import column_importance
from ._summaries.outcomes import cluster_outcomes
from ._summaries.pairs import coclustering
from ._summaries.partition import point_partition
from ._summaries.regression import cluster_regression
from ._summaries.relabelling import relabel
from ._summaries.results import summary_table
from ._summaries.scoring import score_groups
from ._summaries.weights import cluster_weights
from ._tables.choices import read_choices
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
    "RandomEffects",
    "RandomEffectsStep",
    "SparseGaussianMixture",
    "SparseMixture",
    "SparseWeights",
    "TableComponents",
    "TableSplitMerge",
    "cluster_diagnostics",
    "cluster_outcomes",
    "cluster_regression",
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
    "plot_trajectories",
    "plot_tree",
    "plot_weights",
    "point_partition",
    "predictive_density",
    "read_choices",
    "relabel",
    "sample_assignments",
    "score_groups",
    "sparsemax",
    "stray_probability",
    "summary_table",
]
