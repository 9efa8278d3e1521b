"""`BayesianClustering` and its peers on a folder of labelled tables.

    python benchmarks/corpus.py FOLDER

The folder holds a `NAME.csv.gz` for each table, with the class in the column `target`. The peers
get standardised numbers and indicators of categories, with means in the gaps. mclust needs R, and
takes only the narrow tables, of up to 20 numeric columns, since it needs minutes for a wider one.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cluster_peers import hdbscan, mclust, timed
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale

import pymc_simplex as ps

MOST_FOR_MCLUST = 20


def as_numbers(X):
    numbers = X.select_dtypes("number")
    numbers = numbers.loc[:, numbers.std() > 0]
    parts = [scale(numbers.fillna(numbers.mean()))] if numbers.size else []
    if (text := X.select_dtypes(exclude="number")).size:
        parts.append(pd.get_dummies(text).to_numpy(float))
    return np.hstack(parts)


def kind_of(X):
    n_numbers = X.select_dtypes("number").shape[1]
    return "numeric" if n_numbers == X.shape[1] else "mixed" if n_numbers else "categorical"


def ours(X, classes, seed, told=False):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model = ps.BayesianClustering(
            n_clusters=classes if told else None, progressbar=False, random_state=seed
        ).fit(X)
    return model.labels_, model.n_clusters_, time.process_time() - start, model.converged_


def k_means(X, counts, seed):
    @timed
    def cluster(points, seed):
        labellings = [KMeans(k, n_init=10, random_state=seed).fit_predict(points) for k in counts]
        best = max(labellings, key=lambda labels: silhouette_score(points, labels))
        return best, best.max() + 1

    return *cluster(as_numbers(X), seed), np.nan


METHODS = {
    "ours": ours,
    "ours-told": lambda X, classes, seed: ours(X, classes, seed, told=True),
    "k-means": lambda X, classes, seed: k_means(X, range(2, 11), seed),
    "k-means-told": lambda X, classes, seed: k_means(X, [classes], seed),
    "HDBSCAN": lambda X, classes, seed: (*hdbscan(as_numbers(X), seed), np.nan),
    "mclust": lambda X, classes, seed: (*mclust(as_numbers(X), seed), np.nan),
}


def measure(path, method, seeds):
    X = pd.read_csv(path)
    truth = X.pop("target")
    is_narrow = kind_of(X) == "numeric" and X.shape[1] <= MOST_FOR_MCLUST
    if method == "mclust" and not is_narrow:
        return None
    labels, counts, seconds, converged = zip(
        *(METHODS[method](X, truth.nunique(), seed) for seed in range(seeds)), strict=True
    )
    return {
        "method": method,
        "table": path.name.removesuffix(".csv.gz"),
        "kind": kind_of(X),
        "narrow": is_narrow,
        "clusters": counts[0],
        "ARI": np.mean([adjusted_rand_score(truth, each) for each in labels]),
        "over ten": np.mean(np.array(counts) > 10) if truth.nunique() <= 6 else np.nan,
        "converged": np.mean(converged),
        "two seeds": adjusted_rand_score(*labels[:2]) if seeds > 1 else np.nan,
        "seconds": np.mean(seconds),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, default=2, help="fits of each table")
    args = parser.parse_args()
    ours(np.random.default_rng(0).normal(size=(50, 2)), 1, 0)  # Load the kernels.
    results = []
    for method in args.methods:
        for path in sorted(args.folder.glob("*.csv.gz")):
            if result := measure(path, method, args.seeds):
                print(
                    *(f"{x:.3g}" if isinstance(x, float) else x for x in result.values()),
                    flush=True,
                )
                results.append(result)
    results = pd.DataFrame(results)
    by_method = results.groupby("method", sort=False)
    summary = by_method[["ARI", "over ten", "converged", "two seeds"]].mean()
    summary = summary.join(results.pivot_table("ARI", "method", "kind"))
    summary["narrow"] = results[results["narrow"]].groupby("method")["ARI"].mean()
    print(summary.join(by_method["seconds"].agg(["median", "max"])).round(3).to_string())
