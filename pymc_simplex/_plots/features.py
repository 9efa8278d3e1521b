"""Which columns of the data to show, and what to call them."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

from matplotlib.axis import Axis

from pymc_simplex._plots import style
from pymc_simplex._summaries.columns import DataColumn
from pymc_simplex._tables.columns import find_label


def feature_positions(labels: list[Any], wanted: Sequence[Hashable] | str | None) -> list[int]:
    """Find columns by name, or failing that by position. None stands for all."""
    if wanted is None:
        return list(range(len(labels)))

    def find(feature: Hashable) -> int:
        if places := find_label(labels, feature):
            return places[0]
        if isinstance(feature, Integral) and 0 <= int(feature) < len(labels):
            return int(feature)
        raise ValueError(f"there is no feature {feature!r}; choose from {labels}")

    return [find(feature) for feature in ([wanted] if isinstance(wanted, str) else wanted)]


def feature_label(label: Any) -> str:
    return f"Feature {label}" if isinstance(label, Integral) else str(label)


def label_categories(axis: Axis, column: DataColumn) -> None:
    """Name the positions at which a column's categories are drawn, if it has any."""
    if column.categories is not None:
        names = list(map(str, column.categories))
        axis.set_ticks(range(len(names)), names, **style.PLAIN_TEXT)
