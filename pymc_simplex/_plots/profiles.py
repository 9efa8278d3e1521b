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
from pymc_simplex._summaries.bootstrap import effective_weights
from pymc_simplex._summaries.columns import Column, read_columns
from pymc_simplex._summaries.description import describe_columns
from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.importance import importances
from pymc_simplex._summaries.intervals import check_prob
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.profiles import mean_shares
from pymc_simplex._summaries.reading import read_fit

_MOST_LINES = 40
_MEAN_LABEL = "Mean, in standard deviations from that of all rows"


class _Line(NamedTuple):
    """A numeric column or one category, with a (clusters, stat) table of estimates."""

    label: str
    estimates: np.ndarray
    is_probability: bool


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
    """Draw each cluster's profile across the columns, with credible intervals.

    A numeric column shows each cluster's mean, standardised by all the rows. Below those, each
    category shows its probability in each cluster. Of two categories, only the second is shown.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    features : sequence of str or int, optional
        The names or positions of the columns. By default all, or if they need more than 40 lines,
        those with the highest `column_importance`.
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
    ...     ax = ps.plot_profiles(idata, extra={"owner": ["no", "no", "yes"]})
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
    table = describe_columns(fit, labelling, columns, prob)
    shares = mean_shares(fit, labelling, fit.rows.survey_weight)
    by_column = _lines(table, columns, shares.sum(axis=0))
    if features is None and sum(map(len, by_column)) > _MOST_LINES:
        ranked = np.argsort(-importances(columns, shares), kind="stable")
        needed = np.cumsum([len(by_column[j]) for j in ranked])
        positions = sorted(ranked[: max(1, np.count_nonzero(needed <= _MOST_LINES))])
    lines = [line for j in positions for line in by_column[j]]
    lines.sort(key=lambda line: line.is_probability)

    ax = style.axes_or_new(ax, 7.5, 1.6 + len(lines) * min(0.2 + 0.03 * labelling.count, 0.4))
    _draw_lines(ax, lines)
    if legend:
        sizes = shares.sum(axis=1) / effective_weights(fit.rows, fit.rows.survey_weight).sum()
        handles = [
            Line2D([], [], label=f"Cluster {k} ({size:.0%})", **_look(k))
            for k, size in enumerate(sizes)
        ]
        style.add_legend(ax, handles)
    return ax


def _lines(table: xr.Dataset, columns: list[Column], frequencies: np.ndarray) -> list[list[_Line]]:
    """List the lines of each column. `frequencies` say how much of each row is in a cluster."""
    locations = iter(table["location"].values.swapaxes(0, 1))
    probabilities = iter(table["probability"].values.swapaxes(0, 1) if "category" in table else ())

    def of_column(column: Column) -> list[_Line]:
        label = feature_label(column.label)
        if column.categories is not None:
            lines = [_Line(f"{label} = {x}", next(probabilities), True) for x in column.categories]
            return lines[1:] if len(lines) == 2 else lines
        (cells, units), location = column.known(), next(locations)
        if np.isin(cells, (0, 1)).all():
            return [_Line(label, location, True)]
        # A wild cell with next to no chance of being in a cluster could still swamp the spread.
        weights = frequencies[units] * (frequencies[units] > 1e-6 * frequencies.max())
        centre = np.average(cells, weights=weights)
        spread = np.sqrt(np.average(np.where(weights, cells - centre, 0) ** 2, weights=weights))
        return [_Line(label, (location - centre) / (spread or 1), False)]

    return [of_column(column) for column in columns]


def _draw_lines(ax: Axes, lines: list[_Line]) -> None:
    estimates = np.array([line.estimates for line in lines])
    is_probability = np.array([line.is_probability for line in lines])
    is_mean, count = ~is_probability, estimates.shape[1]
    if is_mean.any():
        zero = 0.0
        if is_probability.any():
            # The means are squeezed into the probabilities' range, under an axis of their own.
            zero, width = 0.5, 2 * np.nanmax(abs(estimates[is_mean]), initial=0.1)
            estimates[is_mean] = zero + estimates[is_mean] / width
            scales = (lambda x: (x - 0.5) * width), (lambda z: 0.5 + z / width)
            ax.secondary_xaxis("top", functions=scales).set_xlabel(_MEAN_LABEL)
            ax.axhline(is_mean.sum() - 0.5, color=style.INK, linewidth=0.8)
        ax.vlines(zero, -0.5, is_mean.sum() - 0.5, color="0.6", linewidth=0.8, linestyle=":")
    for k in range(count):
        heights = np.arange(len(lines)) + 0.6 * ((k + 0.5) / count - 0.5)
        mean, lower, upper = estimates[:, k].T
        ax.hlines(heights, lower, upper, color=style.colour(k), linewidth=1.6)
        for part in (part for part in (is_mean, is_probability) if part.any()):
            ax.plot(mean[part], heights[part], color=style.colour(k), linewidth=0.8, alpha=0.35)
        ax.plot(mean, heights, **_look(k))
    for height in range(0, len(lines), 2):
        ax.axhspan(height - 0.5, height + 0.5, color="0.96", linewidth=0, zorder=0)
    if is_probability.any():
        ax.set_xlim(-0.03, 1.03)
    ax.set_ylim(len(lines) - 0.5, -0.5)
    ax.set_yticks(range(len(lines)), [line.label for line in lines], **style.PLAIN_TEXT)
    ax.tick_params(axis="y", length=0)
    style.label_axes(ax, "Probability" if is_probability.any() else _MEAN_LABEL, "")
    sns.despine(ax=ax, left=True)


def _look(cluster: int) -> dict[str, Any]:
    marker = style.marker(cluster)
    return {"color": style.colour(cluster), "marker": marker, "markersize": 4.5, "linestyle": ""}
