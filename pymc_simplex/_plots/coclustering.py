"""Which rows go together."""

import numpy as np
import pymc as pm
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pymc_simplex._plots import style
from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.pairs import coclustering

_STRIP = 0.025


def plot_coclustering(
    idata: xr.DataTree,
    rows: int | ArrayLike = 1_000,
    *,
    count: int | None = None,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw, for each pair of rows, the probability that they share a component.

    Rows are grouped by their likeliest cluster, and within it like is put next to like. So a
    cluster is a dark square that fades where it is in doubt, and has darker squares inside if some
    draws split it.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    rows : int or array_like
        At most how many evenly spaced rows to show, or their positions. Up to 5,000.
    legend : bool
        Whether to add a colour bar.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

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
    ...     ps.plot_coclustering(idata).get_xlabel()
    '3 rows, by likeliest cluster'
    """
    matrix = coclustering(idata, rows, count=count, level=level, model=model, var_name=var_name)
    order, size = matrix["order"].values, len(matrix)
    clusters, lengths = np.unique(matrix["cluster"], return_counts=True)
    starts = lengths.cumsum() - lengths

    ax = style.axes_or_new(ax, 5.2, 4.3)
    image = ax.imshow(
        matrix.values[np.ix_(order, order)],
        "Greys",
        vmin=0,
        vmax=1,
        extent=(0, size, size, 0),
        interpolation_stage="data",  # Averaging probabilities is quicker than averaging colours.
    )
    strip, colours = _STRIP * size, [style.colour(cluster) for cluster in clusters]
    ax.bar(starts, strip, lengths, size + strip / 2, align="edge", color=colours, linewidth=0)
    ax.barh(starts, strip, lengths, -1.5 * strip, align="edge", color=colours, linewidth=0)
    ax.set(xlim=(-1.5 * strip, size), ylim=(size + 1.5 * strip, 0))
    names = np.array([*matrix.attrs["cluster_names"], "-1"])
    for axis in ax.xaxis, ax.yaxis:
        axis.set_ticks(starts + lengths / 2, names[clusters], **style.PLAIN_TEXT)
    ax.tick_params(length=0)
    ax.grid(False)
    style.label_axes(ax, f"{size:,} {matrix.dims[0]}s, by likeliest cluster", "Cluster")
    sns.despine(ax=ax, left=True, bottom=True)
    if legend:
        ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Probability of belonging together")
    return ax
