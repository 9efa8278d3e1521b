"""The scikit-learn estimators."""

from pymc_simplex._estimator.clustering import BayesianClustering
from pymc_simplex._estimator.gaussian import SparseGaussianMixture

__all__ = ["BayesianClustering", "SparseGaussianMixture"]
