"""Scores with noise added: which is the largest, in what order they come, and their shares."""

from pymc_simplex._perturbed.categorical import PerturbedCategorical
from pymc_simplex._perturbed.covariance import ProbitCovariance
from pymc_simplex._perturbed.functions import (
    inverse_perturbed_argmax,
    log_perturbed_argmax,
    perturbed_argmax,
)
from pymc_simplex._perturbed.ranking import PerturbedRanking
from pymc_simplex._perturbed.shares import PerturbedSparsemax

__all__ = [
    "PerturbedCategorical",
    "PerturbedRanking",
    "PerturbedSparsemax",
    "ProbitCovariance",
    "inverse_perturbed_argmax",
    "log_perturbed_argmax",
    "perturbed_argmax",
]
