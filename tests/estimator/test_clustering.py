import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytensor
import pytest
import xarray as xr
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import pymc_simplex as ps
from benchmarks import planted

GROUPS = np.repeat([0, 1, 2], [150, 100, 50])


def mixed_table():
    rng = np.random.default_rng(0)
    columns = {
        "height": rng.normal(8.0 * GROUPS),
        "income": np.exp(rng.normal([0, 3, 0] @ np.eye(3)[GROUPS].T, 0.4)),
        "visits": rng.poisson(np.array([1, 12, 4])[GROUPS]),
        "owner": rng.random(300) < np.array([0.1, 0.9, 0.5])[GROUPS],
        "town": np.array(["Ash", "Elm", "Oak"])[(GROUPS + (rng.random(300) < 0.1)) % 3],
        "year": 2020,
    }
    frame = pd.DataFrame(columns, pd.date_range("2020-01-01", periods=300))
    return frame.assign(
        town=frame["town"].mask(rng.random(300) < 0.1), inches=frame["height"] / 2.54
    )


FRAME = mixed_table()


def quick(**settings):
    return ps.BayesianClustering(**{"random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(FRAME)


@parametrize_with_checks([ps.BayesianClustering(n_components=6, n_draws=10, max_rounds=1)])
@pytest.mark.filterwarnings("ignore::pymc_simplex.CountWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Are the whole numbers in sample_weight")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_mixed_table(fitted):
    assert_array_equal(fitted.labels_, GROUPS)
    assert_allclose(fitted.weights_, [1 / 2, 1 / 3, 1 / 6], atol=0.02)
    assert fitted.count_posterior_.idxmax() == fitted.n_clusters_ == 3
    types = [*3 * ["measurement"], "binary", "category", "ignored"]
    types.append("ignored: follows from 'height'")
    assert fitted.column_types_ == dict(zip(FRAME, types, strict=True))


def test_neither_order_nor_library_changes_the_fit(fitted):
    order = np.random.default_rng(0).permutation(len(FRAME))
    model = quick(n_jobs=2).fit(pl.from_pandas(FRAME.iloc[order]))
    assert_allclose(model.predict_proba(FRAME[FRAME.columns[::-1]]), fitted.predict_proba(FRAME))


def test_an_unseen_category_is_missing(fitted):
    unseen, missing = (FRAME[:5].assign(town=town, height=np.nan) for town in ("Yew", None))
    with pytest.warns(UserWarning, match="5 of the 5 cells of column 'town' count as missing"):
        assert_array_equal(fitted.predict_proba(unseen), fitted.predict_proba(missing))


def test_what_is_saved_gives_the_same_answers(fitted, tmp_path):
    fitted.idata_.to_netcdf(tmp_path / "fit.nc")
    membership = ps.membership(xr.load_datatree(tmp_path / "fit.nc")).to_pandas()
    assert_allclose(membership, fitted.predict_proba(FRAME))
    assert membership.index.equals(FRAME.index)
    stored = pickle.dumps(fitted)
    assert b"_summaries" not in stored
    assert_array_equal(pickle.loads(stored).predict(FRAME), fitted.labels_)


@pytest.mark.parametrize("kind", ["heavy", "skewed", "flat", "money", "scatter", "typo"])
def test_a_group_of_any_shape_is_one_cluster(kind):
    X, groups = planted.make(kind, 3000, 2, 3, seed=0)
    model = quick().fit(X)
    assert model.n_clusters_ == 2
    assert adjusted_rand_score(groups, model.labels_) > 0.95
    if kind in ("scatter", "typo"):  # Only a stray row that falls inside a group can be missed.
        assert np.mean(model.labels_[groups < 0] == -1) > 0.9
        assert_array_equal(model.labels_ == -1, model.stray_probability_ > 0.5)


def test_groups_that_overlap_stay_apart():
    centres = 1.25 * np.array([[1, 1], [-1, -1], [1, -1]]).repeat(166, axis=0)
    assert quick().fit(np.random.default_rng(0).normal(centres, 0.5**0.5)).n_clusters_ == 3


def test_noise_is_one_cluster():
    rng = np.random.default_rng(0)
    assert (
        quick()
        .fit(
            FRAME.drop(columns="inches").assign(
                height=rng.normal(size=300),
                income=rng.gamma(3, size=300),
                visits=rng.poisson(4, 300),
                town=rng.permutation(FRAME["town"]),
            )
        )
        .n_clusters_
        == 1
    )


def test_a_refused_or_interrupted_fit_leaves_the_old_one(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    with pytest.raises(ValueError, match="column 'when' holds dates"):
        model.fit(FRAME.assign(when=FRAME.index))
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_draws=20_000, progressbar=False).fit(FRAME[["height", "town"]])
    assert model.feature_names_in_.tolist() == FRAME.columns.tolist()
    assert_array_equal(model.predict(FRAME), GROUPS)


def test_draws_that_would_not_fit_are_refused_before_sampling():
    with pytest.raises(MemoryError, match=r"5\.2 GB.*lower n_draws"):
        ps.SparseGaussianMixture().fit(np.random.default_rng(0).normal(size=(300, 100)))


def test_threads_leave_the_settings_alone():
    mode = pytensor.config.mode
    with parallel_config("threading"):
        scores = cross_val_score(quick(), FRAME.sample(frac=1, random_state=0), cv=3, n_jobs=3)
    assert np.isfinite(scores).all()
    assert pytensor.config.mode == mode
