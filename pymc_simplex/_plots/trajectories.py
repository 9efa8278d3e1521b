"""Each segment's curve, over the repeated measures of its people."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from pymc_simplex._plots.style import add_legend, axes_or_new, colour, label_axes
from pymc_simplex._summaries.effects_fit import EffectDraws
from pymc_simplex._summaries.intervals import check_prob, describe
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.tiles import evenly_spread
from pymc_simplex._tables.frames import read_frame
from pymc_simplex._tables.numbers import read_numbers

_GRID_POINTS, _CURVE_DRAWS = 100, 400


def plot_trajectories(
    idata: xr.DataTree,
    data: Any,
    *,
    x: Hashable,
    y: Hashable,
    group: Hashable,
    curve: Callable[[np.ndarray, np.ndarray], Any],
    prob: float = 0.89,
    count: int | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each segment's curve with a credible band, over a thin line for each group's own rows.

    A group has the colour of its most probable segment.

    Parameters
    ----------
    idata, count, model, var_name
        As in `membership`, for a model with `RandomEffects`.
    data : DataFrame
        The long table, with a row for each measurement of some or all of the fitted groups.
    x, y, group : column labels
        The time, the measurement, and the group's label.
    curve : callable
        ``curve(b, x)`` gives the expected measurement from coefficients of shape (rows, D) and
        times of shape (rows,), as the model does. It is drawn at each segment's mean coefficients.
    prob : float
        The probability within the band.
    ax : Axes, optional
        By default, those of a new figure.

    Returns
    -------
    Axes
    """
    check_prob(prob)
    fit, cells = read_fit(idata, model, var_name), read_frame(data).cells
    if not isinstance(fit.components, EffectDraws):
        raise ValueError("plot_trajectories needs a model with RandomEffects")
    if missing := [label for label in (x, y, group) if label not in cells]:
        raise ValueError(f"data has no column {missing[0]!r}, only {list(cells.columns)}")
    owners = fit.index.get_indexer(cells[group])
    if (owners < 0).any():
        raise ValueError(f"{group} {cells[group].iloc[owners.argmin()]} was not fitted")
    points = read_numbers(cells[[x, y]], "convert it to numbers").values
    order = np.lexsort((points[:, 0], owners))
    order = order[~np.isnan(points[order]).any(axis=1)]
    shown, starts = np.unique(owners[order], return_index=True)

    labelling, ax = Labelling(fit, count), axes_or_new(ax, 7, 4)
    colours = [colour(k) for k in labelling.membership(fit.rows).argmax(axis=0)[shown]]
    alpha = float(np.clip(4 / np.sqrt(len(shown)), 0.03, 0.5))
    lines = np.split(points[order], starts[1:])
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=0.6, alpha=alpha))

    grid = np.linspace(points[order, 0].min(), points[order, 0].max(), _GRID_POINTS)
    draws = labelling.draws[evenly_spread(len(labelling.draws), _CURVE_DRAWS)]
    handles = []
    for k, components in enumerate(labelling.components(draws).T[: labelling.count]):
        means = fit.components.means[draws, components].repeat(len(grid), axis=0)
        values = curve(means, np.tile(grid, len(draws)))
        values = values.eval() if hasattr(values, "eval") else values  # It may use pm.math.
        centre, lower, upper = describe(np.reshape(values, (len(draws), -1)), prob).T
        label = f"{labelling.names[k]} ({fit.components.weights[draws, components].mean():.0%})"
        ax.fill_between(grid, lower, upper, color=colour(k), alpha=0.35, linewidth=0, zorder=3)
        handles += ax.plot(grid, centre, color=colour(k), linewidth=2.5, label=label, zorder=4)
    label_axes(ax, x, y)
    add_legend(ax, handles)
    return ax
