"""Finding a model's observed mixtures, inside whatever PyMC has wrapped around them."""

from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.pytensorf import extract_obs_data
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture import MixtureParts, mixture_parts
from pymc_simplex._ops.observed import known_value


class ObservedMixture(NamedTuple):
    """A mixture with data.

    Attributes
    ----------
    name : str
        The name that the user gave it.
    rv : TensorVariable
        The model's observed variable, which may be censored, or hold only the known cells.
    mixture : TensorVariable
        The mixture itself, and `parts` are its weights, components and groups.
    limits : list
        The lower and upper limit if the mixture is censored, and otherwise empty.
    mask : TensorVariable or None
        The missing cells, if PyMC has made them a variable of their own.
    """

    name: str
    rv: TensorVariable
    mixture: TensorVariable
    parts: MixtureParts
    limits: list[TensorVariable]
    mask: TensorVariable | None

    def with_gaps(self, cells: np.ndarray) -> np.ndarray:
        """Turn the values of `rv` into the data as it was given."""
        if self.mask is None:
            return cells
        mask = np.asarray(known_value(self.mask))
        data = np.full(mask.shape, np.nan)
        data[~mask] = cells
        return data

    def present_data(self, model: pm.Model) -> np.ndarray:
        """Return the data that the model has now, which `pm.set_data` may have changed."""
        return self.with_gaps(extract_obs_data(model.rvs_to_values[self.rv]))


def observed_mixtures(model: pm.Model) -> dict[str, ObservedMixture]:
    """Return the mixtures that can be summarised, by name."""
    return {found.name: found for rv in model.observed_RVs if (found := _unwrap(rv))}


def uncensored(variable: TensorVariable) -> TensorVariable:
    return variable.owner.inputs[0] if isinstance(variable.owner.op, CensoredRV) else variable


def _unwrap(rv: TensorVariable) -> ObservedMixture | None:
    name, whole, mask = rv.name, rv, None
    if isinstance(rv.owner.op, PartialObservedRV):
        name, (whole, mask) = name.removesuffix("_observed"), rv.owner.inputs
    mixture = uncensored(whole)
    if (parts := mixture_parts(mixture)) is None:
        return None
    limits = [] if mixture is whole else whole.owner.inputs[1:]
    return ObservedMixture(name, rv, mixture, parts, limits, mask)
