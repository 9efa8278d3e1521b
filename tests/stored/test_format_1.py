"""Files that release 0.1.0 wrote still open, and give the answers that they gave then."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import pymc_simplex as ps

HERE = Path(__file__).parent
ANSWERS = dict(np.load(HERE / "answers.npz"))
X = pd.DataFrame(ANSWERS["rows"], columns=["a", "b"])


def check_tree(idata, kind):
    membership = ps.membership(idata)
    assert_allclose(membership, ANSWERS[f"{kind} predict_proba"], atol=1e-12)
    assert membership["row"].values.tolist() == [f"r{i}" for i in range(len(X))]
    assert_allclose(ps.predictive_density(idata)["log_density"], ANSWERS[f"{kind} score_samples"])
    assert_allclose(ps.cluster_table(idata)["location"], ANSWERS[f"{kind} location"])
    counts = ps.count_summary(idata, warn=False)
    assert_allclose(counts["probability"].sel(kind="on"), ANSWERS[f"{kind} count"])
    assert_allclose(counts["prior"], np.array([8, 4, 2, 1]) / 15)
    assert ps.relabel(idata).posterior["c_mean"].sizes["cluster"] == 2


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_saved_tree(kind):
    check_tree(xr.load_datatree(HERE / f"{kind}.nc"), kind)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_a_pickled_estimator(kind):
    mixture = pickle.loads(gzip.decompress((HERE / f"{kind}.pickle.gz").read_bytes()))
    for again in mixture, pickle.loads(pickle.dumps(mixture)):
        assert_allclose(again.predict_proba(X), ANSWERS[f"{kind} predict_proba"], atol=1e-12)
        assert_allclose(again.score_samples(X), ANSWERS[f"{kind} score_samples"])
        assert (again.predict(X) == again.labels_).all()
        assert again.sample(3)[0].shape == (3, 2)
        assert again.get_params()["covariance_type"] == kind
    check_tree(mixture.idata_, kind)
