"""A user's table once it has been read, and the tree that holds it beside the draws."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from pymc_simplex._estimator.weights import reweighted, total_weights
from pymc_simplex._families.table.columns import Columns
from pymc_simplex._summaries.saved_fit import saved_fit
from pymc_simplex._tables.coordinates import storable_coordinates
from pymc_simplex._tables.frames import Frame


@dataclass(frozen=True)
class CleanTable:
    """The rows as the chains, the labels and the summaries all see them."""

    frame: Frame  # as it was given
    values: np.ndarray  # its cells as numbers
    repeats: np.ndarray  # how often each row was observed
    sampled: np.ndarray  # the rows for the chains: sorted, repeated, and without exact copies
    attrs: dict[str, Any]  # which mark a tree as one estimator's
    constants: dict[str, Any] = field(default_factory=dict)  # variables for `constant_data`
    columns: Columns | None = None

    def with_draws(self, posterior: xr.Dataset, log_count_prior: np.ndarray) -> xr.DataTree:
        """Make the estimator's `idata_`."""
        cells, counts = self.frame.cells, 1 + np.arange(len(log_count_prior))
        coords = storable_coordinates(cells.index) | storable_coordinates(cells.columns, "feature")
        constants = {"count_prior": ("count", np.exp(log_count_prior))} | self.constants
        idata = xr.DataTree.from_dict(
            {
                "posterior": posterior.assign_attrs(self.attrs),
                "observed_data": xr.Dataset({"y": (("row", "feature"), self.values)}, coords),
                "constant_data": xr.Dataset(constants, {"count": counts}),
            }
        )
        if len(self.sampled) < self.repeats.sum():  # Copies are no evidence, but they have a share.
            rows, totals = total_weights(self.values, self.repeats)
            scaled = reweighted(saved_fit(idata).components, rows, totals)
            idata.posterior["w"] = posterior["w"].copy(data=scaled.reshape(posterior["w"].shape))
        return idata
