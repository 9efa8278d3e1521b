"""Reading observed orders, and refusing those that would be misread."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.observed import check_observed, known_length
from pymc_simplex._perturbed.observations import (
    NUMBER_THEM,
    RESHAPE,
    as_whole,
    check_width,
    has_blocks,
    named_dims,
    on_offer,
    read_values,
    row_by_row,
)

_AS_RANKS = (
    "An order lists options by number, from 0, beginning with the best. If the data give each "
    "option's rank instead, pass them as observed_ranks=."
)


def _refuse_named_options(subject: str, observed: Any, own_dim: str | None) -> None:
    """Refuse columns that are named after the options, and not after the places of an order."""
    model, (columns, matches) = pm.modelcontext(None), named_dims(observed)
    if not any(own_dim in model.named_vars_to_dims.get(rv.name, ()) for rv in model.free_RVs):
        matches.pop(own_dim or "", None)
    if matches and any(isinstance(label, str) for label in columns):
        raise ValueError(f"{subject} have a column for each of {columns}. {_AS_RANKS}")


def read_orders(
    name: str, observed: Any, logits: TensorVariable, unsized: TensorVariable, own_dim: str | None
) -> Any:
    """Return orders as PyMC should get them. `own_dim` is the name given to their last axis."""
    subject = f"the orders observed for {name!r}"
    _refuse_named_options(subject, observed, own_dim)
    if isinstance(observed, list | tuple) and len(set(map(np.shape, observed))) > 1:
        raise ValueError(f"{subject} differ in length; pad a short order with -1")
    observed, orders = read_values(observed, NUMBER_THEM)
    options, places = known_length(logits.shape[-1]), known_length(unsized.shape[-1])
    if orders is None or options is None or places is None:
        return observed
    wanted = f"top and bottom ask for {places} of the {options} options in each"
    check_width(subject, orders, options, places, wanted)
    if logits.ndim == 1 and orders.ndim == 2 and has_blocks(orders, options):
        raise ValueError(f"the logits are one row of {options} options. {RESHAPE}")
    if np.isnan(orders).any():
        raise ValueError(f"{subject} have missing values; pad a short order with -1. {_AS_RANKS}")
    check_observed(name, pt.as_tensor(observed), unsized)
    advice = RESHAPE if orders.ndim == 1 and orders.max() < options / 2 else _AS_RANKS
    if (wrong := orders[(orders < -1) | (orders >= options)]).size:
        raise ValueError(f"{subject} must be from 0 to {options - 1}, got {wrong[0]:g}. {advice}")
    rows = orders.reshape(-1, orders.shape[-1]).astype(int)
    ordered = np.sort(rows)
    if (repeats := (np.diff(ordered) == 0) & (ordered[:, 1:] >= 0)).any():
        row, place = np.argwhere(repeats)[0]
        raise ValueError(f"{subject} repeat option {ordered[row, place]} in row {row}. {advice}")
    if (gaps := (rows[:, :-1] < 0) & (rows[:, 1:] >= 0)).any():
        raise ValueError(
            f"{subject} have -1 before an option in row {gaps.any(-1).argmax()}. {advice}"
        )
    _check_on_offer(subject, orders.astype(int), logits, unsized.owner.op.settings["bottom"])
    return as_whole(observed)


def _check_on_offer(subject: str, orders: np.ndarray, logits: TensorVariable, bottom: int) -> None:
    if (offered := on_offer(logits)) is None:
        return
    offered, orders = row_by_row(subject, offered, orders)
    if (absent := (orders >= 0) & ~np.take_along_axis(offered, orders, -1)).any():
        row, place = np.argwhere(absent)[0]
        raise ValueError(
            f"{subject} list option {orders[row, place]} in row {row}, where its logit is -inf"
        )
    listed, count = (orders >= 0).sum(-1), offered.sum(-1)
    if bottom and (is_short := listed < np.minimum(count, orders.shape[-1])).any():
        row = is_short.argmax()
        raise ValueError(
            f"{subject} list only {listed[row]} of the {count[row]} options on offer in row "
            f"{row}, and with bottom set every place must be filled. Give an option that took no "
            "part a logit of -inf."
        )
