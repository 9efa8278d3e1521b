"""How the components share the weight."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from seaborn.utils import relative_luminance

from pymc_simplex._plots import style
from pymc_simplex._summaries.fit import Fit, Level
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit_or_weights
from pymc_simplex._summaries.weights import ordered_weights
from pymc_simplex._summaries.weights_fit import WeightsFit

_NARROWEST_LABELLED_SHARE = 0.08
_MOST_NAMED_COMPONENTS = 9


class _Stick(NamedTuple):
    """Mean weights, the names of the first few, and a name for the rest."""

    shares: np.ndarray
    names: list[str]
    rest: str


def plot_weights(
    idata: xr.DataTree | Mapping[str, xr.DataTree | tuple[xr.DataTree, pm.Model]],
    *,
    count: int | None = None,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the posterior mean weights as shares of a unit stick, one stick for each model.

    Components that match none of the `count` clusters are grey. `SparseWeights` without a mixture
    get a stick for each chain, on which the `count` heaviest components, up to nine by default,
    are named by their coordinates.

    Parameters
    ----------
    idata : DataTree or mapping
        One fit, or a mapping from a name to each fit: a tree, or a pair ``(idata, model)``.
    count : int, optional
        The number of clusters. By default it is each fit's most probable number of components,
        which is all of them for Dirichlet weights: give it to see what those waste.
    legend : bool
        Whether to add a legend.
    level, model, var_name
        As in `count_summary`.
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
    read = [read_fit_or_weights(tree, its_model, var_name, level) for tree, its_model in pairs]
    if isinstance(idata, xr.DataTree) and isinstance(read[0], WeightsFit):
        by_chain = np.arange(read[0].size).reshape(read[0].shape)
        labels = [f"Chain {chain}" for chain in read[0].chains]
        sticks = [_component_stick(read[0], count, draws) for draws in by_chain]
    else:
        labels = list(map(str, fits))
        sticks = [
            _cluster_stick(fit, count) if isinstance(fit, Fit) else _component_stick(fit, count)
            for fit in read
        ]
    names = list(dict.fromkeys(name for stick in sticks for name in stick.names))
    colours = {name: style.colour(k) for k, name in enumerate(names)}

    ax = style.axes_or_new(ax, 7, 1.3 + 0.5 * len(sticks))
    for height, stick in enumerate(sticks):
        _draw_stick(ax, height, stick, colours)
    ax.set(xlim=(0, 1), ylim=(len(sticks) - 0.5, -0.5))
    ax.set_yticks(range(len(sticks)), labels, **style.PLAIN_TEXT)
    ax.tick_params(axis="y", length=0)
    style.label_axes(ax, "Posterior mean weight", "")
    sns.despine(ax=ax, left=True)
    if legend:
        rests = {s.rest: style.SPARE for s in sticks if s.shares[len(s.names) :].any()}
        handles = [Patch(color=colour, label=name) for name, colour in (colours | rests).items()]
        style.add_legend(ax, handles, most_rows=2 + 2 * len(sticks))
    return ax


def _cluster_stick(fit: Fit, count: int | None) -> _Stick:
    labelling = Labelling(fit, count)
    names = style.cluster_labels(labelling)
    return _Stick(ordered_weights(fit, labelling).mean(axis=0), names, "Spare")


def _component_stick(
    fit: WeightsFit, count: int | None, draws: np.ndarray | slice = slice(None)
) -> _Stick:
    """Order the components by their weight in all the chains, and average some of the draws."""
    weights, labels = fit.weights, fit.labels.tolist()
    if fit.labels_switch:
        weights, labels = -np.sort(-weights, axis=1), [f"Rank {k + 1}" for k in range(len(labels))]
    order = np.argsort(-weights.mean(axis=0), kind="stable")
    named = [k for k in order[: count or _MOST_NAMED_COMPONENTS] if weights[:, k].any()]
    return _Stick(weights[draws].mean(axis=0)[order], [str(labels[k]) for k in named], "Others")


def _draw_stick(ax: Axes, height: int, stick: _Stick, palette: Mapping[str, Any]) -> None:
    shares, lefts = stick.shares, stick.shares.cumsum() - stick.shares
    colours = [palette[name] for name in stick.names]
    colours += [style.SPARE] * (len(shares) - len(colours))
    # A white edge would wipe out a sliver, and a sliver of spare weight is what one looks for.
    edges = np.where(shares > 0.01, 0.8, 0)
    ax.barh(height, shares, 0.7, lefts, color=colours, edgecolor="white", linewidth=edges)
    for left, share, colour in zip(lefts, shares, colours, strict=True):
        if share >= _NARROWEST_LABELLED_SHARE:
            ink = "white" if relative_luminance(colour) < 0.3 else "black"
            ax.text(left + share / 2, height, f"{share:.2f}", color=ink, ha="center", va="center")
