"""`SparseMixture`, a mixture whose weights may be exactly zero, and `Independent`."""

from pymc_simplex._mixture.components import censored_logps
from pymc_simplex._mixture.distribution import SparseMixture
from pymc_simplex._mixture.independent import Independent, IndependentRV
from pymc_simplex._mixture.observed import can_marginalise
from pymc_simplex._mixture.parameters import Components, diagonal_parameters, gaussian_parameters
from pymc_simplex._mixture.random_variable import (
    MixtureParts,
    group_labels,
    mixture_parts,
    resized,
)
from pymc_simplex._mixture.units import unit_logps

__all__ = [
    "Components",
    "Independent",
    "IndependentRV",
    "MixtureParts",
    "SparseMixture",
    "can_marginalise",
    "censored_logps",
    "diagonal_parameters",
    "gaussian_parameters",
    "group_labels",
    "mixture_parts",
    "resized",
    "unit_logps",
]
