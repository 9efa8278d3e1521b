"""Checks of observed data when a model is built, where PyMC would go on with the wrong data."""

import numpy as np
from pymc.pytensorf import resolve_shapes
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, graph_inputs
from pytensor.tensor import TensorType, TensorVariable


def known_value(variable: TensorVariable) -> np.ndarray | None:
    """Evaluate a variable that depends on nothing but constants and data."""
    if isinstance(variable, Constant):
        return variable.data
    roots = graph_inputs([variable])
    if all(
        isinstance(root, Constant)
        or (isinstance(root, SharedVariable) and isinstance(root.type, TensorType))
        for root in roots
    ):
        return variable.eval(mode="FAST_COMPILE")
    return None


def known_lengths(*lengths: TensorVariable) -> list[int]:
    """Evaluate those lengths of axes that are known."""
    values = map(known_value, resolve_shapes(lengths))
    return [int(value) for value in values if value is not None]


def check_observed(name: str, observed: TensorVariable, unsized: TensorVariable) -> None:
    """Check data against a distribution that has only the shape of its parameters."""
    if (data := known_value(observed)) is None:
        return
    subject, ndim_supp = f"the data observed for {name!r}", unsized.owner.op.ndim_supp
    if np.isinf(data).any():
        raise ValueError(f"{subject} is infinite at {np.argwhere(np.isinf(data))[0].tolist()}")
    if unsized.dtype.startswith("int") and (fractions := data[data % 1 > 0]).size:
        raise ValueError(f"{subject} must be whole numbers, got {fractions[0]:g}")
    if ndim_supp and data.ndim:
        for features in set(known_lengths(unsized.shape[-1])) - {data.shape[-1]}:
            raise ValueError(
                f"the data has {data.shape[-1]} features, but the components have {features}"
            )
    for axis in range(-min(data.ndim, unsized.ndim), -ndim_supp):
        if data.shape[axis] == 1 < data.size / np.prod(data.shape[data.ndim - ndim_supp :]):
            for rows in set(known_lengths(unsized.shape[axis])) - {1}:
                raise ValueError(
                    f"{subject} has shape {data.shape}, so each observation would count once for "
                    f"each of the parameters' {rows} rows; drop the axis of length 1"
                )
