"""Pictures of the summaries. Importing this loads seaborn, so the package does so on first use."""

from pymc_simplex._plots.coclustering import plot_coclustering
from pymc_simplex._plots.count import plot_count
from pymc_simplex._plots.density import plot_density
from pymc_simplex._plots.points import plot_clusters, plot_pairs
from pymc_simplex._plots.profiles import plot_profiles
from pymc_simplex._plots.trajectories import plot_trajectories
from pymc_simplex._plots.tree import plot_tree
from pymc_simplex._plots.weights import plot_weights

__all__ = [
    "plot_clusters",
    "plot_coclustering",
    "plot_count",
    "plot_density",
    "plot_pairs",
    "plot_profiles",
    "plot_trajectories",
    "plot_tree",
    "plot_weights",
]
