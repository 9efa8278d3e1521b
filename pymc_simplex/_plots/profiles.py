"""Each cluster's profile across the columns."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pymc_simplex._plots import style
from pymc_simplex._plots.features import feature_label, feature_positions
from pymc_simplex._summaries.columns import DataColumn, read_columns
from pymc_simplex._summaries.description import describe_clusters
from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.importance import importances
from pymc_simplex._summaries.intervals import check_prob
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.profiles import mean_shares
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.weights import share_draws

_MOST_LINES, _MOST_CATEGORIES = 16, 3
_LEAST_IMPORTANCE = 0.1  # as a share of that of the column which matters most
_MOST_LABELLED_CLUSTERS = 8
_SHARE_UNIT = 0.5  # the standard deviation of an answer that half of the rows give


class _Line(NamedTuple):
    """A numeric column or one category."""

    label: str
    estimates: np.ndarray  # (clusters, stat)
    overall: float  # the whole table's value
    unit: float
    is_share: bool

    def text(self, value: float) -> str:
        if self.is_share:
            return f"{value:.0%}"
        return f"{value:,.{max(0, 1 - int(np.floor(np.log10(self.unit))))}f}"


def plot_profiles(
    idata: xr.DataTree,
    features: Sequence[Hashable] | None = None,
    *,
    extra: Any = None,
    prob: float = 0.89,
    count: int | None = None,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how each cluster differs from the whole table, in the columns that matter most.

    A line shows each cluster's mean of a numeric column, or its share of one category, with a
    credible interval. The whole table's value is in the middle, and is written on the right.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    features : sequence of str or int, optional
        The names or positions of the columns, which are then shown whole and in this order. By
        default there are up to 16 lines, in the order of `column_importance`, and without the
        columns that have under a tenth of the highest.
    extra, prob
        As in `cluster_table`.
    legend, ax
        As in `plot_weights`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.tile([-1.0, 1.0], (1, 4, 1))}})
    >>> with pm.Model():
    ...     components = pm.Normal.dist(pm.Normal("mu", shape=2))
    ...     _ = ps.SparseMixture("y", [0.75, 0.25], components, observed=[-2.0, -1.0, 2.0])
    ...     ax = ps.plot_profiles(idata, ["y", "owner"], extra={"owner": ["no", "no", "yes"]})
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['y', 'owner = yes']
    """
    check_prob(prob)
    fit = read_fit(idata, model, var_name, level)
    columns = read_columns(fit, extra)
    positions = feature_positions([column.label for column in columns], features)
    if not positions:
        raise ValueError("features must name at least one column")
    labelling = Labelling(fit, count)
    table = describe_clusters(fit, labelling, columns, prob)
    shares = mean_shares(fit, labelling, fit.rows.survey_weight)
    by_column = _lines(table, columns, shares.sum(axis=0))
    if features is None:
        lines = _telling(by_column, importances(columns, shares), shares.sum(axis=1))
    else:
        lines = [line for j in positions for line in by_column[j]]

    line_height = 0.15 + 0.13 * min(labelling.count, _MOST_LABELLED_CLUSTERS)
    ax = style.axes_or_new(ax, 9, 1.2 + len(lines) * line_height)
    _draw_lines(ax, lines)
    if legend:
        sizes = share_draws(fit, labelling).mean(axis=0)
        handles = [
            Line2D([], [], label=f"{name} ({size:.0%})", **_look(k))
            for k, (name, size) in enumerate(
                zip(style.cluster_labels(labelling), sizes, strict=True)
            )
        ]
        style.add_legend(ax, handles, left=1.14)
    return ax


def _lines(
    table: xr.Dataset, columns: list[DataColumn], frequencies: np.ndarray
) -> list[list[_Line]]:
    """List the lines of each column. `frequencies` say how much of each row is in a cluster."""
    locations = iter(table["location"].values.swapaxes(0, 1))
    probabilities = iter(table["probability"].values.swapaxes(0, 1) if "category" in table else ())

    def of_column(column: DataColumn) -> list[_Line]:
        label, (cells, units) = feature_label(column.label), column.known()
        # An extreme cell with next to no chance of being in a cluster could still swamp the spread.
        weights = frequencies[units] * (frequencies[units] > 1e-6 * frequencies.max())
        weights /= weights.sum() or 1
        if column.categories is not None:
            lines = [
                _Line(
                    f"{label} = {x}", next(probabilities), weights @ (cells == i), _SHARE_UNIT, True
                )
                for i, x in enumerate(column.categories)
            ]
            return lines[1:] if len(lines) == 2 else lines
        overall = weights @ cells
        if np.isin(cells, (0, 1)).all():
            return [_Line(label, next(locations), overall, _SHARE_UNIT, True)]
        spread = np.sqrt(weights @ np.where(weights, cells - overall, 0) ** 2)
        return [_Line(label, next(locations), overall, spread or 1, False)]

    return [of_column(column) for column in columns]


def _telling(by_column: list[list[_Line]], scores: np.ndarray, sizes: np.ndarray) -> list[_Line]:
    """Keep the columns that matter, and the categories in which the clusters differ most."""

    def sameness(line: _Line) -> float:
        return -sizes @ (line.estimates[:, 0] - line.overall) ** 2

    ranked = np.argsort(-scores, kind="stable")
    kept = ranked[scores[ranked] >= _LEAST_IMPORTANCE * scores.max()]
    lines = [line for j in kept for line in sorted(by_column[j], key=sameness)[:_MOST_CATEGORIES]]
    return lines[:_MOST_LINES]


def _draw_lines(ax: Axes, lines: list[_Line]) -> None:
    places = np.array([(line.estimates - line.overall) / line.unit for line in lines])
    count, middles = places.shape[1], np.arange(len(lines))
    ax.axvline(0, color=style.INK, linewidth=0.8)
    for k in range(count):
        heights = middles + 0.85 * ((k + 0.5) / count - 0.5)
        mean, lower, upper = places[:, k].T
        ax.hlines(heights, lower, upper, color=style.colour(k), linewidth=1.6)
        ax.plot(mean, heights, **_look(k))
        for i, line in enumerate(lines if count <= _MOST_LABELLED_CLUSTERS else ()):
            end, shift, side = (upper[i], 5, "left") if mean[i] > 0 else (lower[i], -5, "right")
            look: dict[str, Any] = {"textcoords": "offset points", "ha": side, "va": "center"}
            ax.annotate(
                line.text(line.estimates[k, 0]), (end, heights[i]), (shift, 0), size=7.5, **look
            )
    for middle in middles[::2]:
        ax.axhspan(middle - 0.5, middle + 0.5, color="0.96", linewidth=0, zorder=0)
    ax.margins(x=0.12)
    ax.set_ylim(len(lines) - 0.5, -0.5)
    ax.set_yticks(middles, [line.label for line in lines], **style.PLAIN_TEXT)
    overall = ax.secondary_yaxis("right")
    overall.set_yticks(middles, [line.text(line.overall) for line in lines])
    overall.spines["right"].set_visible(False)
    ax.annotate("All rows", (1.005, 1.005), xycoords="axes fraction", weight="bold")
    for each in ax, overall:
        each.tick_params(axis="y", length=0)
    unit = "standard deviations" + ", or steps of 50 percentage points" * any(
        x.is_share for x in lines
    )
    style.label_axes(ax, f"Difference from all rows\n(in {unit})", "")
    sns.despine(ax=ax, left=True)


def _look(cluster: int) -> dict[str, Any]:
    marker = style.marker(cluster)
    return {"color": style.colour(cluster), "marker": marker, "markersize": 4.5, "linestyle": ""}
