import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import pymc_simplex as ps
from tests.summaries.trees import blobs, joint_densities, shares, shuffled, tree


def test_membership_is_the_mean_over_draws_of_the_modal_count(fit):
    result = ps.membership(fit.idata, model=fit.model)
    assert result.dims == ("row", "cluster")
    assert result.attrs == {"count": 3, "share": 0.8}
    assert_allclose(result, shares(fit.joint)[fit.modal, :, :3].mean(axis=0), atol=1e-12)


def test_another_count_can_be_chosen(fit):
    result = ps.membership(fit.idata, count=4, model=fit.model)
    assert result.attrs == {"count": 4, "share": 0.2}
    assert_allclose(result, shares(fit.joint)[~fit.modal, :, :4].mean(axis=0), atol=1e-12)
    with pytest.raises(ValueError, match=r"no draw has count=5 .* \[3, 4\]"):
        ps.membership(fit.idata, count=5, model=fit.model)


def test_fewer_clusters_than_any_draw_has_are_the_heaviest(fit):
    with fit.model:
        result = ps.membership(fit.idata, count=2)
        assert_array_equal(ps.cluster_weights(fit.idata, count=2).values.reshape(200, 5), fit.w)
        weights = ps.relabel(fit.idata, count=2).posterior["w"].values
        table = ps.cluster_table(fit.idata, count=2)
    assert_allclose(result, shares(fit.joint)[:, :, :2].mean(axis=0), atol=1e-12)
    assert_array_equal(weights.reshape(200, 2), fit.w[:, :2])
    assert_allclose(table["weight"].sel(stat="mean"), fit.w[:, :2].mean(axis=0))


@pytest.mark.parametrize("zero", [0, 1 - 0.9 - 0.1])
def test_a_component_with_zero_weight_is_no_cluster(zero):
    with pm.Model():
        w = pm.Flat("w", shape=3)
        ps.SparseMixture("y", w, pm.Normal.dist([1.0, 0.0, 3.0]), observed=[1.0])
        idata = tree(chains=1, w=[[zero, 0.25, 0.75]])
        assert_allclose(ps.membership(idata), [[0.599021, 0.400979]], atol=1e-6)
        assert_allclose(ps.predictive_density(idata)["log_density"], -2.292774, atol=1e-6)
        for w in [-0.25, 0, 0.75], [-0.25, 0.5, 0.75]:
            with pytest.raises(ValueError, match="nonnegative and sum to one"):
                ps.membership(tree(chains=1, w=[w]))


def test_a_missing_feature_gives_the_marginal_density():
    with pm.Model():
        components = pm.MvNormal.dist([[0.0, 0.0], [3.0, 3.0]], np.eye(2))
        ps.SparseMixture("y", pm.Flat("w", shape=2), components, observed=[[0.0, 1.0]])
        result = ps.predictive_density(tree(chains=1, w=[[0.3, 0.7]]), [[1, np.nan]])
    assert_allclose(result["log_density"], -2.203782, atol=1e-6)


def test_rows_with_any_features_missing(fit):
    y = np.ma.array(fit.y[::20], mask=[[0, 0], [0, 1], [1, 0], [1, 1], [0, 1], [1, 0]])
    expected = np.empty((6, 3))
    for rows, features in [([1, 4], [0]), ([2, 5], [1])]:
        joint = joint_densities(fit, y.data[rows][:, features], features)
        expected[rows] = shares(joint)[fit.modal, :, :3].mean(axis=0)
    expected[0] = shares(fit.joint)[fit.modal, 0, :3].mean(axis=0)
    expected[3] = fit.w[fit.modal, :3].mean(axis=0)
    assert_allclose(ps.membership(fit.idata, y, model=fit.model), expected, atol=1e-12)


@pytest.mark.parametrize(
    "held",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda y: y.astype("float32"),
        lambda y: y.astype(int),
        lambda y: pd.DataFrame({"note": "text", "north": y[:, 1], "east": y[:, 0]}),
        lambda y: pd.DataFrame(y, columns=["east", "north"]).astype("Int64"),
        lambda y: pl.DataFrame({"north": y[:, 1], "east": y[:, 0]}),
    ],
)
def test_data_as_users_hold_it(fit, held):
    y = fit.y[::10].round()
    expected = ps.membership(fit.idata, y, model=fit.model)
    xr.testing.assert_allclose(ps.membership(fit.idata, held(y), model=fit.model), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1.0, 2.0, 3.0]], "2 features in each row, got 3"),
        ([[1.0, np.inf]], "infinite"),
        (pd.DataFrame({"east": [1.0]}), r"lacks the columns \['north'\]"),
        (pd.DataFrame({"east": [1.0], "north": ["far"]}), "north"),
    ],
)
def test_bad_data_is_refused(fit, data, message):
    with pytest.raises(ValueError, match=message):
        ps.membership(fit.idata, data, model=fit.model)


def test_labels_are_matched_by_name_in_a_series_and_when_they_are_numbers():
    fit = blobs(draws=20)
    density = partial(ps.predictive_density, model=fit.model)
    expected = density(fit.idata, [[3.0, 1.0]])["density"]
    assert_allclose(density(fit.idata, pd.Series({"north": 1, "east": 3}))["density"], expected)
    fit.idata["posterior"] = fit.idata.posterior.to_dataset().assign_coords(axis=["0", "1"])
    assert_allclose(density(fit.idata, pd.DataFrame({1: [1], 0: [3]}))["density"], expected)


def test_no_rows_and_far_rows(fit):
    with fit.model:
        assert ps.membership(fit.idata, np.empty((0, 2))).shape == (0, 3)
        assert ps.predictive_density(fit.idata, np.empty((0, 2))).sizes == {"row": 0}
        assert_allclose(ps.membership(fit.idata, [[1e6, 0]]).sum(), 1)
        assert -np.inf < ps.predictive_density(fit.idata, [[1e3, 0]])["log_density"] < -1e4


def test_set_data_changes_the_rows_and_not_the_numbering():
    fit = blobs(draws=20)
    with fit.model:
        before = ps.membership(fit.idata)
        pm.set_data({"observed": fit.y[-7:]})
        assert_allclose(ps.membership(fit.idata), before[-7:])


def test_assignments_follow_the_membership_of_every_draw(fit):
    y = np.tile(fit.y[[0, 70, 110]], (500, 1))
    assignments = ps.sample_assignments(fit.idata, y, random_seed=1, model=fit.model)
    assert assignments.sizes == {"chain": 2, "draw": 100, "row": 1500}
    frequencies = (assignments.values.reshape(-1, 3, 1) == np.arange(5)).mean(axis=0)
    expected = shares(fit.joint)[:, [0, 70, 110]].mean(axis=0)
    assert_allclose(frequencies, expected, atol=4 * 0.5 / np.sqrt(200 * 500))
    assert assignments.values.reshape(200, -1)[fit.modal].max() == 2


def test_assignments_can_be_thinned_and_seeded(fit):
    with fit.model:
        first, second = (ps.sample_assignments(fit.idata, draws=4, random_seed=1) for _ in "ab")
    assert_array_equal(first["draw"], [0, 25, 50, 75])
    assert_array_equal(first, second)


def test_coclustering_uses_every_draw(fit):
    probabilities = shares(fit.joint)
    expected = (probabilities @ probabilities.mT).mean(axis=0)
    np.fill_diagonal(expected, 1)
    with fit.model:
        matrix = ps.coclustering(fit.idata)
        assert_allclose(matrix, expected, atol=1e-12)
        assert_allclose(ps.coclustering(fit.idata, [70, 3]), expected[[70, 3]][:, [70, 3]])
        assert_array_equal(ps.coclustering(fit.idata, 4)["row"], [0, 30, 60, 90])
        assert_array_equal(matrix["cluster"], ps.membership(fit.idata).values.argmax(axis=1))
    assert (np.diff(matrix["cluster"].values[matrix["order"]]) >= 0).all()


def test_density_and_its_band(fit):
    result = ps.predictive_density(fit.idata, prob=0.5, model=fit.model)
    draws = fit.joint.sum(axis=-1)
    assert_allclose(result["density"], draws.mean(axis=0))
    assert_allclose([result["lower"], result["upper"]], np.quantile(draws, [0.25, 0.75], axis=0))


def test_many_rows_take_little_memory_and_keep_a_tiny_cluster():
    fit = blobs(draws=400, sizes=np.array([12_000, 8_000, 15]))
    tracemalloc.start()
    try:
        result = ps.membership(fit.idata, model=fit.model)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 400 * 20_015 * 3 * 8 / 10
    expected = shares(joint_densities(fit, fit.y[-40:]))[fit.modal, :, :3].mean(axis=0)
    assert_allclose(result[-40:], expected, atol=1e-12)
    with pytest.raises(ValueError, match=r"at most 5,000, got 20,015; .* rows=1000"):
        ps.coclustering(fit.idata, model=fit.model)


@given(seed=st.integers(0, 2**32 - 1))
def test_any_switching_of_labels_gives_the_same_answer(fit, seed):
    draws = shuffled(
        np.random.default_rng(seed), w=fit.w[:20], mean=fit.mean[:20], cov=fit.cov[:20]
    )
    expected = shares(fit.joint[:20])[fit.modal[:20], :, :3].mean(axis=0)
    assert_allclose(ps.membership(tree(**draws), model=fit.model), expected, atol=1e-12)


@pytest.mark.parametrize(
    "family",
    [
        pm.Poisson.dist,
        lambda rates: [pm.Poisson.dist(rate) for rate in rates],
        lambda rates: pm.Censored.dist(pm.Poisson.dist(rates), lower=None, upper=1000),
    ],
    ids=["batched", "listed", "wrapped"],
)
def test_a_discrete_family(family):
    rng = np.random.default_rng(0)
    y = rng.poisson(np.repeat([2, 12], [50, 30]))
    w = np.pad(rng.dirichlet([50, 30], 20), [(0, 0), (0, 1)])
    rate = rng.normal([2, 12, -1], 0.2, (20, 3))
    idata = tree(**shuffled(rng, w=w, rate=rate))
    joint = w[:, None, :2] * stats.poisson.pmf(y[:, None], rate[:, None, :2])
    with pm.Model():
        components = family(pm.Flat("rate", shape=3))
        pm.Mixture("y", pm.Flat("w", shape=3), components, observed=y)
        assert_allclose(ps.membership(idata), shares(joint).mean(axis=0))
        assert_allclose(ps.predictive_density(idata)["density"], joint.sum(axis=-1).mean(axis=0))
        assert_allclose(ps.membership(idata, [np.nan, -1]), [w.mean(axis=0)[:2], [np.nan] * 2])
        assert_array_equal(ps.sample_assignments(idata, [-1]), -1)
        with pytest.raises(ValueError, match="discrete, but the data has fractions"):
            ps.membership(idata, [0.5])


def test_gated_regressions_follow_new_predictors():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, 50)
    y = rng.normal(np.where(x > 0, 3, -3) * x, 0.5)
    truth = {"gate": rng.normal([2, -2], 0.1, (20, 2)), "slope": rng.normal([3, -3], 0.1, (20, 2))}
    draws = shuffled(rng, **truth)
    stale_w = special.softmax(x[:, None] * draws["gate"][:, None], axis=-1)
    idata = tree(w=stale_w, **draws)
    idata["constant_data"] = xr.Dataset({"x": ("obs", x)})
    idata["observed_data"] = xr.Dataset({"y": ("obs", y)})

    def expected(x, y):
        w = special.softmax(x[:, None] * truth["gate"][:, None], axis=-1)
        densities = stats.norm.pdf(y[:, None], x[:, None] * truth["slope"][:, None], 0.5)
        return shares(w * densities).mean(axis=0)

    with pm.Model():
        column = pm.Data("x", x)[:, None]
        w = pm.Deterministic("w", pm.math.softmax(column * pm.Flat("gate", shape=2), axis=-1))
        components = pm.Normal.dist(column * pm.Flat("slope", shape=2), 0.5)
        ps.SparseMixture("y", w, components, observed=y)
        assert_allclose(ps.membership(idata), expected(x, y))
        assert_allclose(ps.cluster_weights(idata).sum("cluster"), 1)
        new_x, new_y = np.array([-0.5, 0.1, -1.0]), np.array([1.0, 0.0, 3.0])
        with pytest.raises(ValueError, match=r"don't fit the data's 3 rows; use pm.set_data"):
            ps.membership(idata, new_y)
        pm.set_data({"x": new_x})
        assert_allclose(ps.membership(idata, new_y), expected(new_x, new_y))


def test_the_mixture_must_be_identifiable(fit):
    with pm.Model():
        mu = pm.Normal("mu", shape=2)
        idata = tree(mu=[[-1.0, 1.0]] * 4)
        with pytest.raises(ValueError, match="no observed SparseMixture or Mixture"):
            ps.membership(idata)
        for name, y in [("a", [0.0]), ("b", [0.0, 1.0])]:
            pm.NormalMixture(name, [0.5, 0.5], mu, 1.0, observed=y)
        with pytest.raises(ValueError, match=r"one of the mixtures \['a', 'b'\]"):
            ps.membership(idata)
        assert ps.membership(idata, var_name="b").sizes["row"] == 2
        with pytest.raises(ValueError, match=r"the posterior lacks \['mu'\]"):
            ps.membership(fit.idata, var_name="b")


def test_regressions_marginalise_a_missing_response():
    x, y = np.array([1.0, 2.0]), np.array([[0.5, 1.0], [np.nan, -1.0]])
    cov = np.array([[1.0, 0.5], [0.5, 2.0]])
    with pm.Model():
        means = x[:, None, None] * pm.Flat("slope", shape=(2, 2))
        ps.SparseMixture("y", [0.5, 0.5], pm.MvNormal.dist(means, cov), observed=y)
        result = ps.predictive_density(tree(chains=1, slope=[[[1.0, 1.0], [-1.0, -1.0]]]))
    whole = stats.multivariate_normal(cov=cov).pdf([y[0] - 1, y[0] + 1]).mean()
    assert_allclose(result["density"], [whole, stats.norm.pdf(-1, [2, -2], 2**0.5).mean()])
