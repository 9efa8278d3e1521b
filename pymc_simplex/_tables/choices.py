"""A long table of choices, turned into labelled arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._tables.frames import read_frame
from pymc_simplex._tables.text import check_identifiers, fold, respelled, tidied

_FLAGS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
# Options that are numbered anew in every situation would fill memory with what was not on offer.
_MOST_CELLS_PER_LINE = 200


def read_choices(
    frame: Any,
    *,
    situation: Hashable,
    option: Hashable,
    choice: Hashable,
    person: Hashable | None = None,
    attributes: Sequence[Hashable] | None = None,
) -> xr.Dataset:
    """Turn a table with a line for each option in each situation into the arrays of a model.

    Parameters
    ----------
    frame : DataFrame
        Of pandas, Polars or another library, with its lines in any order. An option that has no
        line in a situation was not on offer there.
    situation, option : column labels
        The columns that say which choice a line is part of, and which option it describes.
    choice : column label
        The column that flags the chosen line, as true and false, 1 and 0, or "yes" and "no". It may
        instead repeat the chosen option's label on every line of the situation.
    person : column label, optional
        Who chose. Situations may then be numbered anew for each person.
    attributes : list of column labels, optional
        The default is all the other columns of numbers, which may be text such as "$4.50". Any
        other column that is named here becomes an indicator for each level but the first. Options
        and levels that differ only in case or spaces are one.

    Returns
    -------
    xarray.Dataset
        `attributes` (situation, option, attribute), which is 0 for what was not on offer;
        `on_offer` (situation, option); `chosen` (situation), the position of the chosen option; and
        `person` (situation), if that was given. People, situations and options are sorted, or in
        the order of their categories.

    Raises
    ------
    ValueError
        If a situation has no choice, more than one, a repeated option or a missing value. The
        message names the situation.

    Examples
    --------
    >>> import pandas as pd
    >>> import pymc_simplex as ps
    >>> frame = pd.DataFrame({"trip": [1, 1, 2], "mode": ["car", "bus", "car"]})
    >>> frame = frame.assign(cost=[4.0, 2.0, 3.0], took=["no", "yes", "yes"])
    >>> data = ps.read_choices(frame, situation="trip", option="mode", choice="took")
    >>> data["chosen"].values, data["on_offer"].values.tolist()
    (array([0, 1]), [[True, True], [False, True]])
    """
    cells = read_frame(frame).cells.reset_index(drop=True)
    keys = [situation] if person is None or person == situation else [person, situation]
    roles = [*keys, option, choice]
    for j, (label, column) in enumerate(list(cells.items())):
        if label in keys:
            check_identifiers(column, f"column {label!r}")
        elif label in roles or column.dtype == "category":
            cells.isetitem(j, respelled(column))
        elif pd.api.types.infer_dtype(column) == "string":
            cells.isetitem(j, tidied(column))
    if attributes is None:
        numeric = cells.select_dtypes(["number", "bool"], exclude="timedelta")
        attributes = [label for label in numeric if label not in roles]
    attributes = [attributes] if isinstance(attributes, str) else list(attributes)
    _check_columns(cells, [*keys, option], [choice, *attributes])

    grouped = cells.groupby(keys, observed=True)
    rows, situations = grouped.ngroup().to_numpy(), grouped.size().index
    places, options = pd.factorize(cells[option], sort=True)
    shape = len(situations), len(options)
    if shape[0] * shape[1] > _MOST_CELLS_PER_LINE * len(cells):
        raise ValueError(
            f"column {option!r} has {len(options):,} options, of which a situation offers very "
            "few; number them within each situation, with frame.groupby(situation).cumcount()"
        )

    def refuse(is_wrong: Any, problem: str) -> None:
        if len(wrong := np.unique(rows[np.asarray(is_wrong)])):
            line = cells[rows == wrong[0]]
            name = ", ".join(f"{key} {line[key].iloc[0]}" for key in keys)
            others = f" (and {len(wrong) - 1:,} more)" if len(wrong) > 1 else ""
            raise ValueError(f"{name}{others} {problem}")

    advice = "" if person is not None else "; if situations are numbered by person, give person="
    refuse(cells.duplicated([*keys, option]), f"has an option more than once{advice}")
    is_chosen = _read_flags(cells[choice], cells[option], rows)
    counts = np.bincount(rows, is_chosen)[rows]
    refuse(counts == 0, 'has no choice; drop it, or add an option of "none" to every situation')
    refuse(counts > 1, "has more than one choice")
    for label in attributes:
        is_missing = cells[label].isna() | cells[label].isin([np.inf, -np.inf])
        refuse(is_missing, f"has no finite {label!r}; drop the lines that were not on offer")

    table = _as_numbers(cells[attributes])
    values, on_offer = np.zeros((*shape, table.shape[1])), np.zeros(shape, bool)
    values[rows, places], on_offer[rows, places] = table.to_numpy(float), True
    chosen = np.empty(len(situations), int)
    chosen[rows[is_chosen]] = places[is_chosen]
    variables = {
        "attributes": (("situation", "option", "attribute"), values),
        "on_offer": (("situation", "option"), on_offer),
        "chosen": ("situation", chosen),
    }
    if person is not None:
        variables["person"] = "situation", situations.get_level_values(0).tolist()
    coords = {
        "situation": situations.get_level_values(-1).tolist(),
        "option": options.tolist(),
        "attribute": table.columns.tolist(),
    }
    return xr.Dataset(variables, coords)


def _check_columns(cells: pd.DataFrame, keys: list[Hashable], others: list[Hashable]) -> None:
    if cells.empty:
        raise ValueError("the table has no lines")
    for label in keys + others:
        if (times := list(cells.columns).count(label)) != 1:
            raise ValueError(
                f"the table has {times} columns {label!r}, among {list(cells.columns)}"
            )
    for label in keys:
        if (missing := cells[label].isna()).any():
            raise ValueError(f"column {label!r} is missing in line {missing.argmax()}")


def _read_flags(choices: pd.Series, options: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Tell which lines were chosen. A missing flag is no choice."""
    choices, options = (x.astype(object).map(fold, na_action="ignore") for x in (choices, options))
    codes, levels = pd.factorize(choices)
    is_repeated = len(set(zip(rows, codes, strict=True))) == rows.max() + 1
    flags = [_FLAGS.get(level.removesuffix(".0")) for level in levels]
    if None in flags or (is_repeated and levels.isin(options).all()):
        if not is_repeated or not levels.isin(options).any():
            raise ValueError(
                f"column {choices.name!r} must flag the chosen lines, or repeat the chosen option "
                f"on every line of a situation; it has {levels[:5].tolist()}"
            )
        return (levels.get_indexer(options) == codes) & (codes >= 0)
    return np.array([*flags, False])[codes]


def _as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    columns = [table[[]]]
    for label, column in table.items():
        if column.dtype.kind in "mMc":
            raise ValueError(f"column {label!r} is {column.dtype}; convert it to real numbers")
        if column.dtype.kind in "biuf":
            columns.append(column.to_frame())
        else:
            levels = column.astype("category").cat.remove_unused_categories()
            columns.append(pd.get_dummies(levels, str(label), "=", drop_first=True))
    return pd.concat(columns, axis=1)
