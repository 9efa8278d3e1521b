"""Choosing how to model each column of a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_simplex._families.gaussian.screening import distinct_rows
from pymc_simplex._families.table.columns import CATEGORICAL_TYPES, TYPES, Column, Columns
from pymc_simplex._families.table.numeric_columns import describe_count, describe_measurement
from pymc_simplex._tables.columns import find_label
from pymc_simplex._tables.frames import Frame

type ColumnTypes = Mapping[Any, str] | Sequence[str | None] | None

_MANY_LEVELS, _MOST_LEVELS = 20, 1000
_MOST_MEASUREMENTS = 200
_NAME_OF_AN_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|rownames?)|^Unnamed: 0)$|[a-z]I[dD]$")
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
    encoded = Columns(tuple(columns), frame.has_names).encode(frame)
    for j in _repeats(columns, encoded):
        columns[j] = replace(columns[j], type="ignored")
    # The range of a few rows is so narrow that a background confined to it would take real ones.
    beyond_range = float(np.clip(4 / len(distinct_rows(encoded)[0]) ** 0.5, 0.05, 0.5))
    described = Columns(tuple(columns), frame.has_names, beyond_range)
    if len(described.of_type("ignored")) == n_columns:
        raise ValueError("every column is constant, missing or ignored, so nothing is left to fit")
    if (size := len(described.of_type("measurement"))) > _MOST_MEASUREMENTS:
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
    if known.dtype.kind in "fc":  # This refuses what is infinite or complex.
        Column(label, "measurement").encode(known)
    type = type or _guess_type(label, known)
    if type in CATEGORICAL_TYPES:
        levels = _levels(known)
        if len(levels) > (most := 2 if type == "binary" else _MOST_LEVELS):
            raise _refusal(
                label, f"has {len(levels)} categories", f"group them into {most} or fewer"
            )
        return Column(label, type, levels)
    numbers = Column(label, type).encode(known)
    return (describe_count if type == "count" else describe_measurement)(label, numbers)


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
        text = pd.Series(known.unique()).astype(str)
        if text.str.fullmatch(_DATE).all():
            raise _refusal(label, "holds dates as text", "turn it into a number, such as an age")
        is_many = n_levels > _MANY_LEVELS
        if (
            is_many
            and not is_declared
            and pd.to_numeric(text, errors="coerce").notna().mean() > 0.9
        ):
            raise _refusal(label, "holds numbers as text", "convert it with pandas.to_numeric")
        if (is_many and n_levels > len(known) / 2) or n_levels == len(known) >= 10:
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
    """List the categories that occur, as numbers if they all are, and otherwise as text."""
    is_declared = isinstance(known.dtype, pd.CategoricalDtype)
    levels = (
        known.cat.remove_unused_categories().cat.categories if is_declared else known.unique()
    ).tolist()
    if not all(isinstance(level, int | float) for level in levels):
        levels = list(dict.fromkeys(map(str, levels)))
    return tuple(levels if is_declared else sorted(levels))


def _repeats(columns: list[Column], encoded: np.ndarray) -> list[int]:
    """List the columns that relabel an earlier one, or are linear in earlier measurements."""
    repeats, seen, measured = [], set(), []
    for j, column in enumerate(columns):
        if column.type == "ignored":
            continue
        grouping = pd.factorize(encoded[:, j])[0]
        key = (encoded[:, j] if column.type == "measurement" else grouping).tobytes()
        # In a handful of rows, or of rare answers, two columns can agree by chance.
        if (
            key in seen
            and np.count_nonzero(grouping != np.bincount(grouping + 1).argmax() - 1) > 10
        ):
            repeats.append(j)
        elif column.type == "measurement":
            measured.append(j)
        seen.add(key)

    lows, highs = (
        np.array([getattr(columns[j], end) for j in measured]) for end in ("low", "high")
    )
    shares = (encoded[:, measured] - lows) / (highs - lows)
    shares = shares[(abs(shares - 0.5) < 1e3).all(axis=1)]
    if len(shares) > len(measured) + 3 > 4:
        shares -= shares.mean(axis=0)
        lengths = np.linalg.norm(shares, axis=0)
        # Loose enough to see through rounding to float32.
        is_linear = abs(np.linalg.qr(shares, mode="r").diagonal()) < 1e-5 * lengths
        repeats += np.array(measured)[is_linear].tolist()
    return repeats
