"""Ways to cluster a table without the count. Each gives labels, a count and its CPU seconds."""

import io
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

import pymc_simplex as ps

MCLUST = """
suppressMessages(library(mclust)); x <- read.csv(file("stdin")); set.seed({seed})
seconds <- system.time(fit <- Mclust(x, verbose = FALSE))
cat(seconds[1] + seconds[2], fit$classification, sep = "\\n")
"""


def timed(cluster):
    def run(X, seed):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            labels, count = cluster(X, seed)
        return labels, count, time.process_time() - start

    return run


def ours(estimator):
    @timed
    def cluster(X, seed):
        model = estimator(random_state=seed, progressbar=False).fit(X)
        return model.labels_, model.n_clusters_

    return cluster


def mclust(X, seed):
    """R's mclust on its defaults. Starting R is not timed."""
    command, table = (
        ["Rscript", "-e", MCLUST.format(seed=seed)],
        pd.DataFrame(X).to_csv(index=False),
    )
    numbers = np.loadtxt(io.StringIO(subprocess.check_output(command, input=table, text=True)))
    return numbers[1:], len(set(numbers[1:])), numbers[0]


@timed
def hdbscan(X, seed):
    labels = HDBSCAN(max(5, len(X) // 50), copy=True).fit_predict(scale(X))
    return labels, max(1, labels.max() + 1)


@timed
def bic(X, seed):
    X = scale(X)
    models = [GaussianMixture(k, random_state=seed).fit(X) for k in range(1, 10)]
    best = min(models, key=lambda model: model.bic(X))
    return best.predict(X), best.n_components


@timed
def stepmix(frame, seed):
    """StepMix's search over 1 to 10 classes, with ten starts each, by BIC."""
    from stepmix import StepMix

    codes = frame.apply(lambda column: pd.factorize(column)[0]).replace(-1, np.nan)
    settings = {"measurement": "categorical_nan", "n_init": 10, "progress_bar": 0}
    models = [StepMix(k, random_state=seed, **settings).fit(codes) for k in range(1, 11)]
    best = min(models, key=lambda model: model.bic(codes))
    return best.predict(codes), best.n_components


METHODS = {
    "BayesianClustering": ours(ps.BayesianClustering),
    "SparseGaussianMixture": ours(ps.SparseGaussianMixture),
    "mclust": mclust,
    "HDBSCAN": hdbscan,
    "scikit-learn": bic,
    "StepMix": stepmix,
}
