"""Time and peak memory of the summaries, beside the NumPy and SciPy that a user would write.

python benchmarks/summaries.py [--rows 500 100000]

`plot_job` pairs each plot with such code too, for surface.py.
"""

import argparse
import time
import tracemalloc
from functools import partial

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import seaborn as sns
from scipy import special, stats
from scipy.optimize import linear_sum_assignment
from timing import print_header, print_row

import pymc_simplex as ps

CHAINS, DRAWS, CAP, CLUSTERS, FEATURES = 4, 1000, 15, 5, 5
SUMMARIES = {
    "relabel": ps.relabel,
    "membership": ps.membership,
    "count_summary": partial(ps.count_summary, warn=False),
    "cluster_table": ps.cluster_table,
    "column_importance": ps.column_importance,
    "point_partition": ps.point_partition,
    "predictive_density": ps.predictive_density,
    "sample_assignments, 100 draws a chain": partial(ps.sample_assignments, draws=100),
    "coclustering, up to 1,000 rows": partial(ps.coclustering, rows=1000),
}


def made_up_fit(family, rows):
    """Return a model, draws with shuffled labels, and the same for a user without the package."""
    rng = np.random.default_rng(0)
    size, classes = CHAINS * DRAWS, rng.integers(CLUSTERS, size=rows)
    shape = (CAP, FEATURES) if family == "Gaussian" else (CAP,)
    centres = rng.normal(0, 3, shape) if family == "Gaussian" else 4.0 * np.arange(CAP)
    y = rng.normal(centres[classes])
    slots = np.arange(size)[:, None], rng.permuted(np.tile(np.arange(CAP), (size, 1)), axis=1)
    w = np.pad(rng.dirichlet(np.bincount(classes), size), [(0, 0), (0, CAP - CLUSTERS)])
    draws = {"w": w[slots], "mu": rng.normal(centres, rows**-0.5, (size, *shape))[slots]}
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=shape)
        if family == "Gaussian":
            draws["cov"] = np.tile(np.eye(FEATURES), (size, CAP, 1, 1))
            components = pm.MvNormal.dist(mu, pm.Flat("cov", shape=(*shape, FEATURES)))
        else:
            components = pm.StudentT.dist(nu=5, mu=mu)
        ps.SparseMixture("y", ps.SparseWeights("w", shape=CAP), components, observed=y)

    posterior = {name: v.reshape(CHAINS, DRAWS, *v.shape[1:]) for name, v in draws.items()}
    return model, az.from_dict({"posterior": posterior}), ByHand(y, **draws)


class ByHand:
    """What a user would write with NumPy, SciPy, seaborn and Matplotlib, for the first `draws`."""

    def __init__(self, y, w, mu, cov=None):
        self.y, self.w, self.mu, self.cov = y, w, mu, cov

    def log_density(self, y, draw, k):
        if self.cov is None:
            return stats.t.logpdf(y, 5, self.mu[draw, k])
        return stats.multivariate_normal.logpdf(y, self.mu[draw, k], self.cov[draw, k])

    def shares(self, y, draws):
        for draw, w in enumerate(self.w[:draws]):
            terms = [np.log(w[k]) + self.log_density(y, draw, k) for k in np.flatnonzero(w)]
            yield special.softmax(terms, axis=0)

    def __call__(self, draws):
        """Compute the membership probabilities."""
        return matched_mean(self.shares(self.y, draws))

    def plot_clusters(self, draws):
        shares, ax = self(draws), new_axes(6, 4.2)
        for k, on in enumerate(shares == shares.max(axis=0)):
            ax.scatter(*self.y[on, :2].T, s=9, alpha=shares[k, on].clip(0, 1), lw=0, label=k)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))

    def plot_pairs(self, draws):
        shares, angles = self(draws), np.linspace(0, 2 * np.pi, 129)
        frame = pd.DataFrame(self.y).assign(cluster=shares.argmax(axis=0).astype(str))
        look = {"diag_kws": {"multiple": "stack"}, "plot_kws": {"s": 9, "linewidth": 0}}
        grid = sns.pairplot(frame, hue="cluster", diag_kind="hist", corner=True, height=1.8, **look)
        for weights in shares:
            mean, cov = np.average(self.y, 0, weights), np.cov(self.y.T, aweights=weights)
            for i, j in zip(*np.tril_indices(FEATURES, -1), strict=True):
                factor = np.linalg.cholesky(cov[np.ix_([j, i], [j, i])])
                outline = mean[[j, i], None] + 2.1 * factor @ [np.cos(angles), np.sin(angles)]
                grid.axes[i, j].plot(*outline)

    def plot_density(self, draws):
        x, ax = self.y[:, 0], new_axes(7, 3.4)
        grid, labels = np.linspace(x.min(), x.max(), 400), self(draws).argmax(axis=0)
        curves = [
            w[w > 0] @ stats.norm.pdf(grid, mu[w > 0, :1], cov[w > 0, 0, :1] ** 0.5)
            for w, mu, cov in zip(self.w[:draws], self.mu, self.cov, strict=False)
        ]
        sns.histplot(x=x, hue=labels, multiple="stack", stat="density", ax=ax)
        ax.fill_between(grid, *np.quantile(curves, [0.055, 0.945], axis=0), alpha=0.25)
        ax.plot(grid, np.mean(curves, axis=0))

    def plot_coclustering(self, draws):
        shares = list(self.shares(self.y[:: -(-len(self.y) // 1000)], draws))
        stacked, ax = np.concatenate(shares), new_axes(5.2, 4.3)
        stacked = stacked[:, matched_mean(shares).argmax(axis=0).argsort()]
        plt.colorbar(ax.imshow(stacked.T @ stacked / draws, "Greys"), ax=ax)

    def plot_profiles(self, draws):
        rng, ax, means = np.random.default_rng(0), new_axes(7.5, 3.35), []
        z, total = stats.zscore(self.y), next(self.shares(self.y, 1))
        for shares in self.shares(self.y, draws):
            shares = shares[linear_sum_assignment(total @ shares.T, maximize=True)[1]]
            weights = shares * rng.exponential(size=len(z))
            means.append(weights @ z / weights.sum(axis=1, keepdims=True))
        centres, ends = np.mean(means, axis=0), np.quantile(means, [0.055, 0.945], axis=0)
        for k, centre in enumerate(centres):
            levels = np.arange(FEATURES) + 0.1 * k
            ax.errorbar(centre, levels, xerr=abs(ends[:, k] - centre), marker="o", label=k)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))

    def plot_weights(self, draws):
        weights, ax = self(draws).mean(axis=1), new_axes(7, 1.8)
        for k, weight in enumerate(weights):
            bars = ax.barh(0, weight, left=weights[:k].sum(), label=k)
            ax.bar_label(bars, fmt="%.2f", label_type="center")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))

    def plot_count(self, draws):
        rng, counts, ax = np.random.default_rng(0), np.arange(1, CAP + 1), new_axes(5.5, 3.4)
        filled = [
            len(np.unique((shares.cumsum(axis=0) < rng.random(len(self.y))).sum(axis=0)))
            for shares in self.shares(self.y, draws)
        ]
        for shift, trace in (-0.2, np.count_nonzero(self.w[:draws], axis=1)), (0.2, filled):
            p = np.bincount(trace, minlength=CAP + 1)[1:] / draws
            ax.bar(counts + shift, p, 0.4, yerr=2 * np.sqrt(p * (1 - p) / draws), label=shift)
        ax.plot(counts, 0.5**counts, "o--", label="Prior")
        ax.set_xticks(counts)
        ax.legend()


def matched_mean(all_shares):
    """Average membership probabilities over draws, matching each to the sum so far."""
    total = next(all_shares := iter(all_shares))
    for shares in all_shares:
        total = total + shares[linear_sum_assignment(total @ shares.T, maximize=True)[1]]
    return total / total.sum(axis=0)


def new_axes(*size):
    return plt.subplots(figsize=size, layout="constrained")[1]


def plot_job(name, rows, draws=50):
    """Return a plot and its peer. Each goes from the draws to the pixels of the figure."""
    model, idata, by_hand = made_up_fit("Gaussian", rows)

    def render(plot, *arguments, **options):
        plot(*arguments, **options)
        plt.gcf().canvas.draw()
        plt.close("all")

    return {
        "Numba": partial(render, getattr(ps, name), idata.isel(draw=slice(draws)), model=model),
        "NumPy and Matplotlib": partial(render, getattr(by_hand, name), CHAINS * draws),
    }


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peak_megabytes(function):
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5_000])
    parser.add_argument("--families", nargs="+", default=["Gaussian", "Student-t"])
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of summaries' names")
    parser.add_argument("--memory", action="store_true", help="report peak MB in place of seconds")
    args = parser.parse_args()
    fits = {
        (family, rows): made_up_fit(family, rows) for family in args.families for rows in args.rows
    }
    print_header("MB" if args.memory else "Seconds", *(f"{f}, {rows:,} rows" for f, rows in fits))
    for model, idata, _ in fits.values():
        ps.cluster_weights(idata, model=model)  # Few draws would not be worth compiling for.
    measure, digits = (peak_megabytes, 0) if args.memory else (seconds, 2)
    for name, summary in SUMMARIES.items():
        if name.startswith(tuple(args.only)):
            figures = []
            for model, idata, _ in fits.values():
                summary(idata.isel(draw=slice(4)), model=model)
                figures.append(measure(partial(summary, idata, model=model)))
            print_row(name, *(f"{figure:.{digits}f}" for figure in figures))
    if not args.memory:
        for _, _, reference in fits.values():
            reference(1)
        scaled = (seconds(partial(fit[2], 40)) * CHAINS * DRAWS / 40 for fit in fits.values())
        print_row("membership by hand, scaled up from 40 draws", *(f"{s:.2f}" for s in scaled))


if __name__ == "__main__":
    main()
