"""Clusters that join several components, rows that are in none, and tables of mixed columns."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_simplex as ps
from tests.summaries.trees import estimator_tree, shares, shuffled, tree

W, MU = np.array([0.3, 0.3, 0.39, 0.01]), np.array([0.0, 0.5, 8, 1e6])


@pytest.fixture(scope="module")
def cut_up():
    """Two components for one group, one for another, and one for a typo in the last row."""
    rng = np.random.default_rng(0)
    y = rng.normal(np.repeat(MU, [30, 30, 39, 1]))
    with pm.Model() as model:
        components = pm.Normal.dist(pm.Flat("mu", shape=4), pm.Flat("sigma"))
        ps.SparseMixture("y", ps.SparseWeights("w", shape=4), components, observed=y)
    draws = shuffled(rng, w=np.tile(W, (200, 1)), mu=np.tile(MU, (200, 1)))
    return tree(sigma=np.ones(200), **draws), y, {"level": "cluster", "model": model}


def test_overlapping_components_count_as_one_cluster(cut_up):
    idata, y, options = cut_up
    assert ps.membership(idata, model=options["model"]).attrs["count"] == 4
    counts = ps.count_summary(idata, **options)
    with pytest.warns(ps.CountWarning, match="all 4 are in use"):
        ps.count_summary(idata, model=options["model"])
    assert_array_equal(counts["probability"], [[0, 1, 0, 0]] * 2)
    assert counts["prior"].isnull().all()
    new = np.array([0.0, 4.2, 4.5])
    each = shares(W * stats.norm.pdf(new[:, None], MU))
    joined = np.column_stack([each[:, :2].sum(axis=1), each[:, 2]])
    assert_allclose(ps.membership(idata, new, **options), joined)
    assert_allclose(ps.cluster_weights(idata, **options)[0, 0], np.array([60, 39, 0, 0]) / 99)
    assert_allclose(ps.coclustering(idata, [0, 59, 60], **options)[0], [1, 1, 0], atol=1e-6)

    table, posterior = ps.cluster_table(idata, **options), ps.relabel(idata, **options).posterior
    assert (posterior.attrs["dropped"], posterior["sigma"].shape) == ("mu", (2, 100))
    assert_allclose(posterior["w"], np.tile([60, 39], (2, 100, 1)) / 99)
    for means in (
        table["location"].sel(stat="mean"),
        posterior["cluster_location"].mean(["chain", "draw"]),
    ):
        assert_allclose(means[:, 0], [y[:60].mean(), y[60:99].mean()], atol=4 / (39 * 200) ** 0.5)


def test_a_stray_row_is_in_no_cluster(cut_up):
    idata, _, options = cut_up
    labels = np.repeat([0, 1, -1], [60, 39, 1])
    assert_allclose(ps.stray_probability(idata, **options), labels == -1, atol=1e-12)
    assert_array_equal(ps.stray_probability(idata, model=options["model"]), 0)
    assert_array_equal(ps.point_partition(idata, **options)["label"], labels)
    assert_array_equal(ps.coclustering(idata, **options)["cluster"], labels)
    assert_array_equal(ps.sample_assignments(idata, random_seed=0, **options)[..., -1], -1)
    assert_allclose(
        ps.cluster_table(idata, **options)["size"].sel(stat="mean"), [60, 39], atol=0.05
    )


def test_plots_mark_a_stray_row_and_keep_the_clusters_in_view(cut_up):
    idata, y, options = cut_up
    points, density = ps.plot_clusters(idata, **options), ps.plot_density(idata, **options)
    for ax in points, density:
        assert "Stray" in [text.get_text() for text in ax.get_legend().texts]
        assert ax.get_xlim()[1] < 20
    assert [len(each.get_offsets()) for each in points.collections] == [1, 60, 39]
    assert [note.get_text() for note in points.texts] == ["1e+06"]
    profiles = ps.plot_profiles(idata, **options)
    means = [line.get_xdata()[0] for line in profiles.lines if line.get_marker() != "None"]
    z = stats.zscore(y[:99])
    assert_allclose(means, [z[:60].mean(), z[60:].mean()], atol=1 / (39 * 200) ** 0.5)
    assert ps.plot_count(idata, **options).get_xlabel() == "Number of clusters"
    assert len(ps.plot_weights(idata, **options).get_legend().texts) == 2
    plt.close("all")


def test_an_unknown_level_is_refused(cut_up):
    with pytest.raises(ValueError, match="level must be 'cluster' or 'component', got 'group'"):
        ps.membership(cut_up[0], level="group", model=cut_up[2]["model"])


@pytest.fixture(scope="module")
def frame():
    rng, classes = np.random.default_rng(0), np.repeat([0, 1], [120, 80])
    noise = stats.truncnorm.rvs(-2.5, 2.5, size=(2, 200), random_state=rng)  # No row is in doubt.
    cells = {
        "height": 170 + 40 * classes + 4 * noise[0],
        "weight": 70 + 5 * noise[1],
        "home": np.where(rng.random(200) < 0.1 + 0.8 * classes, "own", "rent"),
        "site": "north",
        "visits": rng.poisson(2 + 6 * classes),
    }
    frame = pd.DataFrame(cells, pd.date_range("2020", periods=200))
    frame.iloc[-1, 0], frame.iloc[3, 2], frame.iloc[5, 1] = 1e5, None, np.nan
    return frame


@pytest.fixture(scope="module", params=["model", "estimator"])
def table_fit(request, frame, tmp_path_factory):
    if request.param == "estimator":
        path = tmp_path_factory.mktemp("trees") / "fit.nc"
        ps.BayesianClustering({"visits": "count"}, random_state=0).fit(frame).idata_.to_netcdf(path)
        return xr.load_datatree(path), None
    with pm.Model() as model:
        components = ps.TableComponents("c", frame, shape=3, column_types={"visits": "count"})
        ps.SparseMixture("y", ps.SparseWeights("w", shape=3), components, observed=frame)
    own = {
        "w": [0.6, 0.4, 0],
        "c_mean": [[170, 70, 2], [210, 70, 8], [190, 60, 4]],
        "c_covariance": [np.diag([16, 25, variance]) for variance in (2, 8, 4)],
        "c_probability": [[0.1, 0.9], [0.9, 0.1], [0.5] * 2],
    }
    shared = {"c_bend": [0, 0, 0], "c_dof": 30, "c_stray": 0.005}
    own, shared = (
        {n: np.array([x] * 200, float) for n, x in part.items()} for part in (own, shared)
    )
    return tree(**shuffled(np.random.default_rng(0), **own), **shared), model


def test_summaries_of_a_mixed_table(table_fit, frame):
    idata, model = table_fit
    labels = ps.point_partition(idata, model=model)["label"].to_pandas()
    assert labels.equals(pd.Series(np.repeat([0, 1, -1], [120, 79, 1]), frame.index))
    assert ps.count_summary(idata, warn=False, model=model)["probability"][0].idxmax() == 2
    table = ps.cluster_table(idata, model=model).sel(stat="mean")
    assert table["feature"].values.tolist() == ["height", "weight", "visits"]
    clustered = frame[:-1].assign(own=frame["home"].map({"own": 1, "rent": 0})).groupby(labels)
    means, errors = (getattr(clustered, name)(numeric_only=True) for name in ("mean", "sem"))
    found = (
        table["location"].to_pandas().assign(own=table["probability"].sel(category="home = own"))
    )
    assert (abs(found - means) < errors / 2).all(axis=None)
    importance = ps.column_importance(idata, model=model)["column"].values
    assert (importance[0], importance[-1]) == ("height", "weight")

    new = pd.DataFrame({"home": ["boat", "own"], "height": [170, -999]}, ["a", "b"])
    new = new.assign(visits=None, weight=np.nan, site="south")
    assert ps.membership(idata, new, model=model).sel(row="a", cluster=0) > 0.99
    assert_array_equal(ps.stray_probability(idata, new, model=model) > 0.5, [False, True])
    parameters = ps.relabel(idata, level="component", model=model).posterior
    assert {"cluster"} < set(parameters["c_probability"].dims) & set(parameters["c_mean"].dims)
    assert ps.relabel(idata, model=model).posterior["cluster_probability"].shape[2:] == (2, 2)


def test_a_tree_may_store_how_its_components_are_joined():
    rows = pd.DataFrame(np.random.default_rng(0).normal(np.repeat([[0], [50]], 20, axis=0)))
    draws = (np.array([x] * 4, float) for x in ([0.5, 0.5], [[0], [50]], [1, 1]))
    idata = estimator_tree("spherical", rows, *draws)
    assert ps.membership(idata, level="cluster").attrs["count"] == 2
    idata.posterior["cluster_of"] = xr.zeros_like(idata.posterior["w"], int)
    assert ps.membership(idata, level="cluster").attrs["count"] == 1


def test_plots_of_a_mixed_table(table_fit):
    idata, model = table_fit
    for column in "height", "visits", "home":
        ax = ps.plot_density(idata, column, model=model)
        grid, density = ax.lines[0].get_data()
        area = np.trapezoid(density, grid) if column == "height" else density.sum()
        assert 0.95 < area < 1.001
    assert [label.get_text() for label in ax.get_xticklabels()] == ["own", "rent"]
    assert ps.plot_pairs(idata, model=model).shape == (4, 4)
    assert len(ps.plot_profiles(idata, model=model).get_yticks()) == 3  # all but the weight
    plt.close("all")


def test_a_chain_that_stays_at_another_count_shows_as_doubt():
    rows = pd.DataFrame(np.repeat([0, 40, 80], [30, 10, 20]) + np.arange(60) / 100)
    split = [0.5, 0.17, 0.33], [[0], [40], [80]], [1, 1, 1]
    merged = [0.67, 0, 0.33], [[10], [40], [80]], [100, 1, 1]
    draws = (np.array([a] * 8 + [b] * 8, float) for a, b in zip(split, merged, strict=True))
    idata = estimator_tree("spherical", rows, *draws)
    idata["posterior"] = idata.posterior.to_dataset().isel(chain=[0, 0, 0, 1])
    # The fourth chain shares its first cluster out as 30 to 10, and agrees on the last.
    expected = [[15 / 16, 0, 1 / 16], [3 / 16, 0, 13 / 16], [0, 1, 0]]
    assert_allclose(ps.membership(idata, [0.0, 40, 80]), expected, atol=1e-6)
    assert_allclose(ps.membership(idata, [0.0, 80], count=2), np.eye(2), atol=1e-6)
