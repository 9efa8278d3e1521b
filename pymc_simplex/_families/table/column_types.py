"""Choosing how to model each column of a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_simplex._families.cleaning import distinct_rows
from pymc_simplex._families.table.columns import CATEGORICAL_TYPES, TYPES, Column, Columns
from pymc_simplex._families.table.dummies import merge_dummies
from pymc_simplex._families.table.numeric_columns import (
    describe_count,
    describe_measurement,
    with_ranks,
)
from pymc_simplex._families.table.redundancy import find_redundant
from pymc_simplex._tables.columns import find_label
from pymc_simplex._tables.frames import Frame
from pymc_simplex._tables.numbers import read_numbers
from pymc_simplex._tables.text import decimal_marks, fold, parse_numbers, spelling, without_gaps

type ColumnTypes = Mapping[Any, str] | Sequence[str | None] | None

_MANY_LEVELS, _MOST_LEVELS = 20, 1000
_MOST_MEASUREMENTS = 200
_NAME_OF_AN_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|rownames?)|^Unnamed: 0)$|[a-z]I[dD]$")
_NUMBER_WITH_A_UNIT = r"[^\w(\[]*\d+([.,' ]\d+)*(e[-+]?\d+)?\D*"
_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}([ T].*)?"


def describe_columns(frame: Frame, column_types: ColumnTypes) -> Columns:
    """Give each column a type, and ignore those that only repeat what others say."""
    n_rows, n_columns = frame.cells.shape
    if n_rows < 2 or n_columns < 1:
        raise ValueError(f"data needs at least 2 rows and 1 column, got {n_rows} and {n_columns}")
    labels = frame.cells.columns.tolist()
    chosen = _chosen_types(labels, column_types)
    columns = [
        _describe(labels[j], frame.cells.iloc[:, j], chosen.get(j)) for j in range(n_columns)
    ]
    rows, n_distinct = _sorted_rows(columns, frame)
    columns = _count_once(columns, frame, rows, [j for j in range(n_columns) if not chosen.get(j)])
    # The range of a few rows is so narrow that a background confined to it would take real ones.
    beyond_range = float(np.clip(4 / n_distinct**0.5, 0.05, 0.5))
    described = Columns(tuple(columns), frame.has_names, beyond_range)
    if len(described.of_type("ignored")) == n_columns:
        raise ValueError("every column is constant, missing or ignored, so nothing is left to fit")
    if (size := len(described.measured)) > _MOST_MEASUREMENTS:
        raise ValueError(
            f"the table has {size} measurements, and their correlations can be modelled for up to "
            f"{_MOST_MEASUREMENTS}; use their principal components, or SparseGaussianMixture with "
            'covariance_type="diag"'
        )
    return described


def _chosen_types(labels: list[Any], column_types: ColumnTypes) -> dict[int, str | None]:
    if isinstance(column_types, Mapping | pd.Series):
        if absent := [label for label in column_types.keys() if not find_label(labels, label)]:  # noqa: SIM118
            raise ValueError(f"column_types names {absent}, but the columns are {labels}")
        chosen = {j: to for label, to in column_types.items() for j in find_label(labels, label)}
    elif isinstance(column_types, str) or len(column_types or labels) != len(labels):
        raise ValueError(
            "column_types must map names to types, or list a type for each of the "
            f"{len(labels)} columns; got {column_types!r}"
        )
    else:
        chosen = dict(enumerate(column_types or ()))
    # What `Columns.types` reports may be passed back, and is then found again.
    chosen = {j: to for j, to in chosen.items() if not str(to).startswith(("ignored: ", "dummy: "))}
    if unknown := [to for to in chosen.values() if to not in (*TYPES, None)]:
        raise ValueError(f"a column's type must be one of {list(TYPES)}, got {unknown[0]!r}")
    return chosen


def _describe(label: Any, cells: pd.Series, type: str | None) -> Column:
    known = cells.dropna()
    if type == "ignored" or known.empty:
        return Column(label, "ignored")
    if known.dtype == object and not known.map(pd.api.types.is_hashable).all():
        raise TypeError(f"column {label!r}: each argument must be a string, a boolean or a number")
    if known.nunique() == 1:
        return Column(label, "ignored")
    if known.dtype.kind in "mM" or isinstance(known.dtype, pd.PeriodDtype):
        raise _refusal(label, "holds dates or times", "turn it into a number, such as an age")
    decimal_mark = "."
    if known.dtype.kind in "fc":  # This refuses what is infinite or complex.
        read_numbers(known.to_frame(label))
    elif known.dtype.kind not in "biu":
        known, decimal_mark = _read_text(label, without_gaps(known), type)
        if known.nunique() < 2:
            return Column(label, "ignored")
    type = type or _guess_type(label, known)
    if type in CATEGORICAL_TYPES:
        levels = _levels(known)
        if len(levels) > (most := 2 if type == "binary" else _MOST_LEVELS):
            raise _refusal(
                label, f"has {len(levels)} categories", f"group them into {most} or fewer"
            )
        column = Column(label, type, levels, decimal_mark=decimal_mark)
        if type == "ordered":
            return with_ranks(column, column.find_levels(column.encode(known)))
        return column
    numbers = Column(label, type).encode(known)
    described = (describe_count if type == "count" else describe_measurement)(label, numbers)
    return replace(described, decimal_mark=decimal_mark)


def _read_text(label: Any, known: pd.Series, type: str | None) -> tuple[pd.Series, str]:
    """Return the numbers that the cells hold and their decimal mark, or else their categories."""
    is_declared = isinstance(known.dtype, pd.CategoricalDtype)
    found, distinct = pd.factorize(known, sort=is_declared)
    cells = distinct.tolist()
    are_levels = type in CATEGORICAL_TYPES or (is_declared and type is None)
    if are_levels and all(isinstance(cell, int | float) for cell in cells):
        return known, "."
    # Declared categories are taken at their word, unless they are many and look like fractions.
    is_fine = len(cells) > _MANY_LEVELS and any(re.search("[.,]", str(cell)) for cell in cells)
    if (not are_levels or (type is None and is_fine)) and (marks := decimal_marks(cells)):
        if len(marks) > 1:
            example = next(cell for cell in cells if "," in str(cell))
            raise _refusal(
                label,
                f"holds numbers as text, and the comma in {example!r} is ambiguous",
                "convert it, as pandas.read_csv does with its arguments decimal and thousands",
            )
        return pd.Series(parse_numbers(cells, marks)[found]), marks

    # Each level keeps its commonest spelling.
    spellings = pd.Series(np.bincount(found), list(map(spelling, cells))).groupby(level=0).sum()
    spelled = {fold(text): text for text in spellings.sort_values(kind="stable").index}
    keys = list(map(fold, cells))
    order = list(dict.fromkeys(keys))
    if not is_declared:  # Numbers come first and by size, so that "10" follows "9".
        order = [order[i] for i in np.lexsort((np.array(order), parse_numbers(order, ".")))]
    levels = pd.Categorical.from_codes(
        pd.Index(order).get_indexer(keys)[found],
        [spelled[key] for key in order],
        ordered=is_declared and known.cat.ordered,
    )
    if not are_levels and type is None and len(order) > 2:
        _refuse_dates_and_amounts(label, levels.categories.to_series())
    return pd.Series(levels), "."


def _refuse_dates_and_amounts(label: Any, text: pd.Series) -> None:
    """Refuse dates, and numbers with units or stray words, but not "1", "2" and "3+"."""
    if text.str.fullmatch(_DATE).all():
        raise _refusal(label, "holds dates as text", "turn it into a number, such as an age")
    is_number = text.str.fullmatch(_NUMBER_WITH_A_UNIT)
    has_fractions = text[is_number].str.contains(r"\d[.,]\d\d?(?!\d)").any()
    if is_number.mean() > 0.75 and is_number.sum() > (5 if has_fractions else _MANY_LEVELS):
        odd = text[np.isnan([parse_numbers(text.tolist(), mark) for mark in ".,"]).all(axis=0)]
        raise _refusal(
            label,
            f"holds numbers as text, but {f'also {odd.iloc[0]!r}' if len(odd) else 'not plainly'}",
            "convert it with pandas.to_numeric, give it the type 'category' if they are codes",
        )


def _refusal(label: Any, fault: str, cure: str) -> ValueError:
    return ValueError(
        f"column {label!r} {fault}; {cure}, or leave it out with column_types="
        f"{{{label!r}: 'ignored'}}"
    )


def _guess_type(label: Any, known: pd.Series) -> str:
    n_levels, is_declared = known.nunique(), isinstance(known.dtype, pd.CategoricalDtype)
    identifier = "make it the index, give it a type in column_types if it is data"
    if n_levels == 2:
        return "binary"
    if is_declared and known.cat.ordered:
        return "ordered"
    if known.dtype.kind not in "iuf":
        n_unique = np.sum(known.value_counts() == 1)
        if (n_levels > _MANY_LEVELS and 2 * n_unique >= len(known)) or n_unique == len(known) >= 10:
            raise _refusal(label, "looks like an identifier or free text", identifier)
        return "category"

    # Ratings, counts, codes and rounded measurements look alike, so none is guessed at.
    numbers = known.to_numpy(float)
    if (numbers % 1 > 0).any():
        return "measurement"
    is_a_numbering = n_levels == len(numbers) and np.ptp(numbers) < 1.5 * n_levels
    if n_levels > _MANY_LEVELS and (is_a_numbering or _NAME_OF_AN_IDENTIFIER.search(str(label))):
        raise _refusal(label, "looks like an identifier", identifier)
    return "measurement"


def _levels(known: pd.Series) -> tuple[Any, ...]:
    """List the categories that occur, in their declared order if they have one."""
    if isinstance(known.dtype, pd.CategoricalDtype):
        return tuple(known.cat.remove_unused_categories().cat.categories.tolist())
    return tuple(sorted(known.unique().tolist()))


def _sorted_rows(columns: list[Column], frame: Frame) -> tuple[np.ndarray, int]:
    """Return the encoded rows, sorted and without mere copies, and how many are distinct."""
    described = Columns(tuple(columns), frame.has_names)
    rows, inverse = distinct_rows(described.encode(frame))
    # Among so many possible rows, no two would be equal by chance.
    sizes = [len(pd.unique(cells)) for cells in rows.T[described.is_measured]]
    are_copies = np.log(sizes).sum() > 2 * np.log(len(inverse))
    return rows if are_copies else rows[np.sort(inverse)], len(rows)


def _count_once(
    columns: list[Column], frame: Frame, rows: np.ndarray, free: list[int]
) -> list[Column]:
    """Merge dummies, and set aside what other columns determine. Only `free` columns may change."""
    merged = merge_dummies(columns, rows, free)
    if merged != columns:
        rows, _ = _sorted_rows(merged, frame)
    result = list(merged)
    for j, sources in find_redundant(merged, rows, free).items():
        names = [repr(merged[k].name) for k in sources]
        reason = f"follows from {', '.join(names[:5])}{' and more' * (len(names) > 5)}"
        for k in merged[j].dummies or [j]:
            result[k] = replace(columns[k], type="ignored", reason=reason)
    return result
