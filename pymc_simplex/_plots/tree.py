"""How the clusters nest."""

from typing import Any

import numpy as np
import pymc as pm
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes

from pymc_simplex._plots import style
from pymc_simplex._summaries.fit import Fit, Level
from pymc_simplex._summaries.grouping.cut import MAX_OVERLAP, Trees
from pymc_simplex._summaries.grouping.nesting import Nesting, typical_nesting
from pymc_simplex._summaries.joining import JoinedDraws
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.weights import share_draws

_FINER_LEVELS = 6


def plot_tree(
    idata: xr.DataTree,
    *,
    count: int | None = None,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the clusters nest, how distinct each split is, and where the tree is cut.

    The whole table is on the left, and each step to the right splits one group. The number at a
    split is one less the overlap of its sides: 1 if they are wholly distinct, and 0 if they are
    one group. The tree is that of the posterior draw whose clusters are most typical.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    legend, ax
        As in `plot_weights`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.tile([-9.0, 9.0], (1, 4, 1))}})
    >>> with pm.Model():
    ...     components = pm.Normal.dist(pm.Normal("mu", shape=2))
    ...     _ = ps.SparseMixture("y", [0.75, 0.25], components, observed=[-9.0, -8.0, -7.0, 9.0])
    ...     [label.get_text() for label in ps.plot_tree(idata).get_yticklabels()]
    ['Cluster 0 (75%)', 'Cluster 1 (25%)']
    """
    fit = read_fit(idata, model, var_name, level)
    labelling = Labelling(fit, count)
    max_overlap = fit.posterior.attrs.get("max_overlap", MAX_OVERLAP)
    nesting = typical_nesting(
        fit.mixture, fit.rows, labelling.draws, labelling.clusters, max_overlap
    )
    nesting = nesting.with_totals(share_draws(fit, labelling).mean(axis=0))
    default = labelling.count if _is_default(fit, count) else _default_count(fit, max_overlap)
    depth = min(len(nesting.tree.levels), max(labelling.count, default) + _FINER_LEVELS)

    ax = style.axes_or_new(ax, 7.5, 1.6 + 0.32 * depth)
    _draw_branches(ax, nesting, depth, style.cluster_labels(labelling))
    cuts = {labelling.count: ("These clusters", ":"), default: ("The default cut", "--")}
    handles = [
        ax.axvline(k + 0.5, color="0.5", linewidth=1, linestyle=line, label=label)
        for k, (label, line) in cuts.items()
    ]
    ax.set(xlim=(0.5, max(depth, default) + 1), ylim=(depth - 0.4, -0.8))
    ax.set_xticks(np.arange(1, depth + 1) + 0.5, map(str, range(1, depth + 1)))
    style.label_axes(ax, "Number of clusters (a split's number is how distinct it is, up to 1)", "")
    sns.despine(ax=ax, left=True)
    ax.tick_params(axis="y", length=0)
    if legend:
        ax.legend(handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return ax


def _is_default(fit: Fit, count: int | None) -> bool:
    return fit.level == "cluster" and count is None and "n_clusters" not in fit.posterior.attrs


def _default_count(fit: Fit, max_overlap: float) -> int:
    grouping = Trees(fit.components, fit.rows, fit.shape[0], max_overlap=max_overlap).cut()
    return int(np.bincount(JoinedDraws(fit.components, grouping.cluster_of).counts).argmax())


def _draw_branches(ax: Axes, nesting: Nesting, depth: int, names: list[str]) -> None:
    """Draw the first `depth` levels. The split into k clusters stands at k."""
    levels, splits = nesting.tree.levels[:depth], nesting.tree.splits()[: depth - 1]
    leaves = np.unique(levels[-1][levels[-1] >= 0])
    leaves = leaves[np.lexsort(levels[::-1, leaves])]
    # Each branch is known by its first component, and so far reaches from here to the right.
    heights, starts = (
        dict(zip(leaves, np.arange(depth, dtype=float), strict=True)),
        dict.fromkeys(leaves, depth + 1),
    )

    def branch(members: np.ndarray, left: float, joint: float) -> None:
        first, clusters = members.argmax(), np.unique(nesting.clusters[members])
        colour = style.colour(clusters[0]) if len(clusters) == 1 else style.INK
        ax.plot([left, left, starts[first]], [joint, heights[first], heights[first]], color=colour)

    for k, sides in reversed(list(enumerate(splits, 2))):
        firsts = [side.argmax() for side in sides]
        joint = (heights[firsts[0]] + heights[firsts[1]]) / 2
        for side in sides:
            branch(side, k, joint)
        look: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "size": 8}
        ax.annotate(f"{1 - nesting.overlaps[k - 2]:.2f}", (k, joint), (-2, 3), **look)
        heights[firsts[0]], starts[firsts[0]] = joint, k
    branch(levels[0] >= 0, 1, heights[levels[0].max()])

    names = [*names, *["Spare"] * len(nesting.clusters)]
    labels = [
        f"{names[nesting.clusters[leaf]]} ({nesting.shares[levels[-1] == leaf].sum():.0%})"
        for leaf in leaves
    ]
    ax.yaxis.tick_right()
    ax.set_yticks(range(depth), labels, **style.PLAIN_TEXT)
