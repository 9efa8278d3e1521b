"""From a rank for each option to orders. A row with ties stands for all that break them."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.observed import known_length
from pymc_simplex._perturbed.observations import RESHAPE, check_column_order, check_width, on_offer
from pymc_simplex._tables.numbers import float_array

#: The most orders that one row's ties may stand for, which is those of a tie between six.
MOST_ORDERS = 720


class Ties(NamedTuple):
    """The orders that the tied rows stand for, one row after another."""

    rows: np.ndarray
    counts: np.ndarray
    orders: np.ndarray


def orders_from_ranks(
    name: str, ranks: Any, logits: TensorVariable, top: int | None, bottom: int
) -> tuple[np.ndarray, Ties | None]:
    """Return each row's first order, and all those of tied rows. An option may have a NaN rank."""
    subject = f"the ranks observed for {name!r}"
    check_column_order(subject, ranks)
    ranks = float_array(ranks, advice="give each option's rank as a number, with the best lowest")
    options = known_length(logits.shape[-1]) or np.atleast_1d(ranks).shape[-1]
    check_width(subject, ranks, options, options, f"there are {options} options")
    rows = ranks.reshape(-1, options)
    _refuse_zero_for_unranked(subject, rows)
    if bottom == 0:
        rows = _without_shared_last(rows, _count_on_offer(ranks, logits))

    by_rank, count = np.argsort(rows, kind="stable"), (~np.isnan(rows)).sum(-1, keepdims=True)
    top = options - bottom if top is None else top
    column = np.arange(top + bottom)
    places = np.where(column < top, column, column + np.maximum(count - top - bottom, 0))
    orders = np.where(places < count, np.take_along_axis(by_rank, places, -1), -1)
    # Ties matter only where they touch a listed place.
    is_tied = np.diff(np.take_along_axis(rows, by_rank, -1), prepend=np.nan, append=np.nan) == 0
    is_tied = np.take_along_axis(is_tied[:, 1:] | is_tied[:, :-1], places, -1)
    tied_rows, broken = np.flatnonzero(is_tied.any(-1)), []
    for row in tied_rows:
        groups = _groups(rows[row], orders[row])
        if math.prod(math.perm(len(tied), listed) for tied, listed in groups) > MOST_ORDERS:
            is_long = ranks.ndim == 1 and options > 20 and len(np.unique(ranks)) < options / 2
            advice = "Set top to the number of places before the large tie, or drop the row."
            raise ValueError(
                f"{subject} have ties in row {row} that stand for more than {MOST_ORDERS} orders. "
                f"{RESHAPE if is_long else advice}"
            )
        ways = itertools.product(*(itertools.permutations(*group) for group in groups))
        padding = orders[row][orders[row] < 0]
        broken.append([np.concatenate([*way, padding]) for way in ways])
        orders[row] = broken[-1][0]
    ties = Ties(tied_rows, np.array([*map(len, broken)]), np.vstack(broken)) if broken else None
    return orders.reshape(*ranks.shape[:-1], top + bottom), ties


def _groups(ranks: np.ndarray, order: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Return the options that have each listed rank, and how many of them the order lists."""
    levels, listed = np.unique(ranks[order[order >= 0]], return_counts=True)
    return [(np.flatnonzero(ranks == at), int(n)) for at, n in zip(levels, listed, strict=True)]


def _count_on_offer(ranks: np.ndarray, logits: TensorVariable) -> np.ndarray | int:
    """Count each row's options on offer. Rows that don't match the logits are refused later."""
    offered = on_offer(logits)
    if offered is None or offered.shape not in (ranks.shape, ranks.shape[-1:]):
        return ranks.shape[-1]
    return offered.sum(-1).reshape(-1, 1)


def _without_shared_last(rows: np.ndarray, offered: np.ndarray | int) -> np.ndarray:
    """Take the ranks from options that tie for the very last place, which says the same."""
    is_ranked = ~np.isnan(rows)
    is_last = rows == np.max(rows, axis=-1, where=is_ranked, initial=-np.inf, keepdims=True)
    is_whole = is_ranked.sum(-1, keepdims=True) == offered
    return np.where(is_last & is_whole & (is_last.sum(-1, keepdims=True) > 1), np.nan, rows)


def _refuse_zero_for_unranked(subject: str, rows: np.ndarray) -> None:
    """Refuse zeros, unless ranks count from 0 with one winner in every row, or may be negative."""
    zeros = (rows == 0).sum(-1)
    if zeros.any() and not (rows < 0).any() and (zeros != (rows >= 0).any(-1)).any():
        raise ValueError(
            f"{subject} have a 0 in row {zeros.argmax()}, which would be read as the best. Give an "
            "unranked option a rank of NaN. If 0 is the best rank, add 1 to all of them."
        )
