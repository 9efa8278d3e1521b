"""Clusters described by columns of any type, fitted or not, and which of those matter."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import mutual_info_score

import pymc_simplex as ps
from tests.summaries.trees import estimator_tree, tree

CLASSES = np.repeat([0, 1], [600, 400])


@pytest.fixture(scope="module")
def idata():
    """Two clusters so far apart that every row's is certain."""
    rows = np.random.default_rng(0).normal(np.outer(CLASSES, [50, 0]))
    frame = pd.DataFrame(rows, np.arange(1000) * 2, ["far", "idle"])
    draws = (np.array([x] * 1000, float) for x in ([0.6, 0.4], [[0, 0], [50, 0]], [1, 1]))
    return estimator_tree("spherical", frame, *draws)


@pytest.fixture(scope="module")
def extra():
    rng = np.random.default_rng(1)
    columns = {
        "age": np.where(rng.random(1000) < 0.1, np.nan, rng.normal(30 + 10 * CLASSES, 5)),
        "home": np.where(rng.random(1000) < 0.2 + 0.6 * CLASSES, "own", "rent"),
        "coin": rng.random(1000) < 0.5,
    }
    return pd.DataFrame(columns, np.arange(1000) * 2)


def test_other_columns_are_described_by_each_clusters_rows(idata, extra):
    table = ps.cluster_table(idata, extra=extra, prob=0.8)
    assert table["feature"].values.tolist() == ["far", "idle", "age"]
    assert table["column"].values.tolist() == ["home", "home", "coin", "coin"]
    assert_allclose(table["location"].sel(feature="far", stat="mean"), [0, 50])
    for k, rows in extra.groupby(CLASSES):
        cluster, ages = table.sel(cluster=k), rows["age"].dropna()
        expected = ages.mean() + ages.sem() * stats.norm.ppf([0.5, 0.1, 0.9])
        assert_allclose(cluster["location"].sel(feature="age"), expected, atol=0.25 * ages.sem())
        assert_allclose(cluster["covariance"][2, 2], ages.var(ddof=0))
        beta = stats.beta(*rows["home"].value_counts()[["own", "rent"]] + 0.5)
        expected = [beta.mean(), *beta.ppf([0.1, 0.9])]
        probability = cluster["probability"].sel(category="home = own")
        assert_allclose(probability, expected, atol=0.25 * beta.std())


def test_other_columns_are_matched_by_index_or_else_by_order(idata, extra):
    expected = ps.column_importance(idata, extra=extra)
    longer = pd.concat([extra, extra.set_axis(extra.index + 1)]).sample(frac=1, random_state=0)
    for held in longer, extra.reset_index(drop=True), pl.from_pandas(extra), extra.assign(far="x"):
        assert_allclose(ps.column_importance(idata, extra=held), expected)
    with pytest.raises(ValueError, match="a row for each of the 1000 fitted rows"):
        ps.cluster_table(idata, extra=extra[1:])
    with pytest.raises(ValueError, match="'name' has 1000 categories, like an identifier"):
        ps.cluster_table(idata, extra={"name": extra.index.astype(str)})


def test_importance_is_the_share_of_the_clusters_entropy_that_a_column_explains(idata, extra):
    importance = ps.column_importance(idata, extra=extra)
    assert importance["column"].values.tolist()[0] == "far"
    assert importance["fitted"].sum() == 2
    scores, entropy = importance.to_series(), stats.entropy([600, 400])
    assert scores["far"] > 1 - np.log(2) / 19 / entropy  # One bin may hold both clusters.
    # By chance, 2 n I is chi-squared with one degree of freedom for each bin but one.
    assert scores[["idle", "coin"]].max() < 4 * np.sqrt(2 * 19) / 2000 / entropy
    information, chance = mutual_info_score(CLASSES, extra["home"]), 1 / 2000
    assert_allclose(scores["home"], (information - chance) / (entropy - chance))


@settings(max_examples=5)
@given(st.floats(1e-30, 1e30), st.integers(0, 2**32 - 1))
def test_importance_does_not_depend_on_units(idata, scale, seed):
    x = np.random.default_rng(seed).normal(CLASSES)
    scores = ps.column_importance(idata, extra={"x": x, "y": scale * np.exp(x)}).to_series()
    assert 0 < scores["x"] == scores["y"] < 1


def test_a_categorical_family_gives_probabilities():
    with pm.Model():
        components = pm.Categorical.dist([[0.5, 0.5, 0], [0, 0, 1]])
        ps.SparseMixture("y", pm.Flat("w", shape=2), components, observed=[0] * 30 + [1, 2] * 10)
        table = ps.cluster_table(tree(w=[[0.8, 0.2]] * 400))
    counts = np.array([[30, 10, 0], [0, 0, 10]]) + 1 / 3
    expected = counts / counts.sum(axis=1, keepdims=True)
    assert_allclose(table["probability"].sel(stat="mean"), expected, atol=4 * 0.07 / 400**0.5)
