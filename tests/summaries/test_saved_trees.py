"""An estimator's tree is summarised from its arrays alone."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import pymc_simplex as ps
from tests.summaries.trees import estimator_tree

CENTRES = np.array([[0.0, 0.0], [3.0, 1.0]])
COVARIANCES = {
    "full": ([[[1, 0.5], [0.5, 2]], [[3, 0], [0, 1]]],) * 2,
    "tied": ([[1, 0.5], [0.5, 2]], [[[1, 0.5], [0.5, 2]]] * 2),
    "diag": ([[1, 2], [3, 1]], [np.diag([1, 2]), np.diag([3, 1])]),
    "spherical": ([1, 2], [np.eye(2), 2 * np.eye(2)]),
}


def two_clusters(kind, frame, draws=4, **options):
    constant = ([0.6, 0.4], CENTRES, COVARIANCES[kind][0])
    return estimator_tree(kind, frame, *(np.array([x] * draws, float) for x in constant), **options)


def some_rows(**labels):
    return pd.DataFrame([[0, 0], [-1, np.nan], [0.5, 1], [3, 2], [np.nan, np.nan]], **labels)


@pytest.mark.parametrize("kind", COVARIANCES)
def test_each_type_of_covariance(kind):
    frame, matrices = some_rows(columns=["a", "b"]), np.array(COVARIANCES[kind][1], float)
    idata, joint = two_clusters(kind, frame), np.tile([0.6, 0.4], (5, 1))
    for i, row in enumerate(frame.to_numpy()[:4]):
        on = ~np.isnan(row)
        for k in range(2):
            joint[i, k] *= stats.multivariate_normal.pdf(
                row[on], CENTRES[k, on], matrices[k][on][:, on]
            )
    assert_allclose(ps.membership(idata), joint / joint.sum(axis=1, keepdims=True))
    assert_allclose(ps.predictive_density(idata)["density"], joint.sum(axis=1))
    table = ps.cluster_table(idata)
    assert_allclose(table["covariance"], matrices)
    assert_allclose(table["spread"].sel(stat="upper") ** 2, np.linalg.diagonal(matrices))
    relabelled = ps.relabel(idata).posterior
    assert_array_equal(relabelled["c_covariance"][1, 1], COVARIANCES[kind][0])
    assert ("cluster" in relabelled["c_covariance"].dims) == (kind != "tied")


@pytest.mark.parametrize("kind", COVARIANCES)
@pytest.mark.parametrize("size", [1e13, 1e20, 1e160, 1e308])
def test_a_huge_row_goes_to_the_nearest_cluster(kind, size):
    idata, rows = two_clusters(kind, some_rows()), [[size, 0], [-size, np.nan]]
    # Cluster 1 lies further to the right, and unless they are tied it is also the wider one.
    assert_array_equal(ps.membership(idata, rows)[:, 1], [1, kind != "tied"])
    variance = np.array(COVARIANCES[kind][1])[1, 0, 0]
    log_density = ps.predictive_density(idata, rows)["log_density"][1]
    assert_allclose(log_density, -size * size / 2 / variance, rtol=1e-8)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=5, tz="Asia/Tokyo"),
        pd.MultiIndex.from_arrays([list("aabbb"), range(5)], names=["shop", "visit"]),
    ],
)
def test_results_line_up_with_the_rows_after_saving(index, tmp_path):
    frame = some_rows(index=index, columns=[2020, 2021])
    two_clusters("full", frame).to_netcdf(tmp_path / "fit.nc")
    idata = xr.load_datatree(tmp_path / "fit.nc")
    expected = ps.membership(idata, frame.to_numpy()).values[:, 0]
    for data in None, frame[[2021, 2020]]:
        assert_allclose(frame.assign(p=ps.membership(idata, data).to_pandas()[0])["p"], expected)
    for result in (
        ps.point_partition(idata)["label"],
        ps.predictive_density(idata)["density"],
        ps.sample_assignments(idata),
        ps.coclustering(idata),
    ):
        assert result.indexes["row"].equals(index)


def test_weighted_rows_are_as_repeated_ones():
    frame, weights = some_rows().fillna(1), np.array([5, 10, 0, 60, 25])
    repeated = frame.loc[frame.index.repeat(weights)].reset_index(drop=True)
    fits = [
        two_clusters("diag", repeated, 1000),
        two_clusters("diag", frame, 1000, sample_weight=weights),
    ]
    expected, table = (
        ps.cluster_table(idata, extra={"square": rows[0] ** 2}, prob=0.683)
        for idata, rows in zip(fits, (repeated, frame), strict=True)
    )
    assert_allclose(table["location"][0, 0], 3)  # The weights make this cluster the bigger one.
    for name in "size", "location":
        spread = (expected[name].sel(stat="upper") - expected[name].sel(stat="lower")) / 2
        # Two quantiles of 1,000 draws differ by 0.07 deviations, and sizes are whole numbers.
        assert (abs(table[name] - expected[name]) <= 0.3 * spread + (name == "size")).all()
    assert_allclose(*map(ps.column_importance, fits))


def test_many_features_with_diagonal_covariances_take_linear_memory():
    rng, size = np.random.default_rng(0), 400
    mean = rng.normal([[0.0], [1.0]], 0.01, (100, 2, size))
    frame = pd.DataFrame(rng.normal(np.repeat([0, 1], [30, 20])[:, None], size=(50, size)))
    idata = estimator_tree("diag", frame, np.full((100, 2), 0.5), mean, np.ones_like(mean))
    summaries = ps.membership, ps.relabel, ps.point_partition, ps.cluster_table
    expected = special.softmax(stats.norm.logpdf(frame.to_numpy()[:, None], mean[0]).sum(axis=2), 1)
    assert_allclose(ps.membership(idata), expected, atol=1e-6)
    ps.point_partition(idata)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        for summary in summaries:
            summary(idata)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < mean.nbytes * size / 10
