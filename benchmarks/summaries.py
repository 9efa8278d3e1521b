"""Time and peak memory of the summaries, beside the NumPy and SciPy that a user would write.

python benchmarks/summaries.py [--rows 500 100000]
"""

import argparse
import time
import tracemalloc
from functools import partial

import arviz as az
import numpy as np
import pymc as pm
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
    "point_partition": ps.point_partition,
    "predictive_density": ps.predictive_density,
    "sample_assignments, 100 draws a chain": partial(ps.sample_assignments, draws=100),
    "coclustering, up to 1,000 rows": partial(ps.coclustering, rows=1000),
}


def made_up_fit(family, rows):
    """Return a model, draws with shuffled labels, and one component's log density by SciPy."""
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

    def log_density(draw, k):
        if family == "Gaussian":
            return stats.multivariate_normal.logpdf(y, draws["mu"][draw, k], draws["cov"][draw, k])
        return stats.t.logpdf(y, 5, draws["mu"][draw, k])

    posterior = {name: v.reshape(CHAINS, DRAWS, *v.shape[1:]) for name, v in draws.items()}
    return model, az.from_dict({"posterior": posterior}), partial(by_hand, draws["w"], log_density)


def by_hand(weights, log_density, draws):
    """Sum membership probabilities over the first draws, matching each to the sum so far."""
    total = None
    for draw, w in enumerate(weights[:draws]):
        terms = [np.log(w[k]) + log_density(draw, k) for k in np.flatnonzero(w)]
        shares = special.softmax(terms, axis=0)
        total = shares if total is None else total
        total = total + shares[linear_sum_assignment(total @ shares.T, maximize=True)[1]]
    return total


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
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 100_000])
    parser.add_argument("--families", nargs="+", default=["Gaussian", "Student-t"])
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of summaries' names")
    parser.add_argument("--memory", action="store_true", help="report peak MB in place of seconds")
    args = parser.parse_args()
    fits = {
        (family, rows): made_up_fit(family, rows) for family in args.families for rows in args.rows
    }
    print_header("MB" if args.memory else "Seconds", *(f"{f}, {rows:,} rows" for f, rows in fits))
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
