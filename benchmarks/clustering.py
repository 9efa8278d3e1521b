"""How often the estimators find the right clusters, and in what CPU time, beside their peers.

    python benchmarks/clustering.py real --data FOLDER    # with thyroid.csv, from R's mclust
    python benchmarks/clustering.py overlapping
    python benchmarks/clustering.py held-out              # needs R's rrcov and mlbench
    python benchmarks/clustering.py planted
    python benchmarks/clustering.py mixed
    python benchmarks/clustering.py classes --data FOLDER # with zoo, votes and soybean.csv
    python benchmarks/clustering.py scale

mclust needs R. `--methods` chooses among those in cluster_peers.py.
"""

import argparse
import itertools
import resource
from pathlib import Path

import labelled_data
import numpy as np
import pandas as pd
import planted
from cluster_peers import METHODS
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import adjusted_rand_score

CONTINUOUS = ["BayesianClustering", "mclust", "HDBSCAN", "scikit-learn"]


def real(args):
    thyroid = args.data and args.data / "thyroid.csv"
    return [*labelled_data.familiar(thyroid), *labelled_data.further()]


def planted_tables(args):
    rng = np.random.default_rng(args.first_seed)
    for kind, rows in itertools.product([*planted.KINDS, *planted.FURTHER_SHAPES], args.rows):
        groups, features, seed = rng.integers(1, 7), rng.integers(2, 6), rng.integers(2**31)
        noise = planted.FURTHER_SHAPES.get(kind)
        yield kind, *planted.make(kind, rows, groups, features, seed, noise)


def mixed(args):
    for seed in range(args.first_seed, args.first_seed + 20):
        yield "latent classes", *planted.make_mixed(seed, "bc")
        yield "mixed columns", *planted.make_mixed(seed + 20)


def classes(args):
    for name, label in [("zoo", "type"), ("votes", "Class"), ("soybean", "Class")]:
        frame = pd.read_csv(args.data / f"{name}.csv")
        yield name, frame.drop(columns=label), pd.factorize(frame[label])[0]


def scale(args):
    yield "4,000 x 4", *planted.make("gaussian", 4000, 3, 4, args.first_seed)
    yield "breast cancer", *load_breast_cancer(return_X_y=True)
    yield "1,000,000 x 5", *planted.make("gaussian", 10**6, 4, 5, args.first_seed)
    rng = np.random.default_rng(args.first_seed)
    for rows, types in [
        (10**4, "bc" * 5),
        (10**4, "bc" * 50),
        (10**4, "bcmn" * 5),
        (10**5, "bcmn" * 5),
    ]:
        group = rng.integers(5, size=rows)
        yield (
            f"{rows:,} x {len(types)} {types[:4]}",
            planted.mixed_columns(rng, group, types),
            group,
        )


JOBS = {
    "real": (real, CONTINUOUS),
    "overlapping": (lambda args: labelled_data.overlapping(), CONTINUOUS),
    "held-out": (lambda args: labelled_data.held_out(), CONTINUOUS),
    "planted": (planted_tables, CONTINUOUS),
    "mixed": (mixed, ["BayesianClustering"]),
    "classes": (classes, ["BayesianClustering", "StepMix"]),
    "scale": (scale, ["BayesianClustering"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    parser.add_argument("--seeds", type=int, default=1, help="fits of each table")
    parser.add_argument("--first-seed", type=int, default=1000, help="for simulated tables")
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 600, 1500, 4000, 30_000])
    args = parser.parse_args()
    tables, methods = JOBS[args.job]
    methods, results = args.methods or methods, []
    for method in set(methods) & {"BayesianClustering", "SparseGaussianMixture"}:
        METHODS[method](planted.make("gaussian", 100, 2, 2, 0)[0], 0)  # Load the kernels.
    for (name, X, truth), method, seed in itertools.product(
        tables(args), methods, range(args.seeds)
    ):
        labels, count, seconds = METHODS[method](X, seed)
        right, score = len(set(truth) - {-1}), adjusted_rand_score(truth, labels)
        print(
            f"{name} {X.shape}, {method}: {count} of {right}, ARI {score:.2f}, {seconds:.1f} s",
            flush=True,
        )
        results.append((name, method, count == right, score, seconds))
    results = pd.DataFrame(results, columns=["table", "method", "right count", "ARI", "seconds"])
    by_table = results.groupby(["method", "table"], sort=False).mean()
    print(by_table.unstack("method").round(2).to_string())
    totals = by_table.groupby("method").agg(
        {"right count": "mean", "ARI": "mean", "seconds": "sum"}
    )
    print(totals.round(3).to_string())
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
