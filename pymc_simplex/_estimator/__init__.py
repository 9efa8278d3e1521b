"""The scikit-learn estimators."""

from pymc_simplex._estimator.gaussian import SparseGaussianMixture

__all__ = ["SparseGaussianMixture"]
