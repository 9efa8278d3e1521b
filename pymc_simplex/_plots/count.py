"""The posterior of the number of clusters or components."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes

from pymc_simplex._plots import style
from pymc_simplex._summaries.count import count_summary
from pymc_simplex._summaries.fit import Level


def plot_count(
    idata: xr.DataTree,
    *,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the posterior of the number of clusters, or of components against their prior.

    For components, one bar counts those that are on, which is what the prior is about, and the
    other those that hold a row. Whiskers reach two Monte Carlo standard errors each way. If
    `count_summary` finds a problem, each chain's own probabilities are marked.

    Parameters
    ----------
    idata, level, model, var_name
        As in `count_summary`.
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
    summary = count_summary(idata, warn=False, level=level, model=model, var_name=var_name)
    if summary.attrs["level"] == "cluster":  # Far fewer clusters occur than components.
        most = summary["count"].where(summary["probability"].any("kind")).max()
        summary = summary.sel(count=slice(int(most) + 2))
    counts = summary["count"].values

    ax = style.axes_or_new(ax, 5.5, 3.4)
    handles: list[Any] = []
    bars = [("on", -0.2, "0.35", "Posterior, on"), ("filled", 0.2, "0.75", "Posterior, with rows")]
    if summary.sizes["kind"] == 1 or summary.attrs["level"] == "cluster":
        bars = [("on", 0, "0.35", "Posterior")]
    for kind, shift, shade, label in bars:
        heights, errors = (summary[name].sel(kind=kind).values for name in ("probability", "mcse"))
        handles.append(ax.bar(counts + shift, heights, 0.4, color=shade, label=label))
        low, high = np.clip([heights - 2 * errors, heights + 2 * errors], 0, 1)
        ax.vlines(counts + shift, low, high, color="black", linewidth=1)
    if summary.attrs["problems"] and summary.sizes["chain"] > 1:
        by_chain = summary["chain_probability"].sel(kind="on").values
        places = np.broadcast_to(counts + bars[0][1], by_chain.shape)
        is_seen = np.broadcast_to(np.any(by_chain, axis=0), by_chain.shape)
        marks: dict[str, Any] = {
            "marker": "_",
            "color": style.colour(4),
            "zorder": 3,
            "label": "Each chain",
        }
        handles.append(ax.scatter(places[is_seen], by_chain[is_seen], **marks))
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
    style.label_axes(ax, f"Number of {summary.attrs['level']}s", "Probability")
    if legend:
        ax.legend(handles=handles, frameon=False)
    return ax
