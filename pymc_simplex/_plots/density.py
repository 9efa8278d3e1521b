"""The density of one feature."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from pymc_simplex._plots import style
from pymc_simplex._plots.features import feature_label, feature_positions
from pymc_simplex._summaries.density import density_at
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import DataRows

_GRID_POINTS, _MOST_BINS = 400, 80
_OPACITY = 0.6


def plot_density(
    idata: xr.DataTree,
    feature: Hashable = 0,
    *,
    prob: float = 0.89,
    count: int | None = None,
    legend: bool = True,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predictive density of one feature, with a credible band, over the data.

    The histogram divides each row among the clusters by its membership.

    Parameters
    ----------
    idata, count, model, var_name
        As in `membership`. `count` affects only the colours of the histogram.
    feature : str or int
        The name or position of the feature. The others, if any, are marginalised.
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
    fit = Fit(idata, model, var_name)
    (position,) = feature_positions(fit, [feature])
    values = fit.rows.values[:, position]
    if fit.graph.per_row:
        raise ValueError("the weights or components differ by row, so there is no one density")
    discrete = fit.graph.rv.dtype.startswith("int")
    grid = _grid(values, discrete)
    points = np.full((len(grid), len(fit.features)), np.nan)
    points[:, position] = grid
    curve = density_at(fit.mixture, DataRows(points, fit.rows.constants), prob)
    shares = Labelling(fit.mixture, fit.rows, count).membership(fit.rows).T

    ax = style.axes_or_new(ax, 7, 3.4)
    draw_histogram(ax, values, shares, discrete)
    step: Literal["mid"] | None = "mid" if discrete else None
    band = ax.fill_between(
        grid, curve["lower"], curve["upper"], step=step, color=style.INK, alpha=0.25, linewidth=0
    )
    band.set_label(f"{prob:.0%} band")
    (line,) = ax.plot(grid, curve["density"], color=style.INK, linewidth=1.3, label="Mean")
    line.set_drawstyle("steps-mid" if discrete else "default")
    ax.margins(x=0)
    ax.autoscale_view()
    style.label_axes(ax, feature_label(fit, position), "Probability" if discrete else "Density")
    if legend:
        patches = [
            Patch(color=style.colour(k), alpha=_OPACITY, linewidth=0, label=f"Cluster {k}")
            for k in range(shares.shape[1])
        ]
        style.add_legend(ax, [line, band, *patches])
    return ax


def _grid(values: np.ndarray, discrete: bool) -> np.ndarray:
    """Cover the data evenly, and again by quantiles, which resolve a narrow cluster."""
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.1 * (high - low or 1)
    even = np.linspace(low - margin, high + margin, _GRID_POINTS)
    grid = np.r_[even, np.nanquantile(values, np.linspace(0, 1, _GRID_POINTS // 2))]
    return np.unique(grid.round() if discrete else grid)


def draw_histogram(
    ax: Axes, values: np.ndarray, shares: np.ndarray, discrete: bool = False
) -> None:
    """Stack the clusters' parts of a histogram whose area is one."""
    known = ~np.isnan(values) & ~np.isnan(shares).any(axis=1)
    values, shares = values[known], shares[known]
    edges = _bin_edges(values, discrete)
    masses = np.array([np.histogram(values, edges, weights=column)[0] for column in shares.T])
    # One outline for each cluster, which Matplotlib builds far faster than a bar for each bin.
    heights = np.repeat(masses / masses.sum() / np.diff(edges), 2, axis=1)
    colours = list(map(style.colour, range(len(masses))))
    # The small clusters go at the bottom, where their shape can be read.
    ax.stackplot(
        np.repeat(edges, 2)[1:-1], heights[::-1], colors=colours[::-1], alpha=_OPACITY, linewidth=0
    )


def _bin_edges(values: np.ndarray, discrete: bool) -> np.ndarray:
    """Make bins a whole number of the data's steps wide, lest rounded data look like a comb."""
    gaps = np.diff(np.unique(values))
    step = 1 if discrete or not len(gaps) else max(gaps.min(), 1e-6 * gaps.sum())
    bins = _MOST_BINS if discrete else min(2 * len(values) ** (1 / 3) + 15, _MOST_BINS)
    span = np.ptp(values) + step
    width = step * np.ceil(span / bins / step)
    return values.min() - step / 2 + width * np.arange((span - step / 2) // width + 2)
