"""Seconds from a new process to the first draw, with cold caches and with warm ones.

For the estimators it is the time to the end of a short fit.
"""

import os
import subprocess
import sys
import tempfile
import time

from timing import print_header, print_row

PROGRAM = """
import numpy as np, pymc as pm
{imports}
X = np.random.default_rng({seed}).normal(size=(500, 2))
with pm.Model():
    w, mu = pm.Dirichlet("w", np.ones(5)), pm.Normal("mu", shape=(5, 2))
    {mixture}("y", w, {components}, observed={observed})
    pm.sample(1, tune=1, chains=1, random_seed=0, quiet=True, compute_convergence_checks=False)
"""
MODELS = {
    "Normal": ('pm.Normal.dist(mu[:, 0], pm.HalfNormal("s", shape=5))', "X[:, 0]"),
    "MvNormal, LKJ covariance": (
        'pm.MvNormal.dist(mu, chol=pm.LKJCholeskyCov("c", 2, 2, pm.HalfNormal.dist())[0])',
        "X",
    ),
}
MIXTURES = {"ps.SparseMixture": "import pymc_simplex as ps", "pm.Mixture": ""}
FIT = """
import numpy as np, pymc_simplex as ps
X = np.random.default_rng({seed}).normal(size=(500, 2))
ps.{estimator}(n_draws=10, max_rounds=1).fit(X)
"""


def seconds_to_run(program, cache):
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program], env=os.environ | caches, check=True
    )
    return time.perf_counter() - start


def cold_and_warm(program, **parts):
    with tempfile.TemporaryDirectory() as cache:
        programs = [program.format(seed=seed, **parts) for seed in (0, 0, 1)]
        return [f"{seconds_to_run(program, cache):.1f}" for program in programs]


def main():
    print_header("components", "mixture", "cold", "warm", "warm, other data")
    for name, (components, observed) in MODELS.items():
        for mixture, imports in MIXTURES.items():
            parts = {"mixture": mixture, "components": components, "observed": observed}
            print_row(name, f"`{mixture}`", *cold_and_warm(PROGRAM, imports=imports, **parts))
    for estimator in "SparseGaussianMixture", "BayesianClustering":
        print_row("its own", f"`ps.{estimator}`", *cold_and_warm(FIT, estimator=estimator))


if __name__ == "__main__":
    main()
