"""Write the files named format_2. Run it with release 0.2.0 (commit 7318276) installed."""

import gzip
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pymc_simplex as ps

HERE = Path(__file__).parent


def every_type():
    """Two groups in a column of each type, with gaps, a point mass and a stray row."""
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1], [70, 50])
    sizes = pd.Categorical.from_codes(group + rng.integers(2, size=120), ["S", "M", "L"], True)
    frame = pd.DataFrame(
        {
            "height": rng.normal(8 * group),
            "spend": rng.lognormal(group) * (rng.random(120) > 0.3),
            "visits": rng.poisson(1 + 9 * group),
            "rating": rng.integers(1, 6, 120) + 4 * group,
            "code": rng.integers(3, size=120),
            "size": sizes,
            "town": rng.choice(["Bath", "bath", "Ely"], 120),
            "owner": rng.random(120) < 0.2 + 0.6 * group,
            "country": "UK",
        },
        [f"r{i}" for i in range(120)],
    )
    frame.loc["r3", "height"], frame.loc["r4", "town"], frame.loc["r5", "height"] = np.nan, None, 90
    return frame


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # So few draws have not converged, which does not matter here.
    X = every_type()
    numbers = X[["height", "spend"]].drop("r5")
    settings = {"n_components": 6, "n_draws": 10, "max_rounds": 1, "random_state": 0}
    fits = {
        "table": (ps.BayesianClustering(**settings), X, None),
        "weighted": (ps.BayesianClustering(**settings), X, 0.5 + np.arange(120) % 3 / 2),
        "gaussian": (ps.SparseGaussianMixture(**settings), numbers, 1 + np.arange(119) % 2),
    }
    answers = {}
    for name, (estimator, rows, weights) in fits.items():
        estimator.fit(rows, sample_weight=weights)
        (HERE / f"format_2_{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(estimator)))
        answers[f"{name} predict_proba"] = estimator.predict_proba(rows)
        answers[f"{name} score_samples"] = estimator.score_samples(rows)
        answers[f"{name} count"] = estimator.count_posterior_.to_numpy()
        answers[f"{name} stray"] = ps.stray_probability(estimator.idata_).values
    fits["table"][0].idata_.to_netcdf(HERE / "format_2_table.nc")
    np.savez(HERE / "format_2_answers.npz", **answers)
