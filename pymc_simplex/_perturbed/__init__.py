"""Perturbed argmax: the chance that each entry is the largest once noise is added."""

from pymc_simplex._perturbed.categorical import PerturbedCategorical
from pymc_simplex._perturbed.functions import log_perturbed_argmax, perturbed_argmax

__all__ = ["PerturbedCategorical", "log_perturbed_argmax", "perturbed_argmax"]
