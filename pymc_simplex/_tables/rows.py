"""Matching the rows of one table to those of another, by their index or by their order."""

import warnings
from pathlib import Path

import pandas as pd

INDEX_BY_GROUP = (
    "have each group's label once in its index; take frame.set_index(person) of a table of people, "
    "or frame.groupby(person).first() of a long table"
)


def match_rows(cells: pd.DataFrame, index: pd.Index, name: str) -> pd.DataFrame | None:
    """Line the argument `name` up with the fitted `index`, or return None if it has other rows.

    The numbers 0, 1, ... may be labels or mere positions, as `reset_index` and `merge` leave them.
    If the two readings match the rows differently, the user is told.
    """
    own, index = cells.index.to_flat_index(), index.to_flat_index()
    if own.equals(index):
        return cells
    positions = pd.RangeIndex(len(index))
    by_order = len(own) == len(index) and (own.equals(positions) or index.equals(positions))
    by_label = own.is_unique and index.isin(own).all()
    if by_label and by_order:
        advice = "take its .loc[X.index] to match by number, or .set_axis(X.index) to keep order"
        if index.equals(positions):
            raise ValueError(
                f"the fitted rows are numbered from 0, and {name} has those numbers in another "
                "order; use sort_index() to match them by number, or reset_index(drop=True) to "
                "keep its order"
            )
        if index.has_duplicates:
            raise ValueError(
                f"{name} is numbered from 0, and the fitted rows repeat some of those numbers, as "
                f"after pd.concat; {advice}"
            )
        warnings.warn(
            f"{name} is numbered from 0, and the fitted rows have those numbers in another order. "
            "They are matched by number, which is wrong if its index has been reset. To say which "
            f"you mean, {advice}.",
            skip_file_prefixes=(str(Path(__file__).parents[1]),),
        )
    if by_label and not index.equals(positions):
        return cells.iloc[own.get_indexer(index)]
    return cells if by_order else None


def match_groups(cells: pd.DataFrame, labels: pd.Index) -> pd.DataFrame | None:
    """Line a table up with the groups' `labels` by its index, or return None if that lacks them.

    Groups are sorted, so a table's order says nothing. Nor do the row numbers of a long table,
    which may happen to include every label.
    """
    own, labels = cells.index.to_flat_index(), labels.to_flat_index()
    are_row_numbers = own.name is None and own.dtype.kind in "iu" and len(own) > len(labels)
    if are_row_numbers or own.has_duplicates or not labels.isin(own).all():
        return None
    return cells.iloc[own.get_indexer(labels)]
