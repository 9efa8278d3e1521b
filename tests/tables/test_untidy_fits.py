"""Untidy tables give the clusters of the clean ones, from `fit` to the summaries."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import pymc_simplex as ps
from tests.tables.people import make_answers, make_people

PEOPLE = make_people()


def fit(table):
    return ps.BayesianClustering(random_state=0).fit(table)


def test_dummies_and_an_awkward_index_reach_the_summaries(tmp_path):
    region = np.random.default_rng(1).choice(["east", "north", "south", "west"], 400)
    days = pd.date_range("2020", periods=400, tz="dateutil/Europe/Paris")
    index = pd.MultiIndex.from_arrays([days, range(400)], names=["cluster", "row"])
    table = pd.get_dummies(PEOPLE.assign(region=region, old=PEOPLE["age"] > 60)).set_axis(index)
    model = fit(table)
    assert model.n_clusters_ == 2
    model.idata_.to_netcdf(tmp_path / "fit.nc")
    idata = xr.load_datatree(tmp_path / "fit.nc")
    assert_allclose(ps.membership(idata), model.predict_proba(table))
    assert ps.point_partition(idata)["label"].to_pandas().index.tolist() == index.tolist()
    assert ps.coclustering(idata).shape == (400, 400)
    categories = ps.cluster_table(idata, extra=table[["old"]])["category"].values
    assert {"region = east", "region = west", "old = True"} <= set(categories)


def born(rng):
    return PEOPLE.assign(born=2024 - PEOPLE["age"] - rng.integers(2, size=400))


def bands(rng):
    age = rng.normal(45, 12, 400)
    return {"age": age, "band": pd.qcut(age, 4), "old": age > 60}


def ratings_with_a_zero(rng):
    ratings = rng.normal(rng.choice([5, 7, 9], (400, 1)), 1, (400, 5)).round().clip(1, 10)
    return np.where(np.eye(400, 5), 0, ratings)


def decimal_commas(rng):
    cells = rng.normal(np.array([[3, 3], [9, 3], [6, 9]])[rng.integers(3, size=400)])
    return pd.DataFrame(cells).map(lambda x: f"{x:.1f}".replace(".", ","))


def spellings_and_markers(rng):
    words = np.array([["No", "no ", "NO"], ["Yes", "yes ", "YES"]])
    cells = words[make_answers().to_numpy(int), rng.integers(3, size=(400, 1))]
    return np.where((rng.random((400, 1)) < 0.15) & (rng.random((400, 8)) < 0.7), "?", cells)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "n_clusters"),
    [
        (born, 2),
        (bands, 1),
        (ratings_with_a_zero, 3),
        (decimal_commas, 3),
        (spellings_and_markers, 2),
    ],
)
def test_the_number_of_clusters(make, n_clusters):
    assert fit(make(np.random.default_rng(1))).n_clusters_ == n_clusters
