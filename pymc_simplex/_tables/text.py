"""Text as people type it: its spellings, its marks for a gap, and the numbers that it may hold."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_BLANKS = {"", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
_GAP_WORDS = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "missing", "unknown"}
_GAPS = _BLANKS | _GAP_WORDS | {"?", "??", "???", ".", "..", "..."}
_SYMBOLS = re.compile(r"[%$¢£¤¥\u20a0-\u20c0]")  # percent and the currencies
_NUMBER = {
    point: re.compile(
        rf"[-+]?(?=[{point}]?\d)(\d*|[1-9]\d{{0,2}}([{thousands} '\u2019]\d{{3}})+)"
        rf"([{point}]\d*)?(e[-+]?\d+)?"
    )
    for point, thousands in (".,", ",.")
}
_TRUTHS = {"false": 0.0, "true": 1.0}
# Of so many numbers that had lost their trailing zeros, some would have one or two decimals.
_ENOUGH_GROUPED = 50


def spelling(cell: Any) -> str:
    """Write a cell as text, without stray spaces, and a whole number without its decimal point."""
    return " ".join(str(int(cell) if isinstance(cell, float) and cell % 1 == 0 else cell).split())


def fold(cell: Any) -> str:
    """Return what all the spellings of a cell have in common."""
    return unicodedata.normalize("NFKC", spelling(cell)).casefold()


def is_gap(cell: Any) -> bool:
    """Tell whether a cell only says that it is missing."""
    return fold(cell) in _GAPS


def without_gaps(known: pd.Series) -> pd.Series:
    """Drop the cells that say they are missing. A blank or a dash may be one of two answers."""
    folded = {cell: fold(cell) for cell in known.unique()}
    answers = set(folded.values()) - _GAPS
    gaps = _GAPS - _BLANKS if len(answers) == 1 else _GAPS - {"-"} if "+" in answers else _GAPS
    return known[~known.isin([cell for cell, text in folded.items() if text in gaps])]


def parse_numbers(cells: Sequence[Any], point: str) -> np.ndarray:
    """Read cells such as "$1,200.50" or "3,4 %", given the decimal mark. Others become NaN."""
    return np.array([_parse(cell, point) for cell in cells], float)


def _parse(cell: Any, point: str) -> float:
    if isinstance(cell, int | float | np.number | np.bool_):
        return float(cell)
    text = _SYMBOLS.sub("", fold(cell)).strip().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"^\( ?(.*?) ?\)$", r"-\1", text)  # as accountants write a loss
    if not _NUMBER[point].fullmatch(text):
        return _TRUTHS.get(text, np.nan)
    return float(re.sub(rf"[^-+e\d{point}]", "", text).replace(",", "."))


def decimal_marks(cells: Sequence[Any]) -> str:
    """Return the decimal marks with which all the cells are numbers: none, one, or both if unclear.

    Codes with leading zeros are no numbers, and neither are amounts in different units.
    """
    texts = [fold(cell) for cell in cells if isinstance(cell, str)]
    symbols = set(_SYMBOLS.findall("".join(texts)))
    if len(symbols) > 1 or any(re.fullmatch(r"0\d+", text) or text in _TRUTHS for text in texts):
        return ""
    with_point, with_comma = (parse_numbers(cells, point) for point in ".,")
    if not np.isnan(with_comma).any() and not np.isnan(with_point).any():
        # Every mark is followed by three digits, as in "1,234".
        differs = with_point != with_comma
        has_commas = any("," in text for text in texts)
        if differs.sum() >= _ENOUGH_GROUPED and not differs.all():
            return "." if has_commas else ","
        return ".," if has_commas and not symbols & set("$£") else "."
    return "." if not np.isnan(with_point).any() else "" if np.isnan(with_comma).any() else ","


def respelled(cells: pd.Series) -> pd.Series:
    """Give each level of text the commonest of its spellings."""
    distinct = cells.value_counts(ascending=True).index
    commonest = {fold(cell): spelling(cell) for cell in distinct}
    changes = {cell: commonest[fold(cell)] for cell in distinct if isinstance(cell, str)}
    return cells.map(lambda cell: changes.get(cell, cell)) if changes else cells


def tidied(cells: pd.Series, digits_are_codes: bool = False) -> pd.Series:
    """Read text as amounts if it plainly holds those, or else with one spelling for each level."""
    known = without_gaps(cells.dropna())
    distinct = known.unique().tolist()
    if not all(isinstance(cell, str) for cell in distinct):
        return known.reindex(cells.index)
    # pandas reads digits as text only for a marker of a gap. Otherwise the user has made them so.
    are_digits = len(known) == cells.count() and all(cell.strip().isdigit() for cell in distinct)
    if (digits_are_codes and are_digits) or len(marks := decimal_marks(distinct)) != 1:
        return respelled(known).reindex(cells.index)
    return cells.map(dict(zip(distinct, parse_numbers(distinct, marks).tolist(), strict=True)))


def check_identifiers(cells: pd.Series, name: str) -> None:
    """Refuse labels that differ only in case or spaces, as they may name one thing or two."""
    seen: dict[str, str] = {}
    for cell in cells.unique():
        if isinstance(cell, str) and (first := seen.setdefault(fold(cell), cell)) != cell:
            raise ValueError(
                f"{name} has both {first!r} and {cell!r}; spell them alike if they are the same, "
                "or else number the labels with pd.factorize"
            )


def find_among(cells: Sequence[Any], levels: Sequence[Any]) -> np.ndarray:
    """Return each cell's position among text levels, or -1.

    A cell is matched as it is written, or else in any spelling, or else as the same number.
    """
    positions = np.full(len(cells), -1)
    for key in (str, fold, lambda cell: _parse(cell, ".")):
        # Of the levels that are alike, the first one is found. NaN equals nothing.
        places = {key(level): i for i, level in reversed(list(enumerate(levels)))}
        for i in np.flatnonzero(positions < 0).tolist():
            if (wanted := key(cells[i])) == wanted:
                positions[i] = places.get(wanted, -1)
    return positions
