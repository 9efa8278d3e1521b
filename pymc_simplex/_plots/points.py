"""The rows as points, coloured by cluster."""

from collections.abc import Hashable, Sequence
from itertools import combinations_with_replacement
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from pymc_simplex._plots import style
from pymc_simplex._plots.density import draw_histogram
from pymc_simplex._plots.features import feature_label, feature_positions
from pymc_simplex._summaries.fit import Fit, check_prob
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.table import cluster_moments

_MOST_PAIRED_FEATURES = 20
_MOST_VECTOR_POINTS = 5_000


def plot_clusters(
    idata: xr.DataTree,
    features: Sequence[Hashable] | None = None,
    *,
    ellipses: bool = False,
    prob: float = 0.89,
    count: int | None = None,
    legend: bool = True,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row in the colour of its likeliest cluster, fainter the less sure that is.

    A row that lacks one of the two features is a tick on the axis of the other. With one feature,
    the vertical axis is the probability of the likeliest cluster.

    Parameters
    ----------
    idata, count, model, var_name
        As in `membership`.
    features : sequence of str or int, optional
        The names or positions of one or two features. By default, the first two.
    ellipses : bool
        Whether to outline each cluster, from its posterior mean location and covariance.
    prob : float
        The share of a Gaussian cluster that its ellipse holds.
    legend, ax
        As in `plot_weights`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.zeros((1, 4, 1, 2))}})
    >>> with pm.Model():
    ...     components = pm.MvNormal.dist(pm.Normal("mu", shape=(1, 2)), np.eye(2))
    ...     _ = ps.SparseMixture("y", [1.0], components, observed=np.eye(2))
    ...     ps.plot_clusters(idata, [1, 0], ellipses=True).get_xlabel()
    'Feature 1'
    """
    fit = Fit(idata, model, var_name)
    positions = feature_positions(fit, features)[: 2 if features is None else None]
    if len(positions) not in (1, 2):
        raise ValueError(
            f"features must be one or two, got {len(positions)}; plot_pairs takes more"
        )
    if ellipses and len(positions) == 1:
        raise ValueError("ellipses need two features; plot_density shows the clusters along one")
    labelling = Labelling(fit.mixture, fit.rows, count)
    shares = labelling.membership(fit.rows).T
    ellipsoids = _ellipsoids(fit, labelling, prob) if ellipses else []

    ax = style.axes_or_new(ax, 6, 4.2)
    columns = list(fit.rows.values.T[positions])
    labels = [feature_label(fit, position) for position in positions]
    if len(positions) == 1:
        columns.append(shares.max(axis=1))
        labels.append("Confidence")
        ax.update_datalim([(0, 0.5), (0, 1)], updatex=False)
    _draw_points(ax, columns[0], columns[1], shares, largest=22)
    _draw_ellipses(ax, ellipsoids, positions)
    style.label_axes(ax, *labels)
    if legend:
        style.add_legend(ax, _legend_entries(shares.shape[1]))
    return ax


def plot_pairs(
    idata: xr.DataTree,
    features: Sequence[Hashable] | None = None,
    *,
    ellipses: bool = True,
    prob: float = 0.89,
    count: int | None = None,
    legend: bool = True,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> np.ndarray:
    """Draw `plot_clusters` for every pair of features, with histograms on the diagonal.

    Parameters
    ----------
    idata, count, model, var_name
        As in `membership`.
    features : sequence of str or int, optional
        The names or positions of 2 to 20 features. By default, all.
    ellipses, prob, legend
        As in `plot_clusters`.

    Returns
    -------
    ndarray of Axes
        A square grid in a new figure, with None above the diagonal.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.zeros((1, 4, 1, 2))}})
    >>> with pm.Model():
    ...     components = pm.MvNormal.dist(pm.Normal("mu", shape=(1, 2)), np.eye(2))
    ...     _ = ps.SparseMixture("y", [1.0], components, observed=np.eye(2))
    ...     ps.plot_pairs(idata).shape
    (2, 2)
    """
    fit = Fit(idata, model, var_name)
    positions = feature_positions(fit, features)
    size = len(positions)
    if not 2 <= size <= _MOST_PAIRED_FEATURES:
        raise ValueError(
            f"a pairs view takes 2 to {_MOST_PAIRED_FEATURES} features, got {size}; choose them "
            "with features=, or use plot_density for one"
        )
    labelling = Labelling(fit.mixture, fit.rows, count)
    shares = labelling.membership(fit.rows).T
    ellipsoids = _ellipsoids(fit, labelling, prob) if ellipses else []

    side = max(5, 1.8 * size)
    figure = plt.figure(figsize=(side, side), layout="constrained")
    cells, grid = figure.add_gridspec(size, size), np.full((size, size), None)
    for j, i in combinations_with_replacement(range(size), 2):
        x, y = fit.rows.values[:, positions[j]], fit.rows.values[:, positions[i]]
        sharey = grid[i, 0] if j < i else None
        ax = grid[i, j] = figure.add_subplot(cells[i, j], sharex=grid[j, j], sharey=sharey)
        if j == i:
            draw_histogram(ax, x, shares)
        else:
            _draw_points(ax, x, y, shares, largest=9)
            _draw_ellipses(ax, ellipsoids, [positions[j], positions[i]])
        style.label_axes(ax, feature_label(fit, positions[j]), feature_label(fit, positions[i]))
        ax.locator_params(nbins=3)
        ax.label_outer()
        if j == i:
            ax.set(yticks=[], ylabel="")
            sns.despine(ax=ax, left=True)
    figure.align_labels()
    if legend:
        handles = _legend_entries(shares.shape[1])
        figure.legend(
            handles=handles, loc="upper right", frameon=False, ncols=-(-len(handles) // 12)
        )
    return grid


def _opacity(confidence: np.ndarray | float) -> Any:
    """Spend the range on confidences above a half, and leave every point visible."""
    return np.interp(confidence, [0.5, 1], [0.15, 0.95])


def _draw_points(
    ax: Axes, x: np.ndarray, y: np.ndarray, shares: np.ndarray, largest: float
) -> None:
    """Scatter the rows, in markers of an area up to `largest` that shrink as they multiply."""
    shares = np.nan_to_num(shares)
    likeliest, opacity = shares.argmax(axis=1), _opacity(shares.max(axis=1))
    has_x, has_y = ~np.isnan(x), ~np.isnan(y)
    area = max(1, largest * min(1, np.sqrt(300 / len(x))))
    many = len(x) > _MOST_VECTOR_POINTS
    for cluster in np.unique(likeliest):
        members = likeliest == cluster
        look: dict[str, Any] = {"color": style.colour(cluster), "rasterized": many}
        if (on := members & has_x & has_y).any():
            shape = style.marker(cluster)
            ax.scatter(x[on], y[on], area, marker=shape, alpha=opacity[on], linewidths=0, **look)
        for name, values, on in ("x", x, has_x & ~has_y), ("y", y, has_y & ~has_x):
            if (on := members & on).any():
                sns.rugplot(**{name: values[on]}, expand_margins=False, ax=ax, **look)
                ax.collections[-1].set_alpha(opacity[on])


def _ellipsoids(fit: Fit, labelling: Labelling, prob: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Give each cluster's centre, and its covariance scaled so that a unit ellipse holds `prob`."""
    check_prob(prob)
    centres, covariances = (draws.mean(axis=0) for draws in cluster_moments(fit, labelling))
    return list(zip(centres, -2 * np.log1p(-prob) * covariances, strict=True))[: labelling.count]


def _draw_ellipses(
    ax: Axes, ellipsoids: list[tuple[np.ndarray, np.ndarray]], pair: list[int]
) -> None:
    halo = withStroke(linewidth=2.4, foreground="white")  # shows the line inside a dense cloud
    angles = np.linspace(0, 2 * np.pi, 129)
    for cluster, (centre, covariance) in enumerate(ellipsoids):
        # Two cosines whose phase differs by arccos(correlation): no eigenvectors, so any units do.
        spread = np.sqrt(covariance[pair, pair])
        correlation = np.clip(covariance[*pair] / (spread.prod() or 1), -1, 1)
        outline = centre[pair] + spread * np.cos(angles[:, None] + [0, np.arccos(correlation)])
        ax.plot(*outline.T, color=style.colour(cluster), linewidth=1.2, path_effects=[halo])


def _legend_entries(count: int) -> list[Line2D]:
    def entry(label: str, **look: Any) -> Line2D:
        return Line2D([], [], label=label, linestyle="", markeredgewidth=0, **look)

    clusters = [
        entry(f"Cluster {k}", color=style.colour(k), marker=style.marker(k)) for k in range(count)
    ]
    confidences = [
        entry(f"{text} sure", color=style.INK, marker="o", alpha=float(_opacity(confidence)))
        for text, confidence in [("100%", 1), ("75%", 0.75), ("≤ 50%", 0.5)]
    ]
    return clusters + confidences
