"""Which columns of the data to show, and what to call them."""

from collections.abc import Hashable, Sequence
from numbers import Integral

from pymc_simplex._summaries.fit import Fit


def feature_positions(fit: Fit, wanted: Sequence[Hashable] | str | None) -> list[int]:
    """Find columns by name or by position. None stands for all."""
    names = fit.features
    if wanted is None:
        return list(range(len(names)))

    def find(feature: Hashable) -> int:
        if feature in names:
            return names.index(feature)
        if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
            return int(feature)
        raise ValueError(f"there is no feature {feature!r}; choose from {names}")

    return [find(feature) for feature in ([wanted] if isinstance(wanted, str) else wanted)]


def feature_label(fit: Fit, position: int) -> str:
    name = fit.features[position]
    return name if isinstance(name, str) else f"Feature {name}"
