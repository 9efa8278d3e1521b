"""The regression of the cluster on covariates."""

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import pymc_simplex as ps
from tests.summaries.overlapping import (
    CENTRES,
    assert_within_error,
    known_fit,
    likelihoods,
    mean_and_sd,
)
from tests.summaries.trees import tree

SLOPES = np.array([[0, 0], [0.05, 1], [-0.08, 0]])
_rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {"age": _rng.normal(40, 12, 3000), "home": _rng.choice(["own", "rent"], 3000)}
)
DESIGN = np.column_stack([np.ones(3000), PEOPLE["age"], PEOPLE["home"] == "rent"])
CLASSES = (DESIGN @ np.c_[[0, -3.3, 1.7], SLOPES].T + _rng.gumbel(size=(3000, 3))).argmax(axis=1)
POINTS = _rng.normal(CENTRES[CLASSES])
IDATA = known_fit(POINTS, shares=np.bincount(CLASSES) / 3000)


@pytest.fixture(scope="module")
def result():
    return ps.cluster_regression(IDATA, PEOPLE)


def test_slopes_are_those_of_the_two_step_likelihood(result):
    def loss(x):
        priors = special.softmax(DESIGN @ np.c_[np.zeros(3), x.reshape(2, 3).T], axis=1)
        return -np.log((priors * likelihoods(POINTS)).sum(axis=1)).sum()

    best = optimize.minimize(loss, np.zeros(6)).x.reshape(2, 3)
    assert result.posterior["covariate"].values.tolist() == ["age", "home = rent"]
    assert_within_error(result.posterior["slope"], SLOPES)
    for name, expected in {"intercept": best[:, 0], "slope": best[:, 1:]}.items():
        mean, sd = mean_and_sd(result.posterior[name][:, :, 1:])
        assert (abs(mean - expected) < 0.25 * sd).all()


def test_certain_labels_give_woolfs_odds_ratio():
    counts = np.array([200, 100, 50, 150])
    idata = known_fit(np.repeat([0.0, 50], [300, 200]), [[0], [50]], [0.6, 0.4])
    slope = ps.cluster_regression(idata, np.repeat([0, 1, 0, 1], counts)).posterior["slope"]
    mean, sd = mean_and_sd(slope[:, :, 1, 0])
    assert_allclose(mean, np.log(6), atol=0.1 * sd)
    assert_allclose(sd, np.sqrt((1 / counts).sum()), rtol=4 / np.sqrt(2000))


def test_a_covariate_that_gives_the_cluster_away_has_a_finite_slope():
    classes = np.repeat([0, 1], [60, 40])
    idata = known_fit(50.0 * classes, [[0], [50]], [0.6, 0.4])
    table = ps.summary_table(ps.cluster_regression(idata, classes).posterior["slope"])
    assert 3 < table["lower"].iloc[1] < table["upper"].iloc[1] < 15


def test_the_reference_and_the_units_only_recode_the_slopes(result):
    slope = result.posterior["slope"]
    held = pl.from_pandas(PEOPLE.assign(age=12 * PEOPLE["age"] + 1e6))
    other = ps.cluster_regression(IDATA, held, reference=2).posterior["slope"]
    assert_allclose(other * [12, 1], slope - slope.sel(cluster=2), atol=1e-6)


def test_the_reference_may_be_a_clusters_name(result):
    idata = IDATA.copy(deep=True)
    idata.posterior.attrs["cluster_names"] = '["low", "high", "top"]'
    named = ps.cluster_regression(idata, PEOPLE, "high").posterior["slope"]
    slope = result.posterior["slope"]
    assert_allclose(named.sel(cluster="top"), slope[:, :, 2] - slope[:, :, 1], atol=1e-9)


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")  # within ArviZ
def test_arviz_summarises_and_plots_the_result(result):
    others = result.sel(cluster=[1, 2])  # The reference is constant, and so has no R-hat.
    summary = az.summary(others, "slope", round_to="none")
    assert_allclose(
        summary["mean"],
        ps.summary_table(others.posterior["slope"])["mean"],
    )
    assert summary["r_hat"].max() < 1.1
    az.plot_forest(result, var_names="slope", combined=True, backend="none")


def test_rows_with_gaps_are_left_out_and_counted():
    people = PEOPLE.assign(age=PEOPLE["age"].mask(np.arange(3000) < 2000))
    with pytest.warns(UserWarning, match=r"2000 of 3000 rows have a gap in \['age'\]"):
        result = ps.cluster_regression(IDATA, people)
    assert result.posterior.attrs["used"] == 1000
    assert_within_error(result.posterior["slope"], SLOPES)


def test_weights_that_already_follow_the_covariate_do_not_count_it_twice():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    chance = special.expit(x - 1)
    with pm.Model():
        components = pm.Normal.dist(pm.Flat("mu", shape=2))
        observed = rng.normal(2.0 * (rng.random(2000) < chance))
        ps.SparseMixture("y", np.c_[1 - chance, chance], components, observed=observed)
        result = ps.cluster_regression(tree(mu=[[0.0, 2.0]] * 4), x)
    assert_allclose(mean_and_sd(result.posterior["slope"])[0], [[0], [1]], atol=4 * 0.1)


@pytest.mark.parametrize(
    ("covariates", "reference", "message"),
    [
        (PEOPLE, 3, r"reference must be one of \[0, 1, 2\], got 3"),
        (PEOPLE.assign(year=2020), 0, "'year' has one value"),
        (PEOPLE.assign(year=np.nan), 0, "none is left"),
        (pd.get_dummies(PEOPLE), 0, "'home_rent = True' follows from those before it"),
    ],
)
def test_slopes_without_a_meaning_are_refused(covariates, reference, message):
    with pytest.raises(ValueError, match=message):
        ps.cluster_regression(IDATA, covariates, reference)


def test_fitted_columns_and_one_cluster_are_refused():
    frame = pd.DataFrame(POINTS, columns=["a", "b"])
    with pytest.raises(ValueError, match=r"were fitted to \['a'\]"):
        ps.cluster_regression(known_fit(frame), PEOPLE.assign(a=frame["a"]))
    with pytest.raises(ValueError, match="has one cluster"):
        ps.cluster_regression(known_fit(frame, [[0, 0]], [1]), PEOPLE)
