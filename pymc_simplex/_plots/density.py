"""The density of one feature."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from pymc_simplex._plots import style
from pymc_simplex._plots.features import feature_label, feature_positions, label_categories
from pymc_simplex._plots.shares import RowShares, row_shares
from pymc_simplex._summaries.columns import read_columns
from pymc_simplex._summaries.density import density_at
from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit

_GRID_POINTS, _MOST_BINS = 400, 80
_OPACITY = 0.6


def plot_density(
    idata: xr.DataTree,
    feature: Hashable | None = None,
    *,
    prob: float = 0.89,
    count: int | None = None,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predictive density of one feature, with a credible band, over the data.

    The histogram divides each row among the clusters by its membership.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`. `count` affects only the colours of the histogram.
    feature : str or int, optional
        The name or position of the feature, by default the first. Any others are marginalised.
    prob : float
        The probability within the pointwise, equal-tailed band.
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
    ...     ps.plot_density(idata, prob=0.95).get_xlabel()
    'y'
    """
    fit = read_fit(idata, model, var_name, level)
    columns = read_columns(fit)
    wanted = None if feature is None else [feature]
    column = columns[feature_positions([each.label for each in columns], wanted)[0]]
    if fit.per_row:
        raise ValueError("the weights or components differ by row, so there is no one density")
    assert column.feature is not None
    discrete = fit.is_discrete(column.feature)
    shares = row_shares(fit, Labelling(fit, count))
    grid = _grid(shares.in_view(column.cells), discrete)
    if column.categories is not None:
        grid = np.arange(len(column.categories))
    points = fit.rows_along(column.feature, column.categories or grid)
    curve = density_at(fit.mixture, points, prob)

    ax = style.axes_or_new(ax, 7, 3.4)
    draw_histogram(ax, column.cells, shares, discrete)
    label_categories(ax.xaxis, column)
    step: Literal["mid"] | None = "mid" if discrete else None
    band = ax.fill_between(
        grid, curve["lower"], curve["upper"], step=step, color=style.INK, alpha=0.25, linewidth=0
    )
    band.set_label(f"{prob:.0%} band")
    (line,) = ax.plot(grid, curve["density"], color=style.INK, linewidth=1.3, label="Mean")
    line.set_drawstyle("steps-mid" if discrete else "default")
    ax.margins(x=0)
    ax.autoscale_view()
    style.label_axes(ax, feature_label(column.label), "Probability" if discrete else "Density")
    if legend:
        patches = [
            Patch(color=style.colour(k), alpha=_OPACITY, linewidth=0, label=name)
            for k, name in enumerate(shares.names)
        ]
        if shares.is_stray.any():
            patches.append(Patch(color=style.STRAY, alpha=_OPACITY, linewidth=0, label="Stray"))
        style.add_legend(ax, [line, band, *patches])
    return ax


def _grid(values: np.ndarray, discrete: bool) -> np.ndarray:
    """Cover the data evenly, and again by quantiles, which resolve a narrow cluster."""
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.1 * (high - low or 1)
    even = np.linspace(low - margin, high + margin, _GRID_POINTS)
    quantiles = np.unique(np.nanquantile(values, np.linspace(0, 1, _GRID_POINTS // 2)))
    if discrete:
        return np.unique(np.r_[even, quantiles].round().clip(min(low, 0)))
    # A value in the data may be a point mass, such as a limit of censoring, which has no density.
    return np.setdiff1d(np.r_[even, (quantiles[1:] + quantiles[:-1]) / 2], values)


def draw_histogram(ax: Axes, values: np.ndarray, shares: RowShares, discrete: bool = False) -> None:
    """Stack the clusters' parts of a histogram whose area is one."""
    known = ~np.isnan(values)
    parts = shares.membership * (1 - shares.stray[:, None])
    colours: list[Any] = list(map(style.colour, range(shares.count)))
    if shares.stray.any():
        parts, colours = np.column_stack([parts, shares.stray]), [*colours, style.STRAY]
    values, parts = shares.in_view(values)[known], (parts * shares.frequencies[:, None])[known]
    edges = _bin_edges(values, discrete)
    masses = np.array([np.histogram(values, edges, weights=column)[0] for column in parts.T])
    # One polygon for each cluster, which Matplotlib builds far faster than a bar for each bin.
    heights = np.repeat(masses / masses.sum() / np.diff(edges), 2, axis=1)
    # The small clusters go at the bottom, where their shape can be read.
    ax.stackplot(
        np.repeat(edges, 2)[1:-1], heights[::-1], colors=colours[::-1], alpha=_OPACITY, linewidth=0
    )


def _bin_edges(values: np.ndarray, discrete: bool) -> np.ndarray:
    """Make bins a whole number of the data's steps wide, or rounded data would show false gaps."""
    gaps = np.diff(np.unique(values))
    step = 1 if discrete or not len(gaps) else max(gaps.min(), 1e-6 * gaps.sum())
    bins = _MOST_BINS if discrete else min(2 * len(values) ** (1 / 3) + 15, _MOST_BINS)
    span = np.ptp(values) + step
    width = step * np.ceil(span / bins / step)
    return values.min() - step / 2 + width * np.arange((span - step / 2) // width + 2)
