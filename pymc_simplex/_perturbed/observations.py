"""What the readers of observed choices, orders and shares have in common."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MissingInputError
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.observed import known_value
from pymc_simplex._tables.frames import is_labelled, read_frame
from pymc_simplex._tables.numbers import float_array

NUMBER_THEM = (
    "give each option's position along the last axis of the logits, as "
    "pd.Index(options).get_indexer(choices) does for a list of the options' names"
)
RESHAPE = (
    "A table in long format has a line for each option. Reshape its columns to (rows, options), "
    "as DataFrame.pivot does."
)


def has_blocks(picked: np.ndarray, options: int) -> bool:
    """Tell whether one row of logits seems to hold a block of options for each row of data."""
    rows = len(picked)
    return rows >= 10 and options % rows == 0 and 0 < picked.max() < options // rows


def named_dims(observed: Any) -> tuple[list[Any], dict[str, list[Any]]]:
    """Return a frame's column names, and the model's coordinates with that set of labels."""
    columns = list(read_frame(observed).cells.columns) if is_labelled(observed) else []
    if columns == list(range(len(columns))):
        return columns, {}
    coords = pm.modelcontext(None).coords.items()
    return columns, {
        dim: list(labels) for dim, labels in coords if set(labels or ()) == set(columns)
    }


def check_column_order(subject: str, observed: Any) -> None:
    columns, matches = named_dims(observed)
    if matches and columns not in matches.values():
        dim, labels = matches.popitem()
        raise ValueError(
            f"{subject} have the columns {columns}, but the model's {dim!r} are {labels}; put "
            "the columns in that order"
        )


def check_width(subject: str, data: np.ndarray, options: int, width: int, wanted: str) -> None:
    """Refuse data with other than `width` columns, and logits that are in long format."""
    if options == 1 and data.size > 1:
        raise ValueError(f"the logits have only one option in each row. {RESHAPE}")
    if data.shape[-1:] != (width,):
        if data.size == options and data.ndim > 1:
            raise ValueError(f"the logits are one row of {options} options. {RESHAPE}")
        raise ValueError(f"{subject} have shape {data.shape}, but {wanted}")


def row_by_row(subject: str, offered: np.ndarray, data: np.ndarray) -> list[np.ndarray]:
    """Broadcast the rows of both, and return them as matrices."""
    try:
        rows = np.broadcast_shapes(offered.shape[:-1], data.shape[:-1])
    except ValueError as error:
        raise ValueError(
            f"{subject} have shape {data.shape}, whose rows do not match those of the logits, "
            f"which have shape {offered.shape}"
        ) from error
    return [
        np.broadcast_to(a, (*rows, a.shape[-1])).reshape(-1, a.shape[-1]) for a in (offered, data)
    ]


def on_offer(logits: TensorVariable) -> np.ndarray | None:
    """Tell which logits are not -inf where a sampler would start, if that is known."""
    model, inputs = pm.modelcontext(None), set(ancestors([logits]))
    unknowns = [rv for rv in model.free_RVs if rv in inputs]
    try:
        starts = make_initial_point_expression(
            free_rvs=unknowns,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={rv: model.rvs_to_initial_values[rv] for rv in unknowns},
        )
        logits = graph_replace(logits, dict(zip(unknowns, starts, strict=True)), strict=False)
        with np.errstate(all="ignore"):
            values = pm.draw(logits, random_seed=0, mode="FAST_COMPILE")
    except (NotImplementedError, MissingInputError):  # No such start, or a symbolic input.
        return None
    return None if np.isnan(values).any() else values > -np.inf


def read_values(observed: Any, advice: str) -> tuple[Any, np.ndarray | None]:
    """Return a variable or an array, and its values if they are known."""
    if isinstance(observed, Variable):
        return observed, known_value(observed)
    values = float_array(observed, advice=advice)
    return values, values


def as_whole(observed: Any) -> Any:
    is_complete = isinstance(observed, np.ndarray) and not np.isnan(observed).any()
    return observed.astype("int64") if is_complete else observed
