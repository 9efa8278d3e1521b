"""Rows that share a component: `SparseMixture(..., groups=ids)`."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pytensor.tensor.subtensor import AdvancedSubtensor
from scipy import special, stats

import pymc_simplex as ps
from pymc_simplex._mixture import group_labels
from pymc_simplex._mixture.components import component_logps
from pymc_simplex._mixture.kernels.groups import number_groups
from pymc_simplex._mixture.kernels.lookup import tally
from tests.mixture.checks import (
    direct_sum,
    evaluate,
    observed_logps,
    value_and_gradient,
    with_central_differences,
)

W, MEANS = np.array([0.3, 0.7]), np.array([0.0, 3.0])
Y, KNOWN = np.array([3, 0, 2.5, 0.5, 3.5]), [-3.165560, -3.363490]
SECOND = np.array([1, 0, 1, 0, 1])


@pytest.mark.parametrize(
    "ids",
    [
        SECOND * 10**15 - 7,
        SECOND / 4,
        list("babab"),
        pd.Series(pd.to_datetime(SECOND, unit="D"), index=[9, 8, 7, 6, 5]),
        pd.Categorical(list("zyzyz"), categories=list("xyz")),
        pd.MultiIndex.from_arrays([list("aaaaa"), SECOND]),
        pl.Series(list("babab")),
    ],
    ids=["large", "floats", "text", "dates", "categories", "pairs", "polars"],
)
def test_ids_of_any_type_and_order(ids):
    with pm.Model() as model:
        ps.SparseMixture("y", W, pm.Normal.dist(MEANS), observed=Y, groups=ids)
    np.testing.assert_allclose(evaluate(model.logp(sum=False)[0]), KNOWN, atol=1e-6)
    assert group_labels(model.copy()["y"]).tolist() == list(ids)[1::-1]


@given(st.lists(st.integers(-4, 9), max_size=12), st.sampled_from([1, 0.25, 1e9]), st.booleans())
def test_groups_are_numbered_as_numpy_does(ids, scale, in_order):
    ids = np.array(sorted(ids) if in_order else ids, float) * scale
    (distinct, expected), (codes, count) = np.unique_inverse(ids), number_groups(ids, np.array(-1))
    assert (codes.tolist(), count) == (expected.tolist(), len(distinct))
    np.testing.assert_array_equal(
        tally(ids[None], codes[None], count)[0], np.bincount(codes, ids, len(distinct))
    )


def panel(n_rows=60):
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(n_rows, 3)),
        rng.integers(3, size=n_rows),
        5 * rng.integers(9, size=n_rows),
    )


X, CHOICES, IDS = panel()
ROWS = np.arange(len(X))
# From one free number for each component: PyMC's components, and SciPy's (rows, components) logps.
FAMILIES = {
    "normal": (lambda b: pm.Normal.dist(b, 2), lambda b: stats.norm.logpdf(CHOICES[:, None], b, 2)),
    "counts": (
        lambda b: pm.Poisson.dist(pt.exp(b)),
        lambda b: stats.poisson.logpmf(CHOICES[:, None], np.exp(b)),
    ),
    "regressions": (
        lambda b: pm.Normal.dist(X[:, :1] * b, pt.exp(b)),
        lambda b: stats.norm.logpdf(CHOICES[:, None], X[:, :1] * b, np.exp(b)),
    ),
    "listed": (
        lambda b: [
            pm.Laplace.dist(b[0], 1),
            pm.Logistic.dist(b[1]),
            pm.Normal.dist(X[:, 0] * b[2]),
        ],
        lambda b: np.c_[
            stats.laplace.logpdf(CHOICES, b[0]),
            stats.logistic.logpdf(CHOICES, b[1]),
            stats.norm.logpdf(CHOICES, X[:, 0] * b[2]),
        ],
    ),
    "logit": (
        lambda b: pm.Categorical.dist(logit_p=X[:, None] * b[:, None]),
        lambda b: special.log_softmax(X[:, None] * b[:, None], -1)[ROWS, :, CHOICES],
    ),
    "perturbed": (
        lambda b: ps.PerturbedCategorical.dist(X[:, None] * b[:, None], noise="gumbel"),
        lambda b: special.log_softmax(X[:, None] * b[:, None], -1)[ROWS, :, CHOICES],
    ),
}


def check_against_a_direct_sum(family, by_group, mode="FAST_COMPILE"):
    components, logps = FAMILIES[family]
    gate = np.linspace(-1, 1, 9)[:, None] if by_group else 1.0
    on = np.array([1, 0, 1])
    with pm.Model() as model:
        b = pm.Flat("b", shape=3)
        w = pt.exp(gate * b) * on
        ids, y = pm.Data("ids", IDS), pm.Data("data", CHOICES)
        ps.SparseMixture("y", w / w.sum(-1, keepdims=True), components(b), observed=y, groups=ids)

    def total(b):
        w = np.exp(gate * b) * on
        return direct_sum(w / w.sum(-1, keepdims=True), logps(b), IDS).sum()

    point = np.array([0.3, -0.5, 0.8])
    expected = with_central_differences(total, point)
    np.testing.assert_allclose(value_and_gradient(model, point, mode), expected, 1e-6, 1e-6)


@pytest.mark.parametrize("by_group", [False, True], ids=["shared", "weights by group"])
@pytest.mark.parametrize("family", FAMILIES)
def test_value_and_gradient_equal_a_direct_sum(family, by_group):
    check_against_a_direct_sum(family, by_group)


def test_perturbed_components_that_are_off_are_not_evaluated():
    mixture = ps.SparseMixture.dist([0.5, 0, 0.5], ps.PerturbedCategorical.dist(np.eye(3)))
    logps = component_logps(mixture.owner.inputs[2:], pt.constant(CHOICES), pt.constant([0, 2]))
    assert not isinstance(logps.owner.op, AdvancedSubtensor)
    everything = component_logps(mixture.owner.inputs[2:], pt.constant(CHOICES))
    np.testing.assert_allclose(evaluate(logps), evaluate(everything)[[0, 2]])


@pytest.mark.slow
def test_every_back_end(mode):
    check_against_a_direct_sum("logit", False, mode)


def test_vector_rows_with_gaps():
    y = np.array([[0, np.nan], [3, 2.5], [0.5, np.nan], [np.nan, 3.5]])
    components = pm.MvNormal.dist(MEANS[:, None] * np.ones(2), np.eye(2))
    np.testing.assert_allclose(observed_logps(W, components, y, groups=list("abab")), KNOWN, 1e-6)
    cells = observed_logps(W, pm.Normal.dist(MEANS), y, groups=list("abab"))
    np.testing.assert_allclose(cells, KNOWN, 1e-6)


def test_set_data_scores_new_groups_and_loo_gets_a_value_for_each():
    with pm.Model(coords={"row": range(3)}) as model:
        mu = pm.Normal("mu", shape=2)
        y, ids = pm.Data("data", np.zeros(3), dims="row"), pm.Data("ids", [1, 2, 3], dims="row")
        rv = ps.SparseMixture("y", W, pm.Normal.dist(mu), observed=y, groups=ids, dims="row")
        compiled = model.compile_logp(rv, sum=False, mode="FAST_COMPILE")
        pm.set_data({"data": Y, "ids": 40 + 900 * SECOND}, coords={"row": range(5)})
        idata = xr.DataTree.from_dict(
            {
                "posterior": xr.Dataset(
                    {"mu": (("chain", "draw", "k"), [[MEANS]])}, {"chain": [0], "draw": [0]}
                )
            }
        )
        quick = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
        pm.compute_log_likelihood(idata, **quick)
        predicted = pm.sample_posterior_predictive(idata, **quick).posterior_predictive["y"]
    np.testing.assert_allclose(compiled({"mu": MEANS})[0], KNOWN, atol=1e-6)
    np.testing.assert_allclose(idata.log_likelihood["y"][0, 0], KNOWN, atol=1e-6)
    assert predicted.shape == (1, 1, 5)
    assert group_labels(rv).tolist() == [40, 940]


def test_jax_refuses_another_number_of_groups():
    ids = pytensor.shared(SECOND)
    logp = pm.logp(ps.SparseMixture.dist(W, pm.Normal.dist(MEANS), groups=ids), Y)
    function = pm.compile([], logp, mode="JAX")
    np.testing.assert_allclose(function(), KNOWN, atol=1e-6)
    ids.set_value(np.arange(5))
    with pytest.raises(Exception, match="number of groups has changed"):
        np.asarray(function())


@pytest.mark.filterwarnings("ignore:The RandomType SharedVariables")
@pytest.mark.parametrize("mode", ["FAST_COMPILE", "JAX"])
def test_draws_keep_a_group_in_one_component(mode):
    ids = np.tile(np.arange(1000)[::-1], 3)
    w = np.where(np.arange(1000)[:, None] < 500, [0.3, 0, 0.7], [0, 1, 0])
    mixture = ps.SparseMixture.dist(w, pm.Normal.dist([0, 1, 2], 1e-3), groups=ids)
    labels = pm.draw(mixture, 2, random_seed=0, mode=mode).round().reshape(2, 3, 1000)
    assert (labels == labels[:, :1]).all()
    assert (labels[..., :500] == 1).all()
    assert (labels[0] != labels[1]).any()
    assert abs((labels[..., 500:] == 0).mean() - 0.3) < 4 * np.sqrt(0.21 / 1000)


def test_a_latent_group_starts_where_it_is_possible():
    with pm.Model() as model:
        w = np.array([[0.9, 0.1], [0.2, 0.8]])
        ps.SparseMixture("z", w, pm.Uniform.dist([0, 4], [1, 5]), groups=SECOND)
    np.testing.assert_array_equal(model.initial_point()["z"], 0.5 + 4 * SECOND)


@pytest.mark.parametrize(
    ("w", "groups", "cause"),
    [
        (W, [1, 2, 3], "3 ids, but there are 5 rows"),
        (W, ["a", None, "a", "b", "b"], "missing id in row 1"),
        (W, np.ones((5, 2)), "one id for each row"),
        (np.tile(W, (5, 1)), SECOND, "each of the 2 groups"),
    ],
)
def test_bad_groups_are_refused(w, groups, cause):
    with pm.Model() as model, pytest.raises(ValueError, match=cause):
        ps.SparseMixture("y", w, pm.Normal.dist(MEANS), observed=Y, groups=groups)
    assert not model.named_vars
