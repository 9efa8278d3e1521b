"""Outcomes by cluster, corrected for uncertain labels."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pymc_simplex as ps
from tests.summaries.overlapping import assert_within_error, known_fit, mean_and_sd, sample
from tests.summaries.trees import estimator_tree, tree

MEANS, SPREADS = np.array([1.0, 3.0, 2.0]), np.array([0.5, 1.0, 4.0])
CLASSES, POINTS = sample(4000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def outcomes():
    rng, mean = np.random.default_rng(1), MEANS[CLASSES]
    columns = {
        "skewed": rng.exponential(mean),
        "unequal": rng.normal(mean, SPREADS[CLASSES]),
        "gaps": np.where(rng.random(4000) < mean / 5, np.nan, rng.normal(mean)),
        "ill": rng.random(4000) < mean / 4,
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def result(outcomes):
    return ps.cluster_outcomes(known_fit(POINTS), outcomes)


def test_outcomes_of_any_shape_are_recovered(outcomes, result):
    assert_within_error(result.posterior["mean"], MEANS[:, None])
    assert_within_error(result.posterior["sd"].sel(outcome="unequal"), SPREADS)
    assert_within_error(result.posterior["probability"].sel(category="ill = True"), MEANS / 4)
    membership = ps.membership(known_fit(POINTS)).values
    shrunk = outcomes["skewed"] @ membership / membership.sum(axis=0)
    with pytest.raises(AssertionError):  # The intervals are narrow enough to rule out shrinkage.
        assert_within_error(result.posterior["mean"].sel(outcome="skewed"), shrunk)


def test_the_cluster_table_reports_the_same(outcomes, result):
    table = ps.cluster_table(known_fit(POINTS), extra=outcomes, prob=0.9)
    expected = ps.summary_table(result.posterior["mean"], prob=0.9)[["mean", "lower", "upper"]]
    assert_allclose(table["location"][:, 2:].values.reshape(-1, 3), expected)
    assert_allclose(np.linalg.diagonal(table["covariance"].values), table["spread"][..., 0] ** 2)


def test_results_suit_arviz_pandas_and_netcdf(result, tmp_path):
    table = ps.summary_table(result)
    assert type(table) is pd.DataFrame
    assert table.index.names == ["variable", "term", "cluster"]
    summary = az.summary(result, round_to="none")
    own = table.loc["mean", "gaps", 1]
    assert_allclose(
        own, summary.loc["mean[1, gaps]", ["mean", "sd", "eti89_lb", "eti89_ub"]].tolist()
    )
    gaps = result.posterior["mean"].sel(outcome="gaps")
    assert_allclose(
        ps.summary_table(gaps[..., 1] - gaps[..., 0])["mean"], 2, atol=4 * 2 * own["sd"]
    )
    result.to_netcdf(tmp_path / "outcomes.nc")
    assert ps.summary_table(xr.load_datatree(tmp_path / "outcomes.nc")).equals(table)
    with pytest.raises(TypeError, match="must be the result of cluster_outcomes"):
        ps.summary_table(table)


def test_doubt_about_the_clusters_widens_the_intervals():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1], [1800, 1200])
    frame, y = pd.DataFrame(rng.normal(2.0 * classes)), rng.normal(classes)
    spreads = []
    for doubt in 0, 0.4:
        centres = rng.normal([[0], [2]], doubt, (400, 2, 1))
        idata = estimator_tree(
            "diag", frame, np.tile([0.6, 0.4], (400, 1)), centres, 1 + 0 * centres
        )
        spreads.append(mean_and_sd(ps.cluster_outcomes(idata, y).posterior["mean"])[1])
    assert (spreads[1] > 1.5 * spreads[0]).all()


def test_frequencies_are_as_repeated_rows():
    counts = np.random.default_rng(0).integers(6, size=400)
    points, y = POINTS[:400], 1.0 * (POINTS[400:800, 0] + CLASSES[:400] > 2)
    weighted = ps.cluster_outcomes(known_fit(points, sample_weight=counts), y)
    repeated = ps.cluster_outcomes(known_fit(points.repeat(counts, axis=0)), y.repeat(counts))
    (mean, sd), (expected, its_sd) = (
        mean_and_sd(x.posterior["mean"]) for x in (weighted, repeated)
    )
    assert_allclose(mean, expected, atol=0.1 * sd.min())
    assert_allclose(sd, its_sd, rtol=4 * np.sqrt(1 / 1000 + 1 / 2000))


@settings(max_examples=3)
@given(st.floats(1e-30, 1e30), st.floats(-1e3, 1e3))
def test_units_do_not_matter(scale, shift):
    y = np.random.default_rng(0).normal(CLASSES[:100])
    plain, moved = (
        ps.cluster_outcomes(known_fit(POINTS[:100]), x).posterior["mean"]
        for x in (y, scale * (y + shift))
    )
    assert_allclose(moved / scale - shift, plain, atol=1e-9)


def test_rare_and_constant_outcomes_stay_within_their_range():
    outcomes = {
        "rare": np.arange(100) == 0,
        "count": 1 * (np.arange(100) == 0),
        "one": np.ones(100),
    }
    posterior = ps.cluster_outcomes(known_fit(POINTS[:100]), outcomes).posterior
    assert_allclose(posterior["probability"].sum("category"), 1)
    assert_allclose(posterior["mean"].sel(outcome="one"), 1)
    assert 0 <= posterior["mean"].min() <= posterior["mean"].max() <= 1


def test_groups_take_a_value_for_each_group_or_for_each_row():
    rng = np.random.default_rng(0)
    classes, ids = np.repeat([0, 1], [900, 600]), np.arange(1500).repeat(2)
    y = rng.normal(classes)
    with pm.Model():
        components = pm.Normal.dist(pm.Flat("mu", shape=2))
        ps.SparseMixture("x", [0.6, 0.4], components, observed=rng.normal(classes[ids]), groups=ids)
        idata = tree(mu=[[0.0, 1.0]] * 4)
        by_group, by_row = (ps.cluster_outcomes(idata, x).posterior["mean"] for x in (y, y[ids]))
        with pytest.raises(ValueError, match="'covariate' varies within a group"):
            ps.cluster_regression(idata, np.arange(3000))
    assert_within_error(by_group, [[0], [1]])
    assert_allclose(mean_and_sd(by_row)[0], mean_and_sd(by_group)[0], atol=0.005)


def test_untidy_text_is_read_as_its_clean_form():
    clean = {"pay": [1.5, 20.25, np.nan, 1.5] * 25, "ill": ["No", "Yes", "Yes", "Yes"] * 25}
    untidy = {"pay": ["1,5", "20,25", "n/a", "1,5"] * 25, "ill": ["No", "Yes", "yes ", "Yes"] * 25}
    xr.testing.assert_equal(
        *(ps.cluster_outcomes(known_fit(POINTS[:100]), x) for x in (clean, untidy))
    )


def test_outcomes_that_say_nothing_new_are_refused():
    idata = known_fit(pd.DataFrame(POINTS[:50], columns=["a", "b"]))
    with pytest.raises(ValueError, match=r"no column but \['a'\], which the clusters were fitted"):
        ps.cluster_outcomes(idata, {"a": POINTS[:50, 0]})
    with pytest.raises(ValueError, match=r"\['y'\] are missing in every fitted row"):
        ps.cluster_outcomes(idata, {"y": np.full(50, np.nan)})
    with pytest.raises(ValueError, match="outcomes must have a row for each of the 50"):
        ps.cluster_outcomes(idata, np.ones(49))


@pytest.mark.slow
def test_intervals_cover():
    covered = []
    for rng in np.random.default_rng(0).spawn(40):
        classes, points = sample(1000, rng)
        result = ps.cluster_outcomes(
            known_fit(points), rng.normal(MEANS[classes], SPREADS[classes])
        )
        table = ps.summary_table(result.posterior["mean"], prob=0.8)
        covered += list((table["lower"] < MEANS) & (table["upper"] > MEANS))
    assert abs(np.mean(covered) - 0.8) < 4 * np.sqrt(0.8 * 0.2 / len(covered))
