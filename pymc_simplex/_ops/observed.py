"""Checks of observed data when a model is built, where PyMC would go on with the wrong data."""

import math

import numpy as np
from pymc.pytensorf import resolve_shapes
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, graph_inputs
from pytensor.tensor import TensorType, TensorVariable


def is_data(variable: TensorVariable) -> bool:
    """Tell whether a variable depends on nothing but constants and data."""
    return all(
        isinstance(root, Constant)
        or (isinstance(root, SharedVariable) and isinstance(root.type, TensorType))
        for root in graph_inputs([variable])
    )


def known_value(variable: TensorVariable) -> np.ndarray | None:
    """Evaluate a variable that depends on nothing but constants and data."""
    if isinstance(variable, Constant):
        return variable.data
    return variable.eval(mode="FAST_COMPILE") if is_data(variable) else None


def known_length(length: TensorVariable) -> int | None:
    """Evaluate the length of an axis, if it is known."""
    value = known_value(*resolve_shapes([length]))
    return None if value is None else int(value)


def check_observed(name: str, observed: TensorVariable, unsized: TensorVariable) -> None:
    """Check data against a distribution that has only the shape of its parameters."""
    subject, ndim_supp = f"the data observed for {name!r}", unsized.owner.op.ndim_supp
    if ndim_supp and observed.ndim:  # A minibatch has a known width, though no known values.
        lengths = known_length(observed.shape[-1]), known_length(unsized.shape[-1])
        if len(set(lengths) - {None}) > 1:
            raise ValueError(
                "the data has {} features, but the components have {}".format(*lengths)
            )
    if (data := known_value(observed)) is None:
        return
    if np.isinf(data).any():
        raise ValueError(f"{subject} is infinite at {np.argwhere(np.isinf(data))[0].tolist()}")
    if unsized.dtype.startswith("int") and (fractions := data[data % 1 > 0]).size:
        raise ValueError(f"{subject} must be whole numbers, got {fractions[0]:g}")
    is_several = math.prod(data.shape[: data.ndim - ndim_supp]) > 1
    for axis in range(-min(data.ndim, unsized.ndim), -ndim_supp):
        rows = known_length(unsized.shape[axis]) if is_several and data.shape[axis] == 1 else None
        if rows not in (None, 1):
            raise ValueError(
                f"{subject} has shape {data.shape}, so each observation would count once for "
                f"each of the parameters' {rows} rows; drop the axis of length 1"
            )
