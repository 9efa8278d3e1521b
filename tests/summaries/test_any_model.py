"""Summaries serve the models that users write: censored, with gaps, in groups, or no mixture."""

import gc
import weakref

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_simplex as ps
from tests.summaries.trees import shares, tree

W = np.array([0.65, 0.35])


def switching(**parameters):
    """Four equal draws, in two of which the components have traded places."""
    draws = {name: np.array(value, float) for name, value in ({"w": W} | parameters).items()}
    return tree(**{name: [value, value[::-1]] * 2 for name, value in draws.items()})


def weights():
    return pm.Flat("w", shape=2)


@pytest.mark.parametrize("columns", [["a", "b"], [2021, 2020], [1, 0]])
def test_a_frame_gives_its_names_and_its_index(columns):
    frame = pd.DataFrame([[0.0, 3], [1, 2], [3, 0]], pd.date_range("2020", periods=3), columns)
    idata = switching(mu=[[0, 3], [3, 0]])
    expected = shares(W * stats.norm.pdf(frame.to_numpy()[:, None], [[0, 3], [3, 0]]).prod(axis=2))
    with pm.Model():
        components = pm.MvNormal.dist(pm.Flat("mu", shape=(2, 2)), np.eye(2))
        ps.SparseMixture("y", weights(), components, observed=frame)
        swapped = frame[columns[::-1]]
        array = xr.DataArray(swapped, dims=("day", "feature"))
        for data in (
            None,
            swapped,
            array,
            array.T,
            pa.Table.from_pandas(swapped.rename(columns=str)),
        ):
            assert_allclose(ps.membership(idata, data), expected)
        assert ps.membership(idata).to_pandas().index.equals(frame.index)
        assert ps.cluster_table(idata)["feature"].values.tolist() == columns


@pytest.mark.parametrize("upper", [10.0, np.array([10.0, 10, 9, 10])], ids=["shared", "by_row"])
def test_a_censored_mixture(upper):
    y, mu = np.array([-1.0, -0.5, 0.2, 10.0]), np.array([0.0, 1.0])
    joint = W * np.array(
        [stats.norm.cdf(-1, mu), *stats.norm.pdf(y[1:3, None], mu), stats.norm.sf(10, mu)]
    )
    idata = switching(mu=mu)
    with pm.Model():
        mixture = ps.SparseMixture.dist(weights(), pm.Normal.dist(pm.Flat("mu", shape=2)))
        pm.Censored("y", mixture, -1, upper, observed=y)
        assert_allclose(ps.membership(idata), shares(joint))
        assert_allclose(ps.predictive_density(idata)["log_density"][3], -44.677846, atol=1e-6)
        assert_allclose(ps.cluster_table(idata)["location"].sel(stat="mean"), mu[:, None])
        assert_array_equal(ps.relabel(idata).posterior["mu"][0], [mu, mu])


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("mixture", [ps.SparseMixture, pm.Mixture])
def test_a_missing_count(mixture):
    idata = switching(rate=[1, 9])
    with pm.Model():
        components = pm.Poisson.dist(pm.Flat("rate", shape=2))
        mixture("y", weights(), components, observed=np.ma.masked_less([0, -1, 2, 8], 0))
        joint = W * np.insert(stats.poisson.pmf([[0], [2], [8]], [1, 9]), 1, 1, axis=0)
        assert_allclose(ps.membership(idata), shares(joint))
        assert_array_equal(ps.relabel(idata).posterior["rate"][0], [[1, 9]] * 2)
        assert ps.cluster_table(idata)["location"].notnull().all()


def test_a_point_mass_takes_the_row_from_a_density():
    with pm.Model():
        components = [pm.Normal.dist(0, 0.3), pm.HurdleLogNormal.dist(0.5, 0, 1)]
        ps.SparseMixture("y", weights(), components, observed=[0.0, -0.1, -0.2])
        idata = tree(w=[[0.5, 0.5]] * 4)
        assert_array_equal(ps.membership(idata), [[0, 1], [1, 0], [1, 0]])
        assert_allclose(ps.predictive_density(idata)["density"][0], 0.25)


def test_a_custom_logp_that_counts_on_the_shape_of_a_row():
    def logp(value, p):
        return pt.log((pt.eq(value[..., 0:1], np.arange(3)) * p).sum(-1)) - value[..., 1] ** 2

    p, y = (
        np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]),
        np.array([[0, 0.5, 0], [1, 1, 0], [2, 0, 0]]),
    )
    with pm.Model():
        custom = pm.CustomDist.dist(pm.Flat("p", shape=(2, 3)), logp=logp, signature="(j)->(j)")
        ps.SparseMixture("y", weights(), custom, observed=y)
        assert_allclose(ps.membership(switching(p=p)), shares(W * p.T))
        assert_array_equal(ps.relabel(switching(p=p)).posterior["p"][0], [p, p])


@pytest.mark.parametrize("shape", [(2,), (2, 1)], ids=["alone", "in_independent"])
def test_a_custom_dist_whose_density_pymc_derives(shape):
    def log_normal(mu, size):
        return pt.exp(pm.Normal.dist(mu, size=size))

    y, mu = np.array([[0.5], [1], [9]]), np.reshape([0.0, 2], shape)
    with pm.Model() as model:
        custom = pm.CustomDist.dist(pm.Normal("mu", shape=shape), dist=log_normal)
        if shape[1:]:
            ps.SparseMixture("y", weights(), ps.Independent.dist(custom), observed=y)
        else:
            ps.SparseMixture("y", weights(), custom, observed=y[:, 0])
    expected = shares(W * stats.lognorm.pdf(y, 1, scale=np.exp([0, 2])))
    for each in model, model.copy():
        assert_allclose(ps.membership(switching(mu=mu), model=each), expected)
        assert_allclose(ps.membership(switching(mu=mu), y[1:], model=each), expected[1:])
    assert_array_equal(ps.relabel(switching(mu=mu), model=model).posterior["mu"][0], [mu, mu])


@pytest.mark.parametrize("is_vector", [True, False])
def test_known_errors_are_no_part_of_a_clusters_spread(is_vector):
    errors, y = np.array([3.0, 1, 2, 5, 4]), np.array([0.0, 1, -1, 30, 31])
    with pm.Model():
        mu, s = pm.Flat("mu", shape=2), pm.Flat("s", shape=2)
        if is_vector:
            cov = (s**2)[:, None, None] * np.eye(3) + errors[:, None, None, None] * np.eye(3)
            components, y = pm.MvNormal.dist(mu[:, None] * np.ones(3), cov), y[:, None] * np.ones(3)
        else:
            components = pm.Normal.dist(mu, pt.sqrt(s**2 + pm.Data("e", errors)[:, None] ** 2))
        ps.SparseMixture("y", weights(), components, observed=y)
        table = ps.cluster_table(switching(mu=[0, 30], s=[0.5, 2]))
    assert table.attrs["described_by"] == "parameters"
    assert_allclose(table["spread"][:, 0], [[0.5] * 3, [2] * 3])


def test_independent_items_with_gaps():
    p, y = np.array([[0.9] * 3, [0.1] * 3]), np.array([[1, 1, 1], [1, np.nan, 0], [0, 0, np.nan]])
    joint = W * np.array([[0.729, 0.001], [0.09, 0.09], [0.01, 0.81]])
    with pm.Model():
        items = ps.Independent.dist(pm.Bernoulli.dist(pm.Flat("p", shape=(2, 3))))
        ps.SparseMixture("y", weights(), items, observed=y)
        assert_allclose(ps.membership(switching(p=p)), shares(joint))
        assert_array_equal(ps.relabel(switching(p=p)).posterior["p"][0], [p, p])


def test_groups_share_a_cluster_and_new_ones_can_be_scored():
    y, ids = np.array([3, 0, 2.5, 0.5, 3.5, 1]), np.array([7, 2, 7, 2, 7, 4])
    idata = switching(mu=[0, 3])
    idata["observed_data"] = xr.Dataset({"y": ("visit", y)})
    idata["constant_data"] = xr.Dataset({"ids": ("visit", ids)})

    def joint(y, ids):
        return W * [stats.norm.pdf(y[ids == i, None], [0, 3]).prod(axis=0) for i in np.unique(ids)]

    with pm.Model():
        components = pm.Normal.dist(pm.Flat("mu", shape=2))
        groups, observed = pm.Data("ids", ids), pm.Data("data", y)
        ps.SparseMixture("y", weights(), components, groups=groups, observed=observed)
        membership = ps.membership(idata)
        assert (membership.dims[0], membership["group"].values.tolist()) == ("group", [2, 4, 7])
        assert_allclose(membership, shares(joint(y, ids)))
        assert_allclose(ps.predictive_density(idata)["density"], joint(y, ids).sum(axis=1))
        assert_array_equal(ps.point_partition(idata)["label"], [0, 0, 1])
        assert ps.coclustering(idata).sizes == {"group": 3, "other_group": 3}
        assert_array_equal(ps.relabel(idata).posterior["mu"][0], [[0, 3]] * 2)
        table = ps.cluster_table(idata, extra=pd.DataFrame({"age": [70, 20, 20]}, [7, 4, 2]))
        assert_allclose(table["size"].sel(stat="mean").sum(), 3)
        assert_allclose(table["location"].sel(feature="age", cluster=0), 20, atol=0.01)
        with pytest.raises(ValueError, match="2 rows, but groups has 6 ids"):
            ps.membership(idata, [0.0, 1.0])
        pm.set_data({"ids": [9, 9], "data": [3.0, 2.0]})
        new = ps.membership(idata)
    assert new["group"].values.tolist() == [9]
    assert_allclose(new, shares(joint(np.array([3.0, 2.0]), np.array([9, 9]))))


def test_weights_in_a_regression_are_checked_chain_by_chain():
    w = np.repeat([[0.5, 0.5, 0], [0.5, 0, 0.5]], 100, axis=0)
    idata = tree(w=w, dims={"w": ["donor"]}, coords={"donor": ["Ohio", "Utah", "Iowa"]})
    with pm.Model():
        pm.Normal("y", np.eye(3) @ ps.SparseWeights("w", shape=3), observed=np.ones(3))
        with pytest.warns(ps.CountWarning, match=r"which components are on.*'Utah' are \[1.0, 0.0"):
            summary = ps.count_summary(idata)
        assert ps.count_summary(tree(w=np.tile(w[::100], (500, 1)))).attrs["problems"] == ""
        with pytest.raises(ValueError, match="no observed SparseMixture"):
            ps.membership(idata)
    assert_array_equal(summary["probability"].sel(kind="on"), [0, 1, 0])
    assert_array_equal(summary["inclusion"].sel(component="Iowa"), [0, 1])
    assert_allclose(summary["prior"], np.array([4, 2, 1]) / 7)


def test_no_cache_keeps_a_model_alive_or_goes_into_its_pickle():
    with pm.Model() as model:
        ps.SparseMixture("y", weights(), pm.Poisson.dist([1, 9]), observed=[0, 8])
    expected = ps.membership(switching(), model=model)
    pickled = cloudpickle.dumps(model)
    assert b"MixtureGraph" not in pickled
    assert_allclose(ps.membership(switching(), model=cloudpickle.loads(pickled)), expected)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None
