"""`SparseMixture`: a mixture whose weights may be exactly zero."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.mixture import Mixture, MixtureRV
from pymc.logprob.abstract import _logcdf, _logprob
from pymc.pytensorf import convert_observed_data
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.components import (
    as_rows,
    component_logps,
    each_component,
    gaussian_parameters,
)
from pymc_simplex._mixture.gaussian import WEIGHTS_CONSTRAINT, fused_logp
from pymc_simplex._mixture.log_sum import mix, on_simplex


class SparseMixtureRV(MixtureRV):
    _print_name = ("SparseMixture", "\\operatorname{SparseMixture}")


class SparseMixture(Mixture):
    """A mixture whose weights may be exactly zero."""

    rv_type = SparseMixtureRV
    rv_op = SparseMixtureRV.rv_op

    def __new__(
        cls, name: str, w: Any, comp_dists: Any, *, observed: Any = None, **kwargs: Any
    ) -> TensorVariable:
        if observed is not None and not isinstance(observed, Variable):
            data = convert_observed_data(observed)
            components = comp_dists if isinstance(comp_dists, list | tuple) else [comp_dists]
            if np.ma.is_masked(data) and gaussian_parameters(components):
                observed = pt.constant(data.astype(float).filled(np.nan), name=name)
        return super().__new__(cls, name, w, comp_dists, observed=observed, **kwargs)


@_logprob.register(SparseMixtureRV)
def sparse_mixture_logp(
    op: SparseMixtureRV,
    values: Any,
    rng: Variable,
    w: TensorVariable,
    *components: TensorVariable,
    **kwargs: Any,
) -> TensorVariable:
    [value] = values
    gaussian = gaussian_parameters(components)
    if gaussian and gaussian[0].ndim == 2 and gaussian[1].ndim == 3:
        mean, cov = gaussian
        if mean.type.broadcastable[0]:
            mean = pt.repeat(mean, w.shape[-1], axis=0)
        return fused_logp(as_rows(components, value), w, mean, cov)
    return check_parameters(
        mix(w, component_logps(components, value)), on_simplex(w), msg=WEIGHTS_CONSTRAINT
    )


@_logcdf.register(SparseMixtureRV)
def sparse_mixture_logcdf(
    op: SparseMixtureRV,
    value: TensorVariable,
    rng: Variable,
    w: TensorVariable,
    *components: TensorVariable,
) -> TensorVariable:
    return check_parameters(
        mix(w, each_component(pm.logcdf, components, value)), on_simplex(w), msg=WEIGHTS_CONSTRAINT
    )
