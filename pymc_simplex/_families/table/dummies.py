"""Finding the binary columns that are one category's dummies, and making that category again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from pymc_simplex._families.table.columns import NO_DUMMY, Column

_FEWEST_ROWS = 20
_MANY = 10  # rows, in which two unrelated columns would both be on
_CHANCE = 1e-4  # that a column avoids the other dummies' rows, though it is none of them


def merge_dummies(columns: list[Column], encoded: np.ndarray, free: list[int]) -> list[Column]:
    """Let the first of each set of dummies among the `free` columns stand for their category."""
    flags = [j for j in free if columns[j].type == "binary" and columns[j].codes.tolist() == [0, 1]]
    merged, cells = list(columns), encoded[:, flags]
    labels = [str(columns[j].label) for j in flags]
    for members in _exclusive_sets(labels, cells == 1, ~np.isnan(cells)):
        places = tuple(flags[i] for i in members)
        has_rest = bool((encoded[:, places] == 0).all(axis=1).any())
        # Two columns that cover all rows are one binary column twice.
        if len(places) + has_rest < 3 or len({columns[j].levels for j in places}) > 1:
            continue
        name, levels = _names([str(columns[j].label) for j in places])
        if any(name in (str(column.label), column.group) for column in merged):
            name = "/".join(levels)
        levels += [NO_DUMMY] * has_rest
        for j in places:
            merged[j] = replace(columns[j], type="ignored", group=name)
        merged[places[0]] = Column(
            columns[places[0]].label, "category", tuple(levels), group=name, dummies=places
        )
    return merged


def _names(labels: list[str]) -> tuple[str, list[str]]:
    """Split labels such as "region_east" into the category's name and its levels."""
    if len(set(labels)) < len(labels):
        labels = [f"{label} {i}" for i, label in enumerate(labels)]
    for prefix in reversed(_prefixes(labels[0])):
        if all(label.startswith(prefix) for label in labels):
            return prefix[:-1], [label.removeprefix(prefix) for label in labels]
    return "/".join(labels), labels


def _prefixes(label: str) -> list[str]:
    return [label[: separator.end()] for separator in re.finditer(r"(?<=.)[_=:. ]", label)]


def _exclusive_sets(
    labels: list[str], is_on: np.ndarray, is_known: np.ndarray
) -> Iterator[list[int]]:
    """Yield sets of columns of which no two are ever on together, and not by chance."""
    if len(is_on) < _FEWEST_ROWS:
        return
    counts = is_on.astype("float32")
    excludes, sizes = counts.T @ counts == 0, is_on.sum(axis=0)
    is_left = excludes.any(axis=1)

    # Columns that are named alike need no further proof, however rare they are.
    named = defaultdict(list)
    for i, label in enumerate(labels):
        for prefix in _prefixes(label):
            named[prefix].append(i)
    for members in named.values():
        n_pairs = len(members) * (len(members) - 1)
        if is_left[members].all() and excludes[np.ix_(members, members)].sum() == n_pairs > 0:
            is_left[members] = False
            yield members

    # Common levels come first, since a rare flag may well avoid some of them by chance.
    order = np.argsort(-sizes, kind="stable")
    while is_left.any():
        members, is_candidate = [], is_left.copy()
        while is_candidate.any():
            members.append(order[is_candidate[order].argmax()])
            is_candidate &= excludes[members[-1]]
        is_left[members] = False
        rows = is_on[:, members][is_known[:, members].all(axis=1)]
        is_dummy = _beyond_chance(rows, _CHANCE / len(sizes))
        dummies = np.sort(np.compress(is_dummy, members))
        if len(rows) < _FEWEST_ROWS or len(dummies) < 2:
            continue
        is_complete = rows[:, is_dummy].any(axis=1).all()
        # Answers that belong to different clusters exclude each other too, but many others as well.
        is_excluded = excludes[dummies] & (np.outer(sizes[dummies], sizes) > _MANY * len(is_on))
        is_isolated = not np.delete(is_excluded, members, axis=1).any()
        if is_complete or is_isolated or set(range(dummies[0], dummies[-1])) <= set(members):
            yield dummies.tolist()


def _beyond_chance(is_on: np.ndarray, chance: float) -> np.ndarray:
    """Tell which exclusive columns are too common to have missed the others' rows by luck."""
    n, sizes, is_kept = len(is_on), is_on.sum(axis=0), np.ones(is_on.shape[1], bool)
    while n_off := n - sizes[is_kept].sum():
        is_lucky = _log_choose(n_off + sizes, sizes) - _log_choose(n, sizes) > np.log(chance)
        if not (is_kept & is_lucky).any():
            break
        is_kept &= ~is_lucky
    return is_kept


def _log_choose(n: int | np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
