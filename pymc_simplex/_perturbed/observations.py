"""Reading observed choices, orders and shares, and refusing those that would be misread."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.utils import MissingInputError
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.observed import check_observed, known_length, known_value
from pymc_simplex._tables.frames import is_labelled, read_frame
from pymc_simplex._tables.numbers import float_array

_NUMBER_THEM = (
    "give each option's position along the last axis of the logits, as "
    "pd.Index(options).get_indexer(choices) does for a list of the options' names"
)
_RESHAPE = (
    "A table in long format has a line for each option. Reshape its columns to (rows, options), "
    "as DataFrame.pivot does."
)
_AS_RANKS = (
    "An order lists options by number, from 0, beginning with the best. If the data give each "
    "option's rank instead, pass them as observed_ranks=."
)


def read_choices(name: str, observed: Any, logits: TensorVariable, unsized: TensorVariable) -> Any:
    """Return choices as PyMC should get them. `unsized` has only its parameters' shape."""
    observed, choices = _read(observed, _NUMBER_THEM)
    subject, options = f"the choices observed for {name!r}", known_length(logits.shape[-1])
    if choices is not None and options is not None:
        _refuse_indicators(subject, choices, logits, options)
    check_observed(name, pt.as_tensor(observed), unsized)
    if choices is None or options is None:
        return observed
    if (wrong := choices[(choices < 0) | (choices >= options)]).size:
        raise ValueError(f"{subject} must be from 0 to {options - 1}, got {wrong[0]:g}")
    return _as_whole(observed)


def _refuse_indicators(
    subject: str, choices: np.ndarray, logits: TensorVariable, options: int
) -> None:
    is_binary, count = np.isin(choices, (0, 1)).all(), choices.size
    if logits.ndim == 1 and choices.ndim == 1 and count > 1:
        has_flags = is_binary and count == options > 4
        has_blocks = count >= 10 and options % count == 0 and 0 < choices.max() < options // count
        if has_flags or has_blocks:
            raise ValueError(f"the logits are one row of {options} options. {_RESHAPE}")
    is_one_hot = is_binary and choices.shape[-1:] == (options,) and (choices.sum(-1) == 1).all()
    if is_one_hot and options > 1 and choices.ndim >= max(logits.ndim, 2):
        raise ValueError(f"{subject} are one-hot rows; turn them into numbers with argmax(axis=-1)")


def read_orders(
    name: str, observed: Any, logits: TensorVariable, unsized: TensorVariable, coords: Any
) -> Any:
    """Return orders as PyMC should get them. `coords` are labels that their columns can't have."""
    subject = f"the orders observed for {name!r}"
    columns = list(read_frame(observed).cells.columns) if is_labelled(observed) else []
    if any(isinstance(label, str) for label in columns) and set(columns) in map(set, coords):
        raise ValueError(f"{subject} have a column for each of {columns}. {_AS_RANKS}")
    observed, orders = _read(observed, _NUMBER_THEM)
    options, places = known_length(logits.shape[-1]), known_length(unsized.shape[-1])
    if orders is None or options is None:
        return observed
    if orders.shape[-1:] != (places,):
        raise ValueError(
            f"{subject} have shape {orders.shape}, but top and bottom ask for {places} of the "
            f"{options} options in each"
        )
    if np.isnan(orders).any():
        raise ValueError(f"{subject} have missing values; pad a short order with -1. {_AS_RANKS}")
    check_observed(name, pt.as_tensor(observed), unsized)
    advice = _RESHAPE if orders.ndim == 1 and orders.max() < options / 2 else _AS_RANKS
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
    _check_entrants(subject, orders.astype(int), logits)
    return _as_whole(observed)


def _check_entrants(subject: str, orders: np.ndarray, logits: TensorVariable) -> None:
    if (offered := _on_offer(logits)) is None:
        return
    rows = np.broadcast_shapes(offered.shape[:-1], orders.shape[:-1])
    offered, orders = (
        np.broadcast_to(a, (*rows, a.shape[-1])).reshape(-1, a.shape[-1]) for a in (offered, orders)
    )
    if (absent := (orders >= 0) & ~np.take_along_axis(offered, orders, -1)).any():
        row, place = np.argwhere(absent)[0]
        raise ValueError(
            f"{subject} list option {orders[row, place]} in row {row}, where its logit is -inf"
        )
    listed, entrants = (orders >= 0).sum(-1), offered.sum(-1)
    if (is_short := listed < np.minimum(entrants, orders.shape[-1])).any():
        row = is_short.argmax()
        raise ValueError(
            f"{subject} list only {listed[row]} of the {entrants[row]} options on offer in row "
            f"{row}. Give an option that took no part a logit of -inf, or set top to the number "
            "ranked."
        )


def _on_offer(logits: TensorVariable) -> np.ndarray | None:
    """Tell which logits are not -inf, by trying them at a draw from the prior, if there is one."""
    try:
        with np.errstate(all="ignore"):
            values = pm.draw(logits, random_seed=0, mode="FAST_COMPILE")
    except (NotImplementedError, MissingInputError):  # A flat prior, or a symbolic input.
        return None
    return None if np.isnan(values).any() else values > -np.inf


def orders_from_ranks(
    name: str, ranks: Any, logits: TensorVariable, top: int | None, bottom: int
) -> np.ndarray:
    """Turn a rank for each option, with NaN for those that have none, into orders."""
    ranks = float_array(ranks, advice="give each option's rank as a number, with the best lowest")
    subject = f"the ranks observed for {name!r}"
    options = known_length(logits.shape[-1])
    if ranks.ndim == 0 or options not in (None, ranks.shape[-1]):
        raise ValueError(f"{subject} have shape {ranks.shape}, but there are {options} options")
    by_rank, count = np.argsort(ranks), (~np.isnan(ranks)).sum(-1, keepdims=True)
    top = ranks.shape[-1] - bottom if top is None else top
    column = np.arange(top + bottom)
    place = np.where(column < top, column, column + np.maximum(count - top - bottom, 0))
    # Ties matter only where they touch a listed place.
    is_tied = np.diff(np.take_along_axis(ranks, by_rank, -1), prepend=np.nan, append=np.nan) == 0
    if (ties := np.take_along_axis(is_tied[..., 1:] | is_tied[..., :-1], place, -1)).any():
        raise ValueError(
            f"{subject} are tied in row {ties.any(-1).argmax()}, and noisy scores never tie. "
            "If only the best or the worst few were ranked, set top and bottom."
        )
    return np.where(place < count, np.take_along_axis(by_rank, place, -1), -1)


def rounding_allowance(options: Any) -> Any:
    """Return how far from one the sum of shares may be: what rounding to two decimals can do."""
    return pt.minimum(0.005 * options, 0.1) + 1e-6


def read_shares(name: str, observed: Any, unsized: TensorVariable) -> Any:
    """Return shares as PyMC should get them."""
    observed, shares = _read(observed, "pass only the columns of shares")
    subject, options = f"the shares observed for {name!r}", known_length(unsized.shape[-1])
    if shares is None or options is None:
        return observed
    if shares.shape[-1:] != (options,):
        raise ValueError(
            f"{subject} have shape {shares.shape}, but the logits have {options} options"
        )
    check_observed(name, pt.as_tensor(observed), unsized)
    rows = shares.reshape(-1, options)
    for is_wrong, fault in [(np.isnan(rows), "a missing value"), (rows < 0, "a negative value")]:
        if is_wrong.any():
            raise ValueError(f"{subject} have {fault} in row {is_wrong.any(-1).argmax()}")
    sums, allowance = rows.sum(-1), rounding_allowance(options).eval(mode="FAST_COMPILE")
    if not (is_off := abs(sums - 1) > allowance).any():
        return observed
    if (abs(sums / 100 - 1) <= allowance).all():
        raise ValueError(f"{subject} are percentages; divide them by 100")
    fault = f"{subject} sum to {sums[is_off][0]:g} in row {is_off.argmax()}, not to 1"
    if shares.ndim == 1 and options > 20 and shares.max() <= 1 < sums[0]:
        raise ValueError(f"{fault}. {_RESHAPE}")
    raise ValueError(
        f"{fault}. If they are amounts, divide each row by its total; "
        "if a good is left out, add a column for the rest."
    )


def check_probabilities(p: TensorVariable, axis: int) -> None:
    """Refuse probabilities that no scores give, if they are known when the graph is built."""
    if (values := known_value(p)) is None or values.size == 0:
        return
    if (wrong := values[~((values >= 0) & (values < np.inf))]).size:
        raise ValueError(f"p must be finite and not negative, got {wrong[0]:g}")
    if (values.max(axis) == 0).any():
        raise ValueError("p has a row of nothing but zeros")


def _read(observed: Any, advice: str) -> tuple[Any, np.ndarray | None]:
    """Return a variable or an array, and its values if they are known."""
    if isinstance(observed, Variable):
        return observed, known_value(observed)
    values = float_array(observed, advice=advice)
    return values, values


def _as_whole(observed: Any) -> Any:
    is_complete = isinstance(observed, np.ndarray) and not np.isnan(observed).any()
    return observed.astype("int64") if is_complete else observed
