"""CPU seconds of `BayesianClustering` on tables that are wide, sparse or full of gaps.

    python benchmarks/stalls.py [--rows 1000 10000] [--tables zeros gaps measurements binary]

Each table has three planted groups. Compiling is not timed.
"""

import argparse
import time
import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score

import pymc_simplex as ps


def zeros(rng, groups):
    """57 amounts, of which four in five are zero."""
    shape = len(groups), 57
    is_positive = rng.random(shape) < rng.uniform(0.03, 0.4, (3, 57))[groups]
    return (rng.lognormal(groups[:, None] / 2, 0.7, shape) * is_positive).round(2)


def gaps(rng, groups):
    """20 measurements, with a fifth of the cells missing in hundreds of patterns."""
    table = rng.normal(rng.normal(0, 1.5, (3, 20))[groups])
    return np.where(rng.random(table.shape) < 0.2, np.nan, table)


def measurements(rng, groups):
    """200 measurements, which is the limit."""
    return rng.normal(rng.normal(0, 0.5, (3, 200))[groups])


def binary(rng, groups):
    """2,000 answers of yes or no."""
    return rng.random((len(groups), 2000)) < rng.uniform(0.2, 0.6, (3, 2000))[groups]


TABLES = {table.__name__: table for table in (zeros, gaps, measurements, binary)}


def fit(table):
    with warnings.catch_warnings(action="ignore"):
        return ps.BayesianClustering(random_state=0, progressbar=False).fit(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    fit(gaps(np.random.default_rng(0), np.arange(100) % 3))
    print("| Table | Rows | CPU seconds | Clusters | ARI | Converged |\n|---|---|---|---|---|---|")
    for name in arguments.tables:
        for n_rows in arguments.rows:
            groups = np.arange(n_rows) % 3
            table, start = TABLES[name](np.random.default_rng(0), groups), time.process_time()
            model = fit(table)
            seconds, score = time.process_time() - start, adjusted_rand_score(groups, model.labels_)
            cells = f"{seconds:.1f} | {model.n_clusters_} | {score:.2f} | {model.converged_}"
            print(f"| {name} | {n_rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
