import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import pymc_simplex as ps
from tests.summaries.trees import shuffled, tree


def flat(array):
    return array.values.reshape(-1, *array.shape[2:])


@pytest.fixture
def pair():
    """Centres that share their first coordinate, so that sorting on it fails."""
    rng = np.random.default_rng(0)
    centres = np.array([[0.0, 4.0], [0.0, -4.0]])
    y = rng.normal(centres[np.repeat([0, 1], [30, 20])])
    return rng, y, rng.normal(centres, 0.2, (40, 2, 2))


def test_every_draw_of_the_modal_count_is_restored(fit):
    idata = fit.idata.copy(deep=True)
    idata["sample_stats"] = tree(lp=fit.w[:, 0]).posterior
    before = idata.copy(deep=True)
    result = ps.relabel(idata, model=fit.model)
    xr.testing.assert_identical(idata, before)

    posterior = result.posterior
    assert posterior["mean"].dims == ("chain", "draw", "cluster", "axis")
    assert [posterior.attrs[key] for key in ("count", "share", "kept")] == [3, 0.8, 0.8]
    for name in ("w", "mean", "cov"):
        assert_array_equal(flat(posterior[name]), getattr(fit, name)[fit.modal, :3])
    assert_array_equal(flat(result.sample_stats["lp"]), fit.w[fit.modal, 0])
    assert_array_equal(result.observed_data["y"], fit.y)
    assert_allclose(az.summary(result, var_names="w", round_to=3)["mean"], [0.5, 0.33, 0.17], 0.05)
    with pytest.raises(ValueError, match="already relabelled"):
        ps.membership(result, model=fit.model)


def test_chains_that_each_keep_their_own_labels_come_to_agree(pair):
    _, y, mu = pair
    idata = tree(mu=np.concatenate([mu[:20], mu[20:, ::-1]]))
    with pm.Model():
        components = pm.MvNormal.dist(pm.Flat("mu", shape=(2, 2)), np.eye(2))
        pm.Mixture("y", [0.5, 0.5], components, observed=y)
        result = ps.relabel(idata)
    assert_array_equal(flat(result.posterior["mu"]), mu)
    assert az.rhat(result)["mu"].max() < 1.2 < az.rhat(idata)["mu"].max()


def test_axes_are_told_apart_when_all_have_the_same_length(pair):
    rng, y, mu = pair
    per_component = {
        "mu": mu,
        "hyper": rng.normal(size=(40, 2)),
        "logits": rng.normal([0.4, 0], 0.1, (40, 2)),
    }
    shared = {"scale": rng.uniform(0.9, 1.1, (40, 2)), "unrelated": rng.normal(size=(40, 2))}

    def posterior(mu, hyper, logits):
        derived = {
            "w": special.softmax(logits, axis=-1),
            "norm": np.linalg.norm(mu, axis=-1),
            "middle": mu.mean(axis=1),
            "gap": mu[:, 0] - mu[:, 1],
        }
        return {"mu": mu.mT, "hyper": hyper, "logits": logits} | shared | derived

    with pm.Model():
        pm.Normal("unrelated", shape=2)
        scale = pm.HalfNormal("scale", shape=2)
        means = pm.Normal("mu", pm.Normal("hyper", shape=2), scale[:, None], shape=(2, 2)).T
        w = pm.Deterministic("w", pm.math.softmax(pm.Normal("logits", shape=2), axis=-1))
        pm.Deterministic("norm", pt.linalg.norm(means, axis=-1))
        pm.Deterministic("middle", means.mean(axis=0))
        pm.Deterministic("gap", means[0] - means[1])
        ps.SparseMixture("y", w, pm.MvNormal.dist(means, pt.diag(scale**2)), observed=y)
        result = ps.relabel(tree(**posterior(**shuffled(rng, **per_component)))).posterior

    expected = posterior(**per_component)
    assert result.attrs["dropped"] == "gap"
    assert set(result.data_vars) == set(expected) - {"gap"}
    for name in result.data_vars:
        assert_allclose(flat(result[name]), expected[name], err_msg=name)


@pytest.mark.parametrize("suffixes", ["01", "ab"])
def test_a_list_of_components_with_variables_of_their_own(pair, suffixes):
    rng, y, mu = pair
    stds = rng.uniform(0.9, 1.1, (40, 2, 2))
    truth = {"mu_{}": mu, "chol_{}": np.insert(stds, 1, 0, axis=-1), "chol_{}_stds": stds}

    def separately(draws):
        return {n.format(s): v[:, k] for n, v in draws.items() for k, s in enumerate(suffixes)}

    with pm.Model():
        components = []
        for s in suffixes:
            chol, _, _ = pm.LKJCholeskyCov(f"chol_{s}", n=2, eta=1, sd_dist=pm.HalfNormal.dist())
            components.append(pm.MvNormal.dist(pm.Normal(f"mu_{s}", shape=2), chol=chol))
        ps.SparseMixture("y", [0.5, 0.5], components, observed=y)
        result = ps.relabel(tree(**separately(shuffled(rng, **truth)))).posterior
    for name, expected in separately(truth).items():
        assert_array_equal(flat(result[name]), expected, err_msg=name)


def test_stick_fractions_are_dropped_and_named_dims_are_followed():
    rng = np.random.default_rng(0)
    truth = {
        "w": rng.dirichlet([50, 30, 20], 20),
        "mu": rng.normal([0, 5, -5], 0.1, (20, 3)),
        "aside": rng.normal(size=(20, 3)),
    }
    draws = shuffled(rng, **truth)
    v = draws["w"][:, :2] / np.column_stack([np.ones(20), 1 - draws["w"][:, 0]])
    idata = tree(dims={"mu": ["k"], "aside": ["k"]}, v=v, **draws)
    with pm.Model(coords={"k": range(3)}):
        v = pm.Beta("v", 1, 1, shape=2)
        w = pm.Deterministic("w", pt.stack([v[0], (1 - v[0]) * v[1], (1 - v).prod()]))
        pm.Normal("aside", dims="k")
        y = rng.normal(np.repeat([0, 5, -5], [50, 30, 20]))
        pm.NormalMixture("y", w, pm.Normal("mu", dims="k"), 1.0, observed=y)
        result = ps.relabel(idata).posterior
    assert result.attrs["dropped"] == "v"
    for name, expected in truth.items():
        assert_array_equal(flat(result[name]), expected, err_msg=name)


def test_chains_are_thinned_to_one_length_and_a_stray_one_is_reported():
    two, three = [0.6, 0.4, 0.0], [0.4, 0.3, 0.3]
    w = [two] * 20 + [two, three] * 10 + [two] * 20 + [three] * 20
    with pm.Model():
        ps.SparseMixture("y", pm.Flat("w", shape=3), pm.Normal.dist([0, 4, 8]), observed=[0, 0, 4])
        with pytest.warns(ps.CountWarning, match=r"Chains \[3\] are left out"):
            result = ps.relabel(tree(chains=4, w=w)).posterior
    assert result["w"].shape == (3, 10, 2)
    assert (result.attrs["share"], result.attrs["kept"]) == (50 / 80, 30 / 80)


def test_a_second_mixture_with_the_same_weights_is_relabelled_too():
    y = np.repeat([-3.0, 3.0], [6, 4])
    with pm.Model():
        w = pm.Dirichlet("w", np.ones(2))
        ps.SparseMixture("y", w, pm.Normal.dist(pm.Normal("a", shape=2)), observed=y)
        ps.SparseMixture("z", w, pm.Normal.dist(pm.Normal("b", 0, 30, shape=2)), observed=10 * y)
        a = np.array([[[-3.0, 3.0], [3.0, -3.0]]])
        idata = az.from_dict({"posterior": {"w": 0.5 - a / 30, "a": a, "b": 10 * a}})
        relabelled = ps.relabel(idata, var_name="y")
    np.testing.assert_array_equal(relabelled.posterior["b"], [[[-30, 30], [-30, 30]]])
