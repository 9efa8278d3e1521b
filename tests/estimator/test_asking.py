"""What analysts ask of a clustering: a number of clusters, names, and stability."""

import gc
import pickle
import warnings
import weakref

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_info, threadpool_limits

import pymc_simplex as ps
from pymc_simplex._sampler.engine.chain import Chain

GROUPS = np.repeat([0, 1, 2], [150, 100, 50])
X = np.random.default_rng(0).normal(np.array([[0, 0], [8, 0], [0, 40]])[GROUPS], 0.9).clip(-3, 43)


def fit(X=X, **settings):
    return ps.BayesianClustering(random_state=0, **settings).fit(X)


@pytest.mark.parametrize(
    ("asked", "given"), [(1, 1), (2, 2), (3, 3), (7, 7), ((2, 6), 3), ((1, 2), 2), ((5, 6), 5)]
)
def test_the_number_that_is_asked_for_is_given_everywhere(asked, given):
    model = fit(n_clusters=asked)
    assert model.n_clusters_ == given
    assert set(model.predict(X)) - {-1} == set(range(given))
    assert model.count_posterior_[given] == 1
    assert ps.cluster_table(model.idata_).sizes["cluster"] == given
    assert len(ps.plot_weights(model.idata_).get_legend().texts) == given
    # No cluster holds a part of one group together with another.
    finer, coarser = (model.labels_, GROUPS) if given > 3 else (GROUPS, model.labels_)
    kept = model.labels_ >= 0
    assert len(set(zip(finer[kept], coarser[kept], strict=True))) == max(given, 3)
    plt.close("all")


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        (0, ValueError, "at least 1"),
        ((6, 4), ValueError, "must rise"),
        (2.5, TypeError, "integer or a pair"),
        ("5", TypeError, "integer or a pair"),
        (5, ValueError, "too few distinct rows for 5"),
    ],
)
def test_an_impossible_number_is_refused(asked, error, message):
    with pytest.raises(error, match=message):
        fit(np.random.default_rng(0).random((100, 2)) < 0.5, n_clusters=asked)


def test_names_reach_the_summaries_and_plots_and_survive_saving(tmp_path):
    names = ["Starters", "$avers_$", "Spenders"]
    model = fit().name_clusters(["a", *names[1:]]).name_clusters({0: names[0]})
    model.idata_.to_netcdf(tmp_path / "fit.nc")
    idata = xr.load_datatree(tmp_path / "fit.nc")
    assert pickle.loads(pickle.dumps(model)).cluster_names_.tolist() == names
    for summary in ps.membership, ps.cluster_table, ps.cluster_weights:
        assert summary(idata)["cluster"].values[:3].tolist() == names
    assert ps.relabel(idata).posterior["cluster"].values.tolist() == names
    for plot in ps.plot_clusters, ps.plot_density, ps.plot_profiles, ps.plot_weights:
        ax = plot(idata)
        assert any(names[1] in text.get_text() for text in ax.get_legend().texts)
        ax.figure.canvas.draw()
    for plot in ps.plot_tree, ps.plot_coclustering:
        assert any(names[1] in text.get_text() for text in plot(idata).get_yticklabels())
    plt.close("all")
    for wrong in ["a", "b"], ["a", "a", "b"], "abc", {3: "d"}:
        with pytest.raises(ValueError, match=r"3 different ones|numbered 0 to 2"):
            model.name_clusters(wrong)
    assert model.fit(X).cluster_names_.tolist() == [0, 1, 2]


def test_real_groups_are_stable_and_cuts_through_a_round_one_are_not():
    assert (fit().stability(3) > 0.95).all()
    blob = np.random.default_rng(0).normal(size=(300, 4))
    assert fit(blob, n_clusters=4).stability(3).mean() < 0.75


def test_blas_has_one_thread_in_a_fit_and_gets_its_own_back(monkeypatch):
    def threads():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

    seen, disperse = [], Chain.disperse
    monkeypatch.setattr(Chain, "disperse", lambda *x: (seen.append(threads()), disperse(*x)))
    with threadpool_limits(2, "blas"), parallel_config("threading"):
        before = threads()
        fit(n_jobs=2).stability(3)
        assert threads() == before
    assert set.union(*seen) == {1}


def test_a_fit_frees_its_chains_without_the_garbage_collector(monkeypatch):
    chains, advance = [], Chain.advance
    monkeypatch.setattr(
        Chain, "advance", lambda *x: (chains.append(weakref.ref(x[0])), advance(*x))
    )
    gc.disable()
    try:
        fit()
        assert chains
        assert not any(chain() for chain in chains)
    finally:
        gc.enable()


@pytest.mark.slow
def test_chains_and_refits_run_on_a_dask_cluster():
    from distributed import Client, LocalCluster, get_task_stream

    expected = fit()
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1}
    with (
        LocalCluster(**options, threads_per_worker=2) as cluster,
        Client(cluster),
        parallel_config("dask"),
        get_task_stream() as stream,
    ):
        model = fit()
        stability = model.stability(2)
    keys = " ".join(str(task["key"]) for task in stream.data)
    assert all(job in keys for job in ("_warm_up", "_sample", "_jaccards"))
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(stability, expected.stability(2))
    assert adjusted_rand_score(GROUPS, model.labels_) > 0.95


def test_latent_classes_that_the_table_lacks_are_cuts_and_say_so():
    answers = np.random.default_rng(0).random((500, 6)) < 0.5
    with pytest.warns(ConvergenceWarning, match="does not support so many latent classes"):
        model = fit(answers, n_clusters=6)
    assert set(model.labels_) == set(range(6))


def test_cuts_that_keep_no_rows_are_counted_in_a_warning():
    with pytest.warns(ConvergenceWarning, match="of them won no rows") as caught:
        model = fit(np.random.default_rng(0).normal(size=(30, 2)), n_clusters=20)
    assert f": {20 - len(set(model.labels_) - {-1})} of them" in str(caught[0].message)
    assert not model.converged_


@pytest.mark.slow
def test_weak_latent_classes_that_are_asked_for_are_seldom_cuts():
    rng, chances = np.random.default_rng(0), np.repeat([[0.7, 0.7], [0.7, 0.3], [0.3, 0.3]], 3, 1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(8):
            fit(rng.random((500, 6)) < chances[rng.integers(3, size=500)], n_clusters=3)
    # One such table in twenty is cut, and two in three are if the weights have a uniform prior.
    assert sum("cuts by k-means" in str(x.message) for x in caught) <= 2
