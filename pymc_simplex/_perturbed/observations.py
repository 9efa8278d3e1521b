"""Reading observed choices, orders and shares, and refusing those that would be misread."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import ancestors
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
        if has_flags or _has_blocks(choices, options):
            raise ValueError(f"the logits are one row of {options} options. {_RESHAPE}")
    is_one_hot = is_binary and choices.shape[-1:] == (options,) and (choices.sum(-1) == 1).all()
    if is_one_hot and options > 1 and choices.ndim >= max(logits.ndim, 2):
        raise ValueError(f"{subject} are one-hot rows; turn them into numbers with argmax(axis=-1)")


def _has_blocks(picked: np.ndarray, options: int) -> bool:
    """Tell whether one row of logits seems to hold a block of options for each row of data."""
    rows = len(picked)
    return rows >= 10 and options % rows == 0 and 0 < picked.max() < options // rows


def _named_dims(observed: Any) -> tuple[list[Any], dict[str, list[Any]]]:
    """Return a frame's column names, and the model's coordinates with that set of labels."""
    columns = list(read_frame(observed).cells.columns) if is_labelled(observed) else []
    if columns == list(range(len(columns))):
        return columns, {}
    coords = pm.modelcontext(None).coords.items()
    return columns, {
        dim: list(labels) for dim, labels in coords if set(labels or ()) == set(columns)
    }


def _check_column_order(subject: str, observed: Any) -> None:
    columns, matches = _named_dims(observed)
    if matches and columns not in matches.values():
        dim, labels = matches.popitem()
        raise ValueError(
            f"{subject} have the columns {columns}, but the model's {dim!r} are {labels}; put "
            "the columns in that order"
        )


def _refuse_named_options(subject: str, observed: Any, own_dim: str | None) -> None:
    """Refuse columns that are named after the options, and not after the places of an order."""
    model, (columns, matches) = pm.modelcontext(None), _named_dims(observed)
    if not any(own_dim in model.named_vars_to_dims.get(rv.name, ()) for rv in model.free_RVs):
        matches.pop(own_dim or "", None)
    if matches and any(isinstance(label, str) for label in columns):
        raise ValueError(f"{subject} have a column for each of {columns}. {_AS_RANKS}")


def _check_width(subject: str, data: np.ndarray, options: int, width: int, wanted: str) -> None:
    """Refuse data with other than `width` columns, and logits that are in long format."""
    if options == 1 and data.size > 1:
        raise ValueError(f"the logits have only one option in each row. {_RESHAPE}")
    if data.shape[-1:] != (width,):
        if data.size == options and data.ndim > 1:
            raise ValueError(f"the logits are one row of {options} options. {_RESHAPE}")
        raise ValueError(f"{subject} have shape {data.shape}, but {wanted}")


def read_orders(
    name: str, observed: Any, logits: TensorVariable, unsized: TensorVariable, own_dim: str | None
) -> Any:
    """Return orders as PyMC should get them. `own_dim` is the name given to their last axis."""
    subject = f"the orders observed for {name!r}"
    _refuse_named_options(subject, observed, own_dim)
    if isinstance(observed, list | tuple) and len(set(map(np.shape, observed))) > 1:
        raise ValueError(f"{subject} differ in length; pad a short order with -1")
    observed, orders = _read(observed, _NUMBER_THEM)
    options, places = known_length(logits.shape[-1]), known_length(unsized.shape[-1])
    if orders is None or options is None or places is None:
        return observed
    wanted = f"top and bottom ask for {places} of the {options} options in each"
    _check_width(subject, orders, options, places, wanted)
    if logits.ndim == 1 and orders.ndim == 2 and _has_blocks(orders, options):
        raise ValueError(f"the logits are one row of {options} options. {_RESHAPE}")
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
    offered, orders = _row_by_row(subject, offered, orders)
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


def _row_by_row(subject: str, offered: np.ndarray, data: np.ndarray) -> list[np.ndarray]:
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


def _on_offer(logits: TensorVariable) -> np.ndarray | None:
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


def orders_from_ranks(
    name: str, ranks: Any, logits: TensorVariable, top: int | None, bottom: int
) -> np.ndarray:
    """Turn a rank for each option, with NaN for those that have none, into orders."""
    subject = f"the ranks observed for {name!r}"
    _check_column_order(subject, ranks)
    ranks = float_array(ranks, advice="give each option's rank as a number, with the best lowest")
    options = known_length(logits.shape[-1]) or np.atleast_1d(ranks).shape[-1]
    _check_width(subject, ranks, options, options, f"there are {options} options")
    by_rank, count = np.argsort(ranks), (~np.isnan(ranks)).sum(-1, keepdims=True)
    top = ranks.shape[-1] - bottom if top is None else top
    column = np.arange(top + bottom)
    place = np.where(column < top, column, column + np.maximum(count - top - bottom, 0))
    # Ties matter only where they touch a listed place.
    is_tied = np.diff(np.take_along_axis(ranks, by_rank, -1), prepend=np.nan, append=np.nan) == 0
    if (ties := np.take_along_axis(is_tied[..., 1:] | is_tied[..., :-1], place, -1)).any():
        is_long = ranks.ndim == 1 and options > 20 and len(np.unique(ranks)) < options / 2
        advice = (
            "If only the best or the worst few were ranked, set top and bottom, and give the "
            "others a rank of NaN."
        )
        raise ValueError(
            f"{subject} are tied in row {ties.any(-1).argmax()}, and noisy scores never tie. "
            f"{_RESHAPE if is_long else advice}"
        )
    return np.where(place < count, np.take_along_axis(by_rank, place, -1), -1)


def rounding_allowance(options: Any) -> Any:
    """Return how far from one the sum of shares may be: what rounding to two decimals can do."""
    return pt.minimum(0.005 * options, 0.1) + 1e-6


def read_shares(name: str, observed: Any, logits: TensorVariable, unsized: TensorVariable) -> Any:
    """Return shares as PyMC should get them."""
    subject, options = f"the shares observed for {name!r}", known_length(unsized.shape[-1])
    _check_column_order(subject, observed)
    observed, shares = _read(observed, "pass only the columns of shares")
    if shares is None or options is None:
        return observed
    _check_width(subject, shares, options, options, f"the logits have {options} options")
    check_observed(name, pt.as_tensor(observed), unsized)
    offered = _on_offer(logits)
    offered, rows = _row_by_row(subject, np.ones(1, bool) if offered is None else offered, shares)
    faults = [
        (np.isnan(rows), "a missing value in row {}"),
        (rows < -1e-9, "a negative value in row {}"),
        (rows < 0, "a value just below zero in row {}; round them, so that zeros are exact"),
        ((rows > 0) & ~offered, "a positive value in row {} where the logit is -inf"),
    ]
    for is_wrong, fault in faults:
        if is_wrong.any():
            raise ValueError(f"{subject} have {fault.format(is_wrong.any(-1).argmax())}")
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
