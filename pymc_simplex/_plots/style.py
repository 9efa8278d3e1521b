"""The look that the plots share. It is set on each artist, and never in `rcParams`."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.axes import Axes

from pymc_simplex._summaries.labelling import Labelling

type Colour = tuple[float, float, float]

INK, STRAY, SPARE = "0.15", "0.4", "0.85"
#: Keeps the dollar signs and underscores of a user's text from being read as mathematics.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

# The most distinct come first, and grey is left out to mean "no cluster".
_COLOURS = [sns.color_palette("colorblind")[i] for i in (0, 1, 2, 4, 3, 9, 5, 8, 6)]
# One fewer than the colours, so that 72 clusters pass before a pairing repeats.
_MARKERS = "os^DvP<X"


def colour(cluster: int) -> Colour | str:
    """Choose a cluster's colour. Stray rows are cluster -1."""
    return _COLOURS[cluster % len(_COLOURS)] if cluster >= 0 else STRAY


def marker(cluster: int) -> str:
    return _MARKERS[cluster % len(_MARKERS)] if cluster >= 0 else "x"


def cluster_labels(labelling: Labelling) -> list[str]:
    """Call each cluster by its name, or by its number if it has none."""
    return [name if isinstance(name, str) else f"Cluster {name}" for name in labelling.names]


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def label_axes(ax: Axes, x: object, y: object) -> None:
    ax.set_xlabel(str(x), **PLAIN_TEXT)
    ax.set_ylabel(str(y), **PLAIN_TEXT)
    sns.despine(ax=ax)


def add_legend(ax: Axes, handles: Sequence[Any], most_rows: int = 12, left: float = 1) -> None:
    """Put a legend to the right of the axes, where it hides nothing."""
    columns = math.ceil(len(handles) / most_rows)
    legend = ax.legend(
        handles=handles, loc="upper left", bbox_to_anchor=(left, 1), ncols=columns, frameon=False
    )
    plt.setp(legend.get_texts(), **PLAIN_TEXT)
