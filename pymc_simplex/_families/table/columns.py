"""How a table's columns are modelled, and their cells as numbers and back."""

import json
import warnings
from dataclasses import KW_ONLY, asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_simplex._families.cleaning import find_copies
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.frames import is_labelled, read_array
from pymc_simplex._tables.text import find_among, is_gap, parse_numbers

CATEGORICAL_TYPES = ("binary", "category", "ordered")
TYPES = ("measurement", "count", *CATEGORICAL_TYPES, "ignored")
# A cell this many ranges away is as stray as any can be, and its square is still a double.
_FARTHEST = 1e100
NO_DUMMY = "(none of them)"  # the level of the rows in which no dummy is on
_FIRST_DUMMY_CODE = 2  # A dummy is 0 or 1, so encoded rows can be told from the user's.
_MANY_CELLS, _LARGE_SHARE = 3, 0.05


@dataclass(frozen=True)
class Column:
    """One column's type, and the constants of its likelihood.

    Attributes
    ----------
    label : hashable
    type : str
        One of `TYPES`.
    levels : tuple
        The values that have a probability of their own: every category, or a numeric column's point
        masses. Ordered levels stand for their ranks instead. Text is encoded as its position here,
        and a number as itself.
    low, median, high : float
        Of the other numbers or the ranks, outliers apart.
    step : float
        What those are rounded to, or 0. Only release 0.2 gave no step to counts and ordered levels.
        It modelled the levels as categories, and a count as zero, or one more than a negative
        binomial, or missing if it was above `high`.
    spread : float
        The standard deviation with which a value is spread around itself, to undo its rounding.
    decimal_mark : str
        Of its numbers, where they come as text.
    reason : str
        Why an ignored column adds no evidence, if it was set aside for that.
    group : str
        The name of the category of which it is a dummy, if it is one.
    dummies : tuple of int
        The positions of all those dummies, in the first of them. That one holds their category.
    """

    label: Any
    type: str
    levels: tuple[Any, ...] = ()
    low: float = 0.0
    median: float = 0.0
    high: float = 0.0
    step: float = 0.0
    spread: float = 0.0
    _: KW_ONLY
    decimal_mark: str = "."
    reason: str = ""
    group: str = ""
    dummies: tuple[int, ...] = ()

    @property
    def name(self) -> Any:
        """What results call the column."""
        return self.group if self.dummies else self.label

    @property
    def is_measured(self) -> bool:
        """Whether the column is a coordinate of the components' Student's t."""
        return self.type == "measurement" or (self.step > 0 and self.type != "ignored")

    @property
    def has_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    @property
    def codes(self) -> np.ndarray:
        """The levels as they are encoded."""
        if not self.has_text:
            return np.array(self.levels, float)
        return np.arange(len(self.levels), dtype=float) + _FIRST_DUMMY_CODE * bool(self.dummies)

    @property
    def n_answers(self) -> int:
        """The levels, and for a column with point masses one more answer for all the rest."""
        if self.type == "ignored" or not self.levels or (self.type == "ordered" and self.step):
            return 0
        return len(self.levels) + (self.type not in CATEGORICAL_TYPES)

    def find_levels(self, cells: np.ndarray) -> np.ndarray:
        """Return the position of each encoded cell among the levels, or -1."""
        if not self.levels:
            return np.full(len(cells), -1)
        codes = self.codes
        if (codes % 1).any():  # Fractions match in single precision, in which some users hold them.
            with np.errstate(over="ignore"):
                codes, cells = (
                    np.where(x == np.floor(x), x, x.astype("f")) for x in (codes, cells)
                )
        order = np.argsort(codes)
        nearest = order[np.searchsorted(codes[order[:-1]], cells)]
        return np.where(codes[nearest] == cells, nearest, -1)

    def encode(self, cells: pd.Series) -> np.ndarray:
        """Turn the user's cells into numbers. A category that was never seen becomes missing."""
        if self.has_text:
            found, distinct = pd.factorize(cells)
            codes = np.append(self.codes, np.nan)[find_among(distinct.tolist(), self.levels)]
            return np.append(codes, np.nan)[found]
        if self.type == "ignored" and not self.reason and cells.dtype.kind not in "biuf":
            return np.full(len(cells), np.nan)
        numbers = self._read_numbers(cells)
        if self.type in CATEGORICAL_TYPES:
            return np.append(self.codes, np.nan)[self.find_levels(numbers)]
        if self.type == "count" and len(odd := numbers[(numbers < 0) | (numbers % 1 > 0)]):
            raise ValueError(
                f"column {self.label!r} is modelled as a count, but has the value {odd[0]:g}; "
                f"if it is not one, fit with column_types={{{self.label!r}: 'measurement'}}"
            )
        return numbers

    def _read_numbers(self, cells: pd.Series) -> np.ndarray:
        """Read numbers in any form. A measurement or a count refuses any other cell."""
        is_strict = self.type not in (*CATEGORICAL_TYPES, "ignored")
        if cells.dtype.kind in "biuf":
            numbers = cells.to_numpy(float, na_value=np.nan)
        else:
            found, distinct = pd.factorize(cells)
            distinct = distinct.tolist()
            # A new file may use the other decimal mark, but one column never uses both.
            marks = self.decimal_mark, *".,".replace(self.decimal_mark, "")
            parsed = min(
                (parse_numbers(distinct, m) for m in marks), key=lambda x: np.isnan(x).sum()
            )
            odd = [distinct[i] for i in np.flatnonzero(np.isnan(parsed)) if not is_gap(distinct[i])]
            if odd and is_strict:
                raise ValueError(
                    f"column {self.label!r} is not numeric, since it holds {odd[0]!r}; it is "
                    f"modelled as a {self.type}, so give it real numbers, and NaN for a gap"
                )
            numbers = np.append(parsed, np.nan)[found]
        if is_strict and np.isinf(numbers).any():
            raise ValueError(
                f"column {self.label!r} has infinite values; use NaN for a missing value"
            )
        return numbers

    def decode(self, cells: np.ndarray) -> Any:
        """Undo `encode`."""
        if self.type not in CATEGORICAL_TYPES and not self.has_text:
            return cells
        is_ordered = self.type == "ordered"
        return pd.Categorical.from_codes(self.find_levels(cells), list(self.levels), is_ordered)


class Parts(NamedTuple):
    """Encoded rows as the parts of the family see them."""

    measurements: np.ndarray  # (rows, D), with each range mapped to [0, 1], and NaN for gaps
    answers: np.ndarray  # (rows, items), numbered through all items; a gap is the last number + 1
    counts: np.ndarray  # of release 0.2, each less one; NaN for zeros and gaps, -1 if impossible


@dataclass(frozen=True)
class Columns:
    """All the columns of a table, in its order."""

    all: tuple[Column, ...]
    has_names: bool
    beyond_range: float = 0.05  # the share of a stray row's measurements outside their ranges

    @property
    def labels(self) -> list[Any]:
        return [column.label for column in self.all]

    @property
    def types(self) -> dict[Any, str]:
        """Each column's type, or what became of it and why."""
        return {
            column.label: f"ignored: {column.reason}"
            if column.reason
            else f"dummy: a level of the category {column.group!r}"
            if column.group
            else column.type
            for column in self.all
        }

    @property
    def is_measured(self) -> np.ndarray:
        return np.array([column.is_measured for column in self.all])

    @property
    def coordinates(self) -> dict[str, list[str]]:
        """The labels along each axis of the parameters, for the axes that are not empty."""
        answers = [
            f"{column.name}={level}"
            for column in self.items.values()
            for level in (*column.levels, "other")[: column.n_answers]
        ]
        measured = [str(column.label) for column in self.measured.values()]
        axes = {"measurement": measured, "answer": answers}
        return {dim: labels for dim, labels in axes.items() if labels}

    def find_copies(self, encoded: np.ndarray) -> np.ndarray:
        """Tell which rows copy an earlier one. Answers and point masses may recur by chance."""
        measurements, answers, _ = self.split(encoded)
        cells = np.hstack([measurements, answers])
        return find_copies(cells, np.arange(cells.shape[1]) < len(self.measured))

    def of_type(self, type: str) -> dict[int, Column]:
        """Return the columns of one type, by position."""
        return {j: column for j, column in enumerate(self.all) if column.type == type}

    @cached_property
    def measured(self) -> dict[int, Column]:
        """The measurements, the counts and the ordered columns, by position."""
        return {j: column for j, column in enumerate(self.all) if column.is_measured}

    @property
    def is_rounded(self) -> bool:
        return any(column.step for column in self.measured.values())

    @cached_property
    def steps(self) -> np.ndarray:
        """What each of those is rounded to, as a share of its range."""
        return np.array([column.step for column in self.measured.values()]) / self.ranges[1]

    @cached_property
    def spreads(self) -> np.ndarray:
        """How far the values of each are spread, as a share of its range."""
        return np.array([column.spread for column in self.measured.values()]) / self.ranges[1]

    @cached_property
    def items(self) -> dict[int, Column]:
        """The columns that have answers, by position."""
        return {j: column for j, column in enumerate(self.all) if column.n_answers}

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each item's first answer, and last the number of all answers."""
        return np.cumsum([0, *(column.n_answers for column in self.items.values())])

    @cached_property
    def item_of_answer(self) -> np.ndarray:
        """The number of the item that each answer belongs to."""
        return np.arange(len(self.items)).repeat(np.diff(self.starts))

    @cached_property
    def ranges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each measurement's lowest value, its range, and its median as a share of that."""
        constants = [(c.low, c.median, c.high) for c in self.measured.values()]
        low, median, high = np.reshape(constants, (-1, 3)).T
        return low, high - low, (median - low) / (high - low)

    def encode(self, data: Any, may_be_encoded: bool = False) -> np.ndarray:
        """Find these columns in a table of any kind, and return (rows, columns) numbers.

        If `may_be_encoded`, a bare array of floats is taken to hold text as this method leaves it.
        """
        frame = match_columns(data, self.labels if self.has_names else range(len(self.all)))
        is_encoded = may_be_encoded and not is_labelled(data) and read_array(data).dtype.kind == "f"
        given = [cells for _, cells in frame.cells.items()]
        encoded = np.empty(frame.cells.shape, order="F")
        for j, (column, cells) in enumerate(zip(self.all, given, strict=True)):
            if (
                is_encoded
                and column.has_text
                and (not column.dummies or cells.isin(column.codes).any())
            ):
                encoded[:, j] = cells
            elif column.dummies:
                encoded[:, j] = self._encode_dummies(column, given)
            else:
                encoded[:, j] = column.encode(cells)
                if column.type in CATEGORICAL_TYPES:
                    _check_levels(column, cells[np.isnan(encoded[:, j])], cells, frame.has_names)
        return np.ascontiguousarray(encoded)

    def _encode_dummies(self, column: Column, given: list[pd.Series]) -> np.ndarray:
        """Read the level that is on. A row in which that is unclear is missing."""
        dummy = replace(self.all[column.dummies[1]], type="binary")
        flags = np.column_stack([dummy.encode(given[j]) for j in column.dummies])
        for j, is_unknown in zip(column.dummies, np.isnan(flags.T), strict=True):
            _check_levels(replace(dummy, label=self.all[j].label), given[j][is_unknown], given[j])
        if column.levels[-1] == NO_DUMMY:
            flags = np.column_stack([flags, (flags == 0).all(axis=1)])
        is_on = flags == 1
        return np.where(is_on.sum(axis=1) == 1, column.codes[is_on.argmax(axis=1)], np.nan)

    def decode(self, encoded: np.ndarray) -> pd.DataFrame:
        """Turn encoded rows into a frame of the columns as they are modelled."""
        frame = pd.DataFrame({j: column.decode(encoded[:, j]) for j, column in enumerate(self.all)})
        return frame.set_axis([column.name for column in self.all], axis=1)

    def restore(self, encoded: np.ndarray) -> pd.DataFrame:
        """Turn encoded rows into a frame like the user's, in which dummies are dummies again."""
        frame = self.decode(encoded)
        for j, column in enumerate(self.all):
            for level, k in enumerate(column.dummies):
                found = column.find_levels(encoded[:, j])
                flags = np.where(found < 0, -1, found == level)
                frame.isetitem(
                    k, pd.Categorical.from_codes(flags, self.all[column.dummies[1]].levels)
                )
        return frame.set_axis(self.labels, axis=1)

    def split(self, encoded: np.ndarray) -> Parts:
        """Divide encoded rows among the parts of the family."""
        if encoded.shape[1] != len(self.all):
            raise ValueError(f"rows must have {len(self.all)} columns, got {encoded.shape[1]}")
        rest = np.array(encoded, float, order="F")
        answers = np.empty((len(encoded), len(self.items)), "uint32", order="F")
        counted = [j for j, column in self.of_type("count").items() if not column.is_measured]
        for j in counted:
            rest[rest[:, j] > self.all[j].high, j] = np.nan
        for item, (j, column) in enumerate(self.items.items()):
            found = column.find_levels(rest[:, j])
            if column.type not in CATEGORICAL_TYPES:
                rest[found >= 0, j] = np.nan
                found[~np.isnan(rest[:, j])] = len(column.levels)
            answers[:, item] = np.where(found >= 0, self.starts[item] + found, self.starts[-1])
        for j, column in self.of_type("ordered").items():
            ranks = column.find_levels(rest[:, j])
            rest[:, j] = np.where(ranks >= 0, ranks, np.nan)
        low, span, _ = self.ranges
        with np.errstate(over="ignore"):
            shares = (rest[:, list(self.measured)] - low) / span
        counts = rest[:, counted] - 1
        counts[(counts < 0) | (counts > np.floor(counts))] = -1
        return Parts(shares.clip(-_FARTHEST, _FARTHEST), answers, counts)

    def to_json(self) -> str:
        """Describe the columns in plain text, for a saved tree."""
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Undo `to_json`."""
        stored = json.loads(text)
        for fields in stored["all"]:
            fields |= {name: tuple(x) for name, x in fields.items() if isinstance(x, list)}
        return cls(**stored | {"all": tuple(Column(**fields) for fields in stored["all"])})


def _check_levels(
    column: Column, unmatched: pd.Series, cells: pd.Series, has_names: bool = True
) -> None:
    """Speak up if the cells that match no level are too many to be rare categories."""
    unmatched = unmatched.dropna()
    if not (unknown := [cell for cell in unmatched.unique().tolist() if not is_gap(cell)]):
        return
    levels = f"{list(column.levels[:6])}{' and more' * (len(column.levels) > 6)}"
    if not has_names and column.has_text and cells.dtype.kind in "iuf":
        raise ValueError(
            f"column {column.label!r} has the levels {levels}, but got the number {unknown[0]:g}; "
            "pass the levels themselves, not codes for them (TableComponents.decode undoes encode)"
        )
    size = unmatched.isin(unknown).sum()
    if size >= max(_MANY_CELLS, _LARGE_SHARE * cells.count()):
        warnings.warn(
            f"{size} of the {len(cells)} cells of column {column.label!r} count as missing: "
            f"they hold values such as {unknown[:3]}, and its levels are {levels}",
            stacklevel=2,
        )
