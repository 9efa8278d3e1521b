"""How a table's columns are modelled, and their cells as numbers and back."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.frames import Frame
from pymc_simplex._tables.numbers import read_numbers

CATEGORICAL_TYPES = ("binary", "category", "ordered")
TYPES = ("measurement", "count", *CATEGORICAL_TYPES, "ignored")
# A cell this many ranges away is as stray as any can be, and its square is still a double.
_FARTHEST = 1e100


@dataclass(frozen=True)
class Column:
    """One column's type, and the constants of its likelihood.

    Attributes
    ----------
    label : hashable
    type : str
        One of `TYPES`.
    levels : tuple
        The values that have a probability of their own: every category, zero for a count, and any
        value on which a measurement is heaped. Text is encoded as its position here, and a number
        as itself.
    low, median, high : float
        Of a measurement's other values, wild ones apart. A count above `high` is taken as missing.
    """

    label: Any
    type: str
    levels: tuple[Any, ...] = ()
    low: float = 0.0
    median: float = 0.0
    high: float = 0.0

    @property
    def has_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    @property
    def codes(self) -> np.ndarray:
        """The levels as they are encoded."""
        return np.array(range(len(self.levels)) if self.has_text else self.levels, float)

    @property
    def n_answers(self) -> int:
        """The levels, and for a count or a heaped measurement one more answer for all the rest."""
        if self.type == "ignored" or not self.levels:
            return 0
        return len(self.levels) + (self.type not in CATEGORICAL_TYPES)

    def find_levels(self, cells: np.ndarray) -> np.ndarray:
        """Return the position of each encoded cell among the levels, or -1."""
        if not self.levels:
            return np.full(len(cells), -1)
        # Fractions match in single precision, in which some users hold them.
        with np.errstate(over="ignore", invalid="ignore"):
            codes, cells = (np.where(x % 1 == 0, x, x.astype("f")) for x in (self.codes, cells))
        return pd.Index(codes).get_indexer(cells)

    def encode(self, cells: pd.Series) -> np.ndarray:
        """Turn the user's cells into numbers. A category that was never seen becomes missing."""
        if self.has_text:
            found, distinct = pd.factorize(cells)
            positions = pd.Index(self.levels).get_indexer([str(level) for level in distinct])
            return np.append(np.where(positions < 0, np.nan, positions), np.nan)[found]
        if self.type == "ignored" and cells.dtype.kind not in "biuf":
            return np.full(len(cells), np.nan)
        if self.type in CATEGORICAL_TYPES:
            numbers = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(
                float, na_value=np.nan
            )
            return np.append(self.codes, np.nan)[self.find_levels(numbers)]
        frame = Frame(cells.to_frame(self.label), has_names=True)
        numbers = read_numbers(frame, f"it is modelled as a {self.type}").values[:, 0]
        if self.type == "count" and len(odd := numbers[(numbers < 0) | (numbers % 1 > 0)]):
            raise ValueError(
                f"column {self.label!r} is modelled as a count, but has the value {odd[0]:g}; "
                f"if it is not one, fit with column_types={{{self.label!r}: 'measurement'}}"
            )
        return numbers

    def decode(self, cells: np.ndarray) -> Any:
        """Undo `encode`."""
        if self.type not in CATEGORICAL_TYPES and not self.has_text:
            return cells
        is_ordered = self.type == "ordered"
        return pd.Categorical.from_codes(self.find_levels(cells), list(self.levels), is_ordered)


class Parts(NamedTuple):
    """Encoded rows as the three parts of the family see them."""

    measurements: np.ndarray  # (rows, D), with each range mapped to [0, 1], and NaN for gaps
    answers: np.ndarray  # (rows, items), numbered through all items; a gap is the last number + 1
    counts: np.ndarray  # (rows, C), each count less one; NaN for zeros and gaps, -1 if impossible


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
        return {column.label: column.type for column in self.all}

    @property
    def is_measured(self) -> np.ndarray:
        return np.array([column.type == "measurement" for column in self.all])

    @property
    def coordinates(self) -> dict[str, list[str]]:
        """The labels along each axis of the parameters, for the axes that are not empty."""
        answers = [
            f"{column.label}={level}"
            for column in self.items.values()
            for level in (*column.levels, "other")[: column.n_answers]
        ]
        measured, counted = ([str(c.label) for c in self.of_type(t).values()] for t in TYPES[:2])
        axes = {"measurement": measured, "answer": answers, "count_column": counted}
        return {dim: labels for dim, labels in axes.items() if labels}

    def has_measurement(self, encoded: np.ndarray) -> np.ndarray:
        """Tell which rows are more than a pattern of answers and counts."""
        return ~np.isnan(self.split(encoded).measurements).all(axis=1)

    def of_type(self, type: str) -> dict[int, Column]:
        """Return the columns of one type, by position."""
        return {j: column for j, column in enumerate(self.all) if column.type == type}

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
        constants = [(c.low, c.median, c.high) for c in self.of_type("measurement").values()]
        low, median, high = np.reshape(constants, (-1, 3)).T
        return low, high - low, (median - low) / (high - low)

    def encode(self, data: Any) -> np.ndarray:
        """Find these columns in a table of any kind, and return (rows, columns) numbers."""
        frame = match_columns(data, self.labels if self.has_names else range(len(self.all)))
        encoded = np.empty(frame.cells.shape)
        for j, (column, (_, cells)) in enumerate(zip(self.all, frame.cells.items(), strict=True)):
            if not frame.has_names and column.has_text and cells.dtype.kind in "iuf":
                encoded[:, j] = cells  # A bare array of numbers is encoded already.
            else:
                encoded[:, j] = column.encode(cells)
        return encoded

    def decode(self, encoded: np.ndarray) -> pd.DataFrame:
        """Turn encoded rows into a frame with the user's labels and categories."""
        frame = pd.DataFrame({j: column.decode(encoded[:, j]) for j, column in enumerate(self.all)})
        return frame.set_axis(self.labels, axis=1)

    def split(self, encoded: np.ndarray) -> Parts:
        """Divide encoded rows among the parts of the family."""
        if encoded.shape[1] != len(self.all):
            raise ValueError(f"rows must have {len(self.all)} columns, got {encoded.shape[1]}")
        rest, answers = (
            np.array(encoded, float),
            np.empty((len(encoded), len(self.items)), "uint32"),
        )
        for item, (j, column) in enumerate(self.items.items()):
            if column.type == "count":
                rest[rest[:, j] > column.high, j] = np.nan
            found = column.find_levels(rest[:, j])
            rest[found >= 0, j] = np.nan
            if column.type not in CATEGORICAL_TYPES:
                found[~np.isnan(rest[:, j])] = len(column.levels)
            answers[:, item] = np.where(found >= 0, self.starts[item] + found, self.starts[-1])
        low, span, _ = self.ranges
        with np.errstate(over="ignore"):
            shares = (rest[:, list(self.of_type("measurement"))] - low) / span
        counts = rest[:, list(self.of_type("count"))] - 1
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
