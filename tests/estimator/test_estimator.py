import pickle

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pymc_simplex as ps
from pymc_simplex import SparseGaussianMixture
from pymc_simplex._sampler.engine.chain import _PRUNING_SWEEPS, Chain

CENTRES = np.array([[0.0, 0.0], [8.0, 0.0], [0.0, 8.0]])
CLASSES = np.repeat([0, 1, 2], [250, 150, 100])
X = np.random.default_rng(0).normal(CENTRES[CLASSES])
FRAME = pd.DataFrame(X, columns=["east", "north"])
# `relabel` drops a few dozen of 800 draws, in which a variance has a deviation of up to 0.15.
THINNING = 4 * 0.15 * np.sqrt(50) / 800


def quick(**settings):
    return SparseGaussianMixture(**{"n_draws": 200, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(FRAME)


@parametrize_with_checks([SparseGaussianMixture(3, n_draws=20, max_rounds=1)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::pymc_simplex.CountWarning")
@pytest.mark.filterwarnings("ignore:Are the whole numbers in sample_weight")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_planted_clusters_are_found_biggest_first(fitted):
    assert (fitted.n_clusters_, fitted.converged_, fitted.n_rounds_) == (3, True, 1)
    assert_array_equal(fitted.labels_, CLASSES)
    assert fitted.count_posterior_.idxmax() == 3
    assert_allclose(fitted.count_posterior_.sum(), 1)
    assert_allclose(fitted.weights_, [0.5, 0.3, 0.2], atol=0.005)
    assert_allclose(fitted.means_, FRAME.groupby(CLASSES).mean(), atol=0.02)
    assert_allclose(fitted.covariances_, [np.cov(X[k == CLASSES].T) for k in range(3)], atol=0.05)


def test_iris_has_three_species():
    data, species = load_iris(return_X_y=True)
    mixture = quick().fit(data)
    assert mixture.n_clusters_ == 3
    assert adjusted_rand_score(species, mixture.labels_) >= 0.85


def test_one_blob_is_one_cluster():
    mixture = quick().fit(np.random.default_rng(0).normal(size=(500, 3)))
    assert mixture.n_clusters_ == 1


def test_scores_are_the_posterior_predictive_density(fitted):
    draws = az.extract(fitted.idata_).transpose("sample", ...)
    w, means, covariances = (draws[name].values for name in ("w", "c_mean", "c_covariance"))
    densities = [
        w[i] * stats.multivariate_normal(means[i], covariances[i]).pdf(X[::100])
        for i in zip(*np.nonzero(w), strict=True)
    ]
    expected = np.log(np.sum(densities, axis=0) / len(w))
    assert_allclose(fitted.score_samples(FRAME[::100]), expected)
    assert_allclose(fitted.score(FRAME[::100]), expected.mean())


def test_samples_come_from_their_clusters(fitted):
    rows, labels = fitted.sample(20_000)
    assert_allclose(np.bincount(labels) / 20_000, fitted.weights_, atol=4 * 0.5 / 20_000**0.5)
    for k in range(3):
        assert_allclose(rows[labels == k].mean(axis=0), fitted.means_[k], atol=4 / 4000**0.5)
        assert_allclose(np.cov(rows[labels == k].T), fitted.covariances_[k], atol=0.11)


def test_summaries_of_the_reloaded_tree_agree_with_the_estimator(fitted, tmp_path):
    fitted.idata_.to_netcdf(tmp_path / "fit.nc")
    idata = xr.load_datatree(tmp_path / "fit.nc")
    assert_allclose(ps.membership(idata), fitted.predict_proba(FRAME), atol=1e-12)
    assert_array_equal(ps.point_partition(idata)["label"], fitted.labels_)
    location = ps.cluster_table(idata)["location"].sel(stat="mean", feature=["east", "north"])
    assert_allclose(location, fitted.means_)
    assert_allclose(ps.count_summary(idata)["probability"].sel(kind="on"), fitted.count_posterior_)
    relabelled = ps.relabel(idata).posterior
    assert_allclose(
        relabelled["c_covariance"].mean(("chain", "draw")), fitted.covariances_, atol=THINNING
    )
    assert "cluster" not in relabelled["c_rate"].dims


def test_the_order_of_the_rows_changes_nothing(fitted):
    order = np.random.default_rng(0).permutation(len(X))
    mixture = quick().fit(pl.from_pandas(FRAME.iloc[order]))
    assert_array_equal(mixture.labels_, fitted.labels_[order])
    assert_allclose(mixture.means_, fitted.means_)


def test_seed_cap_units_and_threads_leave_the_clusters_alone(fitted):
    mixture = quick(n_components=6, random_state=1, n_jobs=2).fit(X * [1e-6, 1e6] + [0, 1e9])
    assert_array_equal(mixture.labels_, fitted.labels_)


def test_a_pipeline_with_missing_values_survives_pickling():
    gaps = X.copy()
    gaps[250:400:3, 1] = gaps[400::3, 0] = np.nan
    pipeline = clone(make_pipeline(StandardScaler(), quick(count_prior=pm.Poisson.dist(3))))
    with pm.Model() as unrelated:
        assert_array_equal(pipeline.fit_predict(gaps), CLASSES)
    assert not unrelated.named_vars
    prior = stats.poisson.pmf(np.arange(1, 16), 3)
    assert_allclose(ps.count_summary(pipeline[-1].idata_, warn=False)["prior"], prior / prior.sum())
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(gaps), CLASSES)


@pytest.mark.parametrize("covariance_type", ["tied", "diag", "spherical"])
def test_covariances_agree_with_scikit_learn(covariance_type):
    ours = quick(covariance_type=covariance_type).fit(X)
    theirs = GaussianMixture(3, covariance_type=covariance_type, means_init=CENTRES).fit(X)
    assert ours.covariances_.shape == theirs.covariances_.shape
    assert_allclose(ours.covariances_, theirs.covariances_, atol=0.05)
    assert_allclose(ps.membership(ours.idata_, FRAME), ours.predict_proba(X), atol=1e-12)
    relabelled = ps.relabel(ours.idata_).posterior["c_covariance"]
    assert_allclose(relabelled.mean(("chain", "draw")), ours.covariances_, atol=THINNING)


def test_masked_cells_are_missing():
    mixture = quick().fit(X)
    masked = np.ma.array([[99.0, 8.0]], mask=[[True, False]])
    assert_array_equal(mixture.predict_proba(masked), mixture.predict_proba([[np.nan, 8.0]]))


def test_a_cap_that_binds_is_reported():
    with pytest.warns(ps.CountWarning, match="too few components.*Raise n_components"):
        quick(n_components=3).fit(X)


def test_unconverged_chains_go_on_for_longer_and_then_warn(monkeypatch):
    sweeps, starts, advance, disperse = [], [], Chain.advance, Chain.disperse
    monkeypatch.setattr(Chain, "advance", lambda *x: (sweeps.append(x[2].sweeps), advance(*x)))
    monkeypatch.setattr(Chain, "disperse", lambda *x: (starts.append(x[0]), disperse(*x)))
    monkeypatch.setattr("pymc_simplex._estimator.gaussian._MOST_DISAGREEMENT", -1)
    with pytest.warns(ConvergenceWarning, match="disagree on the clusters.*pool all the chains"):
        mixture = quick(n_draws=20, max_rounds=2).fit(X)
    assert (mixture.converged_, mixture.n_rounds_, len(starts)) == (False, 2, 4)
    first, second = sweeps[-160:-80], sweeps[-80:]
    assert (first, second) == ([first[0]] * 80, [3 * first[0]] * 80)
    # Only the first round prunes the starts and warms up.
    assert sweeps[:-160] == 4 * [_PRUNING_SWEEPS, *[first[0]] * 4]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.assign(island="Dream"), "column 'island' is not numeric"),
        (pl.DataFrame({"a": [1.0, 2.0], "island": ["x", "y"]}), "column 'island' is not numeric"),
        (FRAME.assign(ratio=np.inf), "column 'ratio' has infinite"),
        ([[0.0, 1.0], [1.0, -np.inf]], "column 1 has infinite"),
        (FRAME.assign(year=2007), "column 'year' is constant"),
        (pd.DataFrame({2019: X[:, 0], 0: 1.0, 1: X[:, 1]}), "column 0 is constant"),
        (
            pd.DataFrame({7: X[:, 0], 3: X[:, 1], 5: -X[:, 0]}),
            "column 7 and column 5 are collinear",
        ),
        (pd.DataFrame({7: X[:, 0], 3: np.inf}), "column 3 has infinite"),
        (np.c_[X, np.ones(len(X))], "column 2 is constant"),
        (FRAME[:1], "1 sample.* minimum of 2"),
    ],
)
def test_bad_data_is_refused_by_name(data, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(data)


def test_summaries_keep_the_labels_of_a_frame():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), range(90, 0, -3), [2020, 2019])
    mixture = ps.SparseGaussianMixture(random_state=0).fit(X)
    assert ps.point_partition(mixture.idata_)["label"].to_pandas().index.tolist() == list(X.index)
    density = ps.predictive_density(mixture.idata_, X[[2019, 2020]])
    assert_allclose(density["log_density"], mixture.score_samples(X))
