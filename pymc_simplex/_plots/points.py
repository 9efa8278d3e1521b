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
from matplotlib.ticker import MaxNLocator

from pymc_simplex._plots import style
from pymc_simplex._plots.density import draw_histogram
from pymc_simplex._plots.features import feature_label, feature_positions, label_categories
from pymc_simplex._plots.shares import RowShares, row_shares
from pymc_simplex._summaries.columns import DataColumn, read_columns
from pymc_simplex._summaries.description import describe_clusters
from pymc_simplex._summaries.fit import Fit, Level
from pymc_simplex._summaries.intervals import check_prob
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit

_MOST_PAIRED_FEATURES = 20
_MOST_VECTOR_POINTS = 5_000
_MOST_NOTES = 20


def plot_clusters(
    idata: xr.DataTree,
    features: Sequence[Hashable] | None = None,
    *,
    extra: Any = None,
    ellipses: bool = False,
    prob: float = 0.89,
    count: int | None = None,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row in the colour of its likeliest cluster, fainter the less sure that is.

    A row that lacks one of the two features is a tick on the axis of the other. With one feature,
    the vertical axis is the probability of the likeliest cluster. Stray rows are grey crosses,
    and the farthest of them are drawn at the edge, beside their true values.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    features : sequence of str or int, optional
        The names or positions of one or two features. By default, the first two, with numbers
        before categories. A column of `extra` or a `pm.Data` vector can be named too, so
        ``["x", "y"]`` shows a regression's outcome against its predictor.
    extra : DataFrame, optional
        As in `cluster_table`.
    ellipses : bool
        Whether to draw each cluster's ellipse, from its posterior mean location and covariance.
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
    fit = read_fit(idata, model, var_name, level)
    columns = _available_columns(fit, extra, features)
    positions = feature_positions([column.label for column in columns], features)
    if features is None:
        fitted = (j for j in positions if columns[j].feature is not None)
        positions = sorted(fitted, key=lambda j: columns[j].categories is not None)[:2]
    if len(positions) not in (1, 2):
        raise ValueError(
            f"features must be one or two, got {len(positions)}; plot_pairs takes more"
        )
    shown = [columns[j] for j in positions]
    if ellipses and sum(column.categories is None for column in shown) < 2:
        raise ValueError(
            "ellipses need two features that are numeric; plot_density shows the clusters along one"
        )
    labelling = Labelling(fit, count)
    shares = row_shares(fit, labelling)
    ellipsoids = _Ellipsoids(fit, labelling, shown, prob) if ellipses else None

    ax = style.axes_or_new(ax, 6, 4.2)
    points = [_scattered(fit, column, seed) for seed, column in enumerate(shown)]
    labels = [feature_label(column.label) for column in shown]
    if len(shown) == 1:
        labels.append("Confidence")
        ax.update_datalim([(0, 0.5), (0, 1)], updatex=False)
    _draw_points(ax, points, shares, largest=22)
    if ellipsoids:
        ellipsoids.draw(ax, *shown)
    for axis, column in zip((ax.xaxis, ax.yaxis), shown, strict=False):
        label_categories(axis, column)
    style.label_axes(ax, *labels)
    if legend:
        style.add_legend(ax, _legend_entries(shares))
    return ax


def plot_pairs(
    idata: xr.DataTree,
    features: Sequence[Hashable] | None = None,
    *,
    extra: Any = None,
    ellipses: bool = True,
    prob: float = 0.89,
    count: int | None = None,
    legend: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> np.ndarray:
    """Draw `plot_clusters` for every pair of features, with histograms on the diagonal.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    features : sequence of str or int, optional
        The names or positions of 2 to 20 features. By default, all.
    extra, ellipses, prob, legend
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
    fit = read_fit(idata, model, var_name, level)
    columns = _available_columns(fit, extra, features)
    shown = [columns[j] for j in feature_positions([column.label for column in columns], features)]
    size = len(shown)
    if not 2 <= size <= _MOST_PAIRED_FEATURES:
        raise ValueError(
            f"a pairs view takes 2 to {_MOST_PAIRED_FEATURES} features, got {size}; choose them "
            "with features=, or use plot_density for one"
        )
    labelling = Labelling(fit, count)
    shares = row_shares(fit, labelling)
    ellipsoids = _Ellipsoids(fit, labelling, shown, prob) if ellipses else None
    points = [_scattered(fit, column, seed) for seed, column in enumerate(shown)]

    side = max(5, 1.8 * size)
    figure = plt.figure(figsize=(side, side), layout="constrained")
    cells, grid = figure.add_gridspec(size, size), np.full((size, size), None)
    for j, i in combinations_with_replacement(range(size), 2):
        x, y = shown[j], shown[i]
        sharey = grid[i, 0] if j < i else None
        ax = grid[i, j] = figure.add_subplot(cells[i, j], sharex=grid[j, j], sharey=sharey)
        if j == i:
            draw_histogram(ax, x.for_rows(fit.rows), shares, x.categories is not None)
        else:
            _draw_points(ax, [points[j], points[i]], shares, largest=9)
            if ellipsoids:
                ellipsoids.draw(ax, x, y)
        style.label_axes(ax, feature_label(x.label), feature_label(y.label))
        for axis, column in [(ax.xaxis, x), (ax.yaxis, y)][: 1 if j == i else 2]:
            axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
            label_categories(axis, column)
        if x.categories is not None:
            ax.tick_params(axis="x", labelrotation=90)
        ax.label_outer()
        if j == i:
            ax.set(yticks=[], ylabel="")
            sns.despine(ax=ax, left=True)
    figure.align_labels()
    if legend:
        handles = _legend_entries(shares)
        key = figure.legend(
            handles=handles, loc="upper right", frameon=False, ncols=-(-len(handles) // 12)
        )
        plt.setp(key.get_texts(), **style.PLAIN_TEXT)
    return grid


def _available_columns(fit: Fit, extra: Any, features: Any) -> list[DataColumn]:
    """List the fitted columns, those of `extra`, and the model's predictors that are asked for."""
    columns = read_columns(fit, extra)
    labels = [column.label for column in columns]
    wanted = [features] if isinstance(features, str) else [] if features is None else features
    predictors = {
        name: cells
        for name, cells in fit.rows.constants.items()
        if name in list(wanted) and name not in labels and np.ndim(cells) == 1
    }
    return columns + [x for x in read_columns(fit, predictors or None) if x.feature is None]


def _scattered(fit: Fit, column: DataColumn, seed: int) -> np.ndarray:
    """Give the rows' places along an axis. Those of one category are spread, so as to be seen."""
    cells = column.for_rows(fit.rows)
    if column.categories is None:
        return cells
    return cells + np.random.default_rng(seed).uniform(-0.3, 0.3, len(cells))


def _opacity(confidence: np.ndarray | float) -> Any:
    """Spend the range on confidences above a half, and leave every point visible."""
    return np.interp(confidence, [0.5, 1], [0.15, 0.95])


def _draw_points(ax: Axes, points: list[np.ndarray], shares: RowShares, largest: float) -> None:
    """Scatter the rows in two columns, or in one against their confidence.

    The markers have an area of up to `largest`, and shrink as they multiply.
    """
    is_stray = shares.is_stray
    confidence = np.where(is_stray, shares.stray, shares.membership.max(axis=1))
    true_x, true_y = (*points, confidence)[:2]
    x, y = (*map(shares.in_view, points), confidence)[:2]
    likeliest = np.where(is_stray, -1, shares.membership.argmax(axis=1))
    opacity = _opacity(confidence)
    has_x, has_y = ~np.isnan(x), ~np.isnan(y)
    area = max(1, largest * min(1, np.sqrt(300 / len(x))))
    many = len(x) > _MOST_VECTOR_POINTS
    for cluster in np.unique(likeliest):
        members = likeliest == cluster
        look: dict[str, Any] = {"color": style.colour(cluster), "rasterized": many}
        size, edge = (area, 0) if cluster >= 0 else (largest, 1)
        if (on := members & has_x & has_y).any():
            shape = style.marker(cluster)
            ax.scatter(x[on], y[on], size, marker=shape, alpha=opacity[on], linewidths=edge, **look)
        for name, values, on in ("x", x, has_x & ~has_y), ("y", y, has_y & ~has_x):
            if (on := members & on).any():
                sns.rugplot(**{name: values[on]}, expand_margins=False, ax=ax, **look)
                ax.collections[-1].set_alpha(opacity[on])
    # A row that was brought into view carries its true value, since its place no longer tells it.
    for true, shown in (true_x, x), (true_y, y):
        for i in np.flatnonzero(has_x & has_y & (true != shown))[:_MOST_NOTES]:
            note: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "top"}
            ax.annotate(f"{true[i]:.3g}", (x[i], y[i]), (0, -4), color=style.STRAY, size=7, **note)


class _Ellipsoids:
    """Each cluster's centre and covariance in the numeric columns, scaled to hold `prob`."""

    def __init__(
        self, fit: Fit, labelling: Labelling, shown: list[DataColumn], prob: float
    ) -> None:
        check_prob(prob)
        numeric = list(dict.fromkeys(column for column in shown if column.categories is None))
        table = describe_clusters(fit, labelling, numeric, prob)
        self._places = {column: j for j, column in enumerate(numeric)}
        self._centres = table["location"].sel(stat="mean").values
        self._covariances = -2 * np.log1p(-prob) * table["covariance"].values

    def draw(self, ax: Axes, x: DataColumn, y: DataColumn) -> None:
        if x.categories is not None or y.categories is not None:
            return
        pair = [self._places[x], self._places[y]]
        halo = withStroke(linewidth=2.4, foreground="white")  # shows the line inside a dense cloud
        angles = np.linspace(0, 2 * np.pi, 129)
        for k, (centre, covariance) in enumerate(
            zip(self._centres, self._covariances, strict=True)
        ):
            # Two cosines whose phase differs by arccos(correlation) suit any units.
            spread = np.sqrt(covariance[pair, pair].clip(0))
            correlation = np.clip(covariance[*pair] / (spread.prod() or 1), -1, 1)
            curve = centre[pair] + spread * np.cos(angles[:, None] + [0, np.arccos(correlation)])
            ax.plot(*curve.T, color=style.colour(k), linewidth=1.2, path_effects=[halo])


def _legend_entries(shares: RowShares) -> list[Line2D]:
    def entry(label: str, **look: Any) -> Line2D:
        return Line2D([], [], label=label, linestyle="", markeredgewidth=0, **look)

    clusters = [
        entry(name, color=style.colour(k), marker=style.marker(k))
        for k, name in enumerate(shares.names)
    ]
    if shares.is_stray.any():
        look: dict[str, Any] = {"color": style.colour(-1), "marker": style.marker(-1)}
        clusters.append(Line2D([], [], label="Stray", linestyle="", **look))
    confidences = [
        entry(f"{text} sure", color=style.INK, marker="o", alpha=float(_opacity(confidence)))
        for text, confidence in [("100%", 1), ("75%", 0.75), ("≤ 50%", 0.5)]
    ]
    return clusters + confidences
