"""Time and peak memory of one fit in a new process, imports included, with the kernels cached.

python benchmarks/estimator_speed.py [iris] [10000] [100000] [--no-peers]
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

from timing import print_header, print_row

METHODS = ["`SparseGaussianMixture`", "`BayesianGaussianMixture`", "`GaussianMixture` by BIC"]


def fit(method, data):
    import numpy as np
    from estimator_quality import PEERS, fit_ours
    from sklearn.datasets import load_iris

    if data == "iris":
        X = load_iris().data
    else:
        rng = np.random.default_rng(0)
        classes = rng.choice(5, int(data), p=[0.4, 0.25, 0.2, 0.1, 0.05])
        X = rng.normal(4 * np.eye(5)[classes])
    labels = PEERS[method](X, 0) if method in PEERS else fit_ours(X).labels_
    return len(set(labels)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(method, data):
    start = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        clusters, gigabytes = process.submit(fit, method, data).result()
    return f"{time.perf_counter() - start:.1f} s, {gigabytes:.2f} GB ({clusters})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=["iris", "10000", "100000"])
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    methods = METHODS[:1] if args.no_peers else METHODS
    print_header("Data", *methods)
    for data in args.data:
        title = data if data == "iris" else f"{int(data):,} x 5, five clusters"
        print_row(title, *(measure(method, data) for method in methods))


if __name__ == "__main__":
    main()
