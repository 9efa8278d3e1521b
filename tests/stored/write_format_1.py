"""Write the files beside this one. Run it with release 0.1.0 (commit 8edae16) installed."""

import gzip
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pymc_simplex as ps

HERE = Path(__file__).parent

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # So few draws have not converged, which does not matter here.
    rows = np.random.default_rng(0).normal([[0, 0]] * 25 + [[6, 5]] * 15)
    rows[3, 1] = np.nan
    X = pd.DataFrame(rows, [f"r{i}" for i in range(len(rows))], ["a", "b"])
    answers = {}
    for kind in ["full", "tied", "diag", "spherical"]:
        settings = {"covariance_type": kind, "n_draws": 10, "max_rounds": 1, "random_state": 0}
        mixture = ps.SparseGaussianMixture(4, **settings).fit(X)
        (HERE / f"{kind}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(mixture)))
        if kind in ("full", "diag"):
            mixture.idata_.to_netcdf(HERE / f"{kind}.nc")
        answers[f"{kind} predict_proba"] = mixture.predict_proba(X)
        answers[f"{kind} score_samples"] = mixture.score_samples(X)
        answers[f"{kind} count"] = mixture.count_posterior_.to_numpy()
        answers[f"{kind} location"] = ps.cluster_table(mixture.idata_)["location"].values
    np.savez(HERE / "answers.npz", rows=rows, **answers)
