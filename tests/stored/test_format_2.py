"""Files that release 0.2.0 wrote still open, and give the answers that they gave then."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.base import clone

import pymc_simplex as ps
from tests.stored.write_format_2 import every_type

HERE = Path(__file__).parent
ANSWERS = dict(np.load(HERE / "format_2_answers.npz"))


def check_tree(idata, name):
    assert_allclose(ps.membership(idata), ANSWERS[f"{name} predict_proba"], atol=1e-12)
    assert_allclose(ps.stray_probability(idata), ANSWERS[f"{name} stray"], atol=1e-12)
    assert_allclose(ps.predictive_density(idata)["log_density"], ANSWERS[f"{name} score_samples"])
    counts = ps.count_summary(idata, warn=False)
    assert_allclose(counts["probability"].sel(kind="on"), ANSWERS[f"{name} count"])
    assert ps.cluster_table(idata).sizes["cluster"] == ANSWERS[f"{name} predict_proba"].shape[1]


def test_a_saved_tree():
    check_tree(xr.load_datatree(HERE / "format_2_table.nc"), "table")


@pytest.mark.parametrize("name", ["table", "weighted", "gaussian"])
def test_a_pickled_estimator(name):
    X = every_type()[["height", "spend"]].drop("r5") if name == "gaussian" else every_type()
    estimator = pickle.loads(gzip.decompress((HERE / f"format_2_{name}.pickle.gz").read_bytes()))
    for again in estimator, pickle.loads(pickle.dumps(estimator)):
        assert_allclose(again.predict_proba(X), ANSWERS[f"{name} predict_proba"], atol=1e-12)
        assert_allclose(again.score_samples(X), ANSWERS[f"{name} score_samples"])
        assert (again.predict(X) == again.labels_).all()
        assert clone(again).get_params()["n_components"] == 6
    check_tree(estimator.idata_, name)
