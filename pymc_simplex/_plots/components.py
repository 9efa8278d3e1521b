"""How many components are on, and how they share the weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from seaborn.utils import relative_luminance

from pymc_simplex._plots import style
from pymc_simplex._summaries import cluster_weights, count_summary

_NARROWEST_LABELLED_SHARE = 0.08


def plot_weights(
    idata: xr.DataTree | Mapping[str, xr.DataTree | tuple[xr.DataTree, pm.Model]],
    *,
    count: int | None = None,
    legend: bool = True,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the posterior mean weights as shares of a unit stick, one stick for each model.

    Components that match none of the `count` clusters are grey.

    Parameters
    ----------
    idata : DataTree or mapping
        One fit, or a mapping from a name to each fit: a tree, or a pair ``(idata, model)``.
    count : int, optional
        The number of clusters. By default it is each fit's most probable number of components,
        which is all of them for Dirichlet weights: give it to see what those waste.
    legend : bool
        Whether to add a legend.
    model, var_name
        As in `membership`.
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
    ...     [bar.get_width().item() for bar in ps.plot_weights(idata).patches]
    [0.75, 0.25]
    """
    fits = {"": idata} if isinstance(idata, xr.DataTree) else idata
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError("idata must be a DataTree, or a mapping from names to (idata, model) pairs")
    pairs = [fit if isinstance(fit, tuple | list) else (fit, model) for fit in fits.values()]
    weights = [cluster_weights(t, count=count, model=m, var_name=var_name) for t, m in pairs]

    ax = style.axes_or_new(ax, 7, 1.3 + 0.5 * len(fits))
    spare = sum(_draw_stick(ax, level, draws) for level, draws in enumerate(weights))
    ax.set(xlim=(0, 1), ylim=(len(fits) - 0.5, -0.5))
    ax.set_yticks(range(len(fits)), map(str, fits), **style.PLAIN_TEXT)
    ax.tick_params(axis="y", length=0)
    style.label_axes(ax, "Posterior mean weight", "")
    sns.despine(ax=ax, left=True)
    if legend:
        clusters = range(max(draws.attrs["count"] for draws in weights))
        handles = [Patch(color=style.colour(k), label=f"Cluster {k}") for k in clusters]
        handles += [Patch(color=style.SPARE, label="Spare")] * bool(spare)
        style.add_legend(ax, handles, most_rows=2 + 2 * len(fits))
    return ax


def _draw_stick(ax: Axes, level: int, draws: xr.DataArray) -> float:
    """Draw one model's stick, and return its spare weight."""
    shares, count = draws.mean(("chain", "draw")).values, draws.attrs["count"]
    lefts = shares.cumsum() - shares
    colours = [style.colour(k) if k < count else style.SPARE for k in range(len(shares))]
    # A white edge would wipe out a sliver, and a sliver of spare weight is what one looks for.
    edges = np.where(shares > 0.01, 0.8, 0)
    ax.barh(level, shares, 0.7, lefts, color=colours, edgecolor="white", linewidth=edges)
    for left, share, colour in zip(lefts, shares, colours, strict=True):
        if share >= _NARROWEST_LABELLED_SHARE:
            ink = "white" if relative_luminance(colour) < 0.3 else "black"
            ax.text(left + share / 2, level, f"{share:.2f}", color=ink, ha="center", va="center")
    return shares[count:].sum()


def plot_count(
    idata: xr.DataTree,
    *,
    legend: bool = True,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the posterior of the number of components against its prior.

    One bar counts the components that are on, which is what the prior is about, and the other
    those that hold a row. Whiskers reach two Monte Carlo standard errors each way.

    Parameters
    ----------
    idata, model, var_name
        As in `membership`.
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
    ...     ps.plot_count(idata).get_xlabel()
    'Number of components'
    """
    summary = count_summary(idata, warn=False, model=model, var_name=var_name)
    counts = summary["count"].values

    ax = style.axes_or_new(ax, 5.5, 3.4)
    handles: list[Any] = []
    bars = [("on", -0.2, "0.35", "Posterior, on"), ("filled", 0.2, "0.75", "Posterior, with rows")]
    for kind, shift, shade, label in bars:
        heights, errors = (summary[name].sel(kind=kind).values for name in ("probability", "mcse"))
        handles.append(ax.bar(counts + shift, heights, 0.4, color=shade, label=label))
        low, high = np.clip([heights - 2 * errors, heights + 2 * errors], 0, 1)
        ax.vlines(counts + shift, low, high, color="black", linewidth=1)
    if summary["prior"].notnull().all():
        look: dict[str, Any] = {
            "color": style.INK,
            "markerfacecolor": "white",
            "linewidth": 1,
            "clip_on": False,
        }
        handles += ax.plot(counts, summary["prior"], "o--", label="Prior", markersize=5, **look)
    ax.set(xlim=(0.4, counts[-1] + 0.6), ylim=(0, None))
    ax.set_xticks(counts[:: 1 + len(counts) // 16])
    style.label_axes(ax, "Number of components", "Probability")
    if legend:
        ax.legend(handles=handles, frameon=False)
    return ax
