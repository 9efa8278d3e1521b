"""From draws with switching labels to clusters."""

from pymc_simplex._summaries.assignments import membership, sample_assignments, stray_probability
from pymc_simplex._summaries.count import CountWarning, count_summary
from pymc_simplex._summaries.density import predictive_density
from pymc_simplex._summaries.description import cluster_table
from pymc_simplex._summaries.diagnostics import cluster_diagnostics
from pymc_simplex._summaries.importance import column_importance
from pymc_simplex._summaries.outcomes import cluster_outcomes
from pymc_simplex._summaries.pairs import coclustering
from pymc_simplex._summaries.partition import point_partition
from pymc_simplex._summaries.regression import cluster_regression
from pymc_simplex._summaries.relabelling import relabel
from pymc_simplex._summaries.results import summary_table
from pymc_simplex._summaries.scoring import score_groups
from pymc_simplex._summaries.weights import cluster_weights

__all__ = [
    "CountWarning",
    "cluster_diagnostics",
    "cluster_outcomes",
    "cluster_regression",
    "cluster_table",
    "cluster_weights",
    "coclustering",
    "column_importance",
    "count_summary",
    "membership",
    "point_partition",
    "predictive_density",
    "relabel",
    "sample_assignments",
    "score_groups",
    "stray_probability",
    "summary_table",
]
