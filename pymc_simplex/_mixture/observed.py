"""Reading what is passed as `observed`: its columns by name, its gaps, and its labels."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.multivariate import PrecisionMvNormalRV
from pymc.distributions.shape_utils import convert_dims
from pymc.vartypes import continuous_types
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorType, TensorVariable
from pytensor.tensor.random.basic import MvNormalRV

from pymc_simplex._mixture.hooks import encode_rows, marginalises_gaps
from pymc_simplex._ops.observed import check_observed
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.frames import is_labelled, read_frame


class _UnmaskingType(TensorType):
    """Stores NaN for what `pm.set_data` has masked, since compiled code takes no masked array."""

    def filter(self, data: Any, *arguments: Any, **options: Any) -> np.ndarray:
        return super().filter(np.ma.filled(data, np.nan), *arguments, **options)


def can_marginalise(components: Sequence[TensorVariable], values: np.ndarray) -> bool:
    """Tell whether the components can integrate out all the cells of `values` that are NaN."""
    ops, gaps = [each.owner.op for each in components], np.isnan(values)
    own_axes = tuple(range(-ops[0].ndim_supp, 0))
    if (gaps.any(own_axes) == gaps.all(own_axes)).all():
        return True
    return all(
        marginalises_gaps(op) or isinstance(op, MvNormalRV | PrecisionMvNormalRV) for op in ops
    )


def _order_in_model(
    components: Sequence[TensorVariable], dims: Sequence[str], axes: Sequence[pd.Index]
) -> list[Any] | None:
    """Return the model's coordinates that hold the same labels as one of the `axes`, if any do."""
    model, behind = pm.modelcontext(None), set(ancestors(components))
    own_dims = [d for name, d in model.named_vars_to_dims.items() if model[name] in behind]
    orders: dict[tuple[str, ...], list[Any]] = {}
    for axis in reversed(axes):
        wanted = sorted(map(str, axis))
        for dim in chain(dims[-1:], *own_dims):
            labels = list(model.coords.get(dim) or ())
            # Coordinates that merely count from zero are positions, and may be those of any axis.
            if sorted(map(str, labels)) == wanted and labels != list(range(len(labels))):
                orders[tuple(map(str, labels))] = labels
        if orders:
            break
    if len(orders) > 1:
        raise ValueError(f"the model names the data's columns in different orders: {[*orders]}")
    return next(iter(orders.values()), None)


def add_observed(
    add: Callable[..., TensorVariable],
    name: str,
    observed: Any,
    unsized: TensorVariable,
    components: Sequence[TensorVariable],
    check: Callable[[TensorVariable], None] = lambda data: None,
    **kwargs: Any,
) -> TensorVariable:
    """Read and check the data, and pass it to `add`, which puts a variable in the model.

    A frame's labels are kept on the variable, as `tag.column_labels` and `tag.row_index`.
    """
    labels: dict[str, Any] = {}
    if is_labelled(observed):
        frame = read_frame(observed)
        if frame.has_names:
            # The features of a DataArray may lie along either axis.
            axes = frame.cells.axes if isinstance(observed, xr.DataArray) else [frame.cells.columns]
            if order := _order_in_model(components, convert_dims(kwargs.get("dims")) or (), axes):
                observed = frame = match_columns(observed, order)
            labels["column_labels"] = frame.cells.columns.tolist()
        labels["row_index"] = frame.cells.index
    if isinstance(observed, Variable):
        check(observed)
        check_observed(name, observed, unsized)
        if isinstance(observed, SharedVariable) and observed.dtype in continuous_types:
            observed.container.type = _UnmaskingType(observed.dtype, observed.type.shape)
    else:
        values = encode_rows(components[0].owner.op, observed)
        check(data := pt.constant(values, name=name))
        check_observed(name, data, unsized)
        is_continuous = unsized.dtype in continuous_types
        # Given an array, PyMC would wrap large integers around, and impute the gaps.
        if not np.isnan(values).any():
            observed = values if is_continuous else pt.constant(values.astype(unsized.dtype), name)
        elif can_marginalise(components, values):
            observed, kwargs["dtype"] = data, None if is_continuous else "float64"
        else:
            observed = values
    rv = add(observed=observed, **kwargs)
    vars(rv.tag).update(labels)
    return rv
