"""Rows of independent items, and missing values in any family."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymc.testing import assert_support_point_is_expected
from pytensor.graph import ancestors
from scipy import special, stats

import pymc_simplex as ps
from pymc_simplex._mixture import diagonal_parameters
from pymc_simplex._mixture.components import component_logps
from tests.mixture.checks import (
    direct_sum,
    evaluate,
    observed_logps,
    value_and_gradient,
    with_central_differences,
)

HALVES, W = [0.5, 0.5], np.array([0.2, 0, 0.8])
P = np.array([[0.9] * 3, [0.1] * 3])
ANSWERS = np.array([[1, 1, 1], [1, np.nan, 0]])


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize(
    "classes",
    [
        lambda: ps.Independent.dist(pm.Bernoulli.dist(P)),
        lambda: ps.Independent.dist([pm.Bernoulli.dist(p) for p in P.T]),
        lambda: [ps.Independent.dist(pm.Bernoulli.dist(p)) for p in P],
        lambda: [ps.Independent.dist([pm.Bernoulli.dist(q) for q in p]) for p in P],
        lambda: ps.Independent.dist(pm.Categorical.dist(np.stack([1 - P, P], -1))),
    ],
    ids=["batch", "columns", "listed", "listed columns", "categorical"],
)
def test_latent_classes_have_their_known_values(classes):
    expected = [-1.007858, -2.407946]
    np.testing.assert_allclose(observed_logps(HALVES, classes(), ANSWERS), expected, atol=1e-6)
    logp = pm.logp(ps.SparseMixture.dist(HALVES, classes()), pt.constant(ANSWERS))
    np.testing.assert_allclose(evaluate(logp), expected, atol=1e-6)


@pytest.mark.parametrize(
    "code",
    [
        {
            "dist": lambda p, size: pm.Bernoulli.dist(
                p, size=None if size.type == pt.NoneConst.type else (*size, 3)
            )
        },
        {"logp": lambda x, p: pt.log(pt.where(x, p, 1 - p)), "dtype": "int64"},
        {"logp": lambda x, p: pt.log(pt.where(x, p, 1 - p)).sum(-1), "dtype": "int64"},
    ],
    ids=["derived", "term for each cell", "term for each row"],
)
def test_a_custom_dist_over_a_row(code):
    components, ones = pm.CustomDist.dist(P, signature="(j)->(j)", **code), np.ones((4, 3), int)
    expected = np.full(4, -1.007858)
    found = observed_logps(HALVES, components, ones)
    np.testing.assert_allclose(found, expected, atol=1e-6, strict=True)
    each = evaluate(component_logps([components], pt.constant(ones, dtype="float64")))
    np.testing.assert_allclose(each, np.log([[0.729] * 4, [0.001] * 4]), strict=True)


def test_a_custom_dist_that_ignores_its_size():
    rows = pm.CustomDist.dist(P, dist=lambda p, _: pm.Bernoulli.dist(p), signature="(j)->(j)")
    logp = pm.logp(ps.SparseMixture.dist(HALVES, rows), np.ones((4, 3), int))
    np.testing.assert_allclose(evaluate(logp), np.full(4, -1.007858), atol=1e-6, strict=True)
    with pm.Model(), pytest.raises(ValueError, match="must pass its size on"):
        ps.SparseMixture("y", HALVES, rows, observed=np.ones((4, 3)))


# From free numbers of shape (3, 2): PyMC's items, SciPy's log densities, and the data's scale.
ITEMS = {
    "bernoulli": (
        lambda a: pm.Bernoulli.dist(logit_p=a),
        lambda y, a: stats.bernoulli.logpmf(y, special.expit(a)),
        lambda rng, size: rng.integers(2, size=size),
    ),
    "poisson": (
        lambda a: pm.Poisson.dist(pt.exp(a)),
        lambda y, a: stats.poisson.logpmf(y, np.exp(a)),
        lambda rng, size: rng.poisson(2, size),
    ),
    "normal": (
        lambda a: pm.Normal.dist(a, pt.exp(a / 3)),
        lambda y, a: stats.norm.logpdf(y, a, np.exp(a / 3)),
        lambda rng, size: rng.normal(size=size),
    ),
    "spherical": (
        lambda a: pm.Normal.dist(a, pt.exp(a[:, :1])),
        lambda y, a: stats.norm.logpdf(y, a, np.exp(a[:, :1])),
        lambda rng, size: rng.normal(size=size),
    ),
    "weibull": (
        lambda a: pm.Weibull.dist(pt.exp(a), 2),
        lambda y, a: stats.weibull_min.logpdf(y, np.exp(a), scale=2),
        lambda rng, size: rng.exponential(size=size),
    ),
    "mixed": (
        lambda a: [pm.Poisson.dist(pt.exp(a[:, 0])), pm.Normal.dist(a[:, 1])],
        lambda y, a: np.stack(
            [
                stats.poisson.logpmf(y[..., 0], np.exp(a[:, 0])),
                stats.norm.logpdf(y[..., 1], a[:, 1]),
            ],
            axis=-1,
        ),
        lambda rng, size: np.c_[rng.poisson(2, size[0]), rng.normal(size=size[0])],
    ),
}


def check_against_a_direct_sum(kind, seed, n_rows, missing, grouped, mode="FAST_COMPILE"):
    items, logps, draw = ITEMS[kind]
    rng = np.random.default_rng(seed)
    y = np.where(rng.random((n_rows, 2)) < missing, np.nan, draw(rng, (n_rows, 2)))
    point, groups = rng.normal(size=(3, 2)), rng.integers(9, size=n_rows) if grouped else None
    with pm.Model() as model:
        components = ps.Independent.dist(items(pm.Flat("a", shape=(3, 2))))
        ps.SparseMixture("y", W, components, observed=y, groups=groups)

    def total(a):
        return direct_sum(W, np.nansum(logps(y[:, None], a), -1), groups).sum()

    expected = with_central_differences(total, point)
    np.testing.assert_allclose(value_and_gradient(model, point, mode), expected, 1e-6, 1e-5)


@pytest.mark.parametrize("kind", ITEMS)
@settings(max_examples=4)
@given(st.integers(0, 99), st.sampled_from([300, 1, 33]), st.sampled_from([0.3, 0]), st.booleans())
def test_value_and_gradient_equal_a_direct_sum(kind, seed, n_rows, missing, grouped):
    check_against_a_direct_sum(kind, seed, n_rows, missing, grouped)


@pytest.mark.slow
def test_every_back_end(mode):
    check_against_a_direct_sum("mixed", 0, 300, 0.2, True, mode)


@pytest.mark.parametrize(
    ("components", "y", "logp"),
    [
        (pm.Poisson.dist([1, 5]), 2, stats.poisson.logpmf(2, [1, 5])),
        (pm.Beta.dist([1, 5], 2), 0.2, stats.beta.logpdf(0.2, [1, 5], 2)),
        (pm.Dirichlet.dist([[1, 2], [5, 2]]), [0.2, 0.8], stats.beta.logpdf(0.2, [1, 5], 2)),
        (ps.PerturbedCategorical.dist([[0, 0], [1, 0]]), 1, stats.norm.logcdf([0, -(0.5**0.5)])),
    ],
    ids=["counts", "bounded", "rows", "choices"],
)
def test_a_missing_value_drops_out_in_any_family(components, y, logp):
    found = observed_logps(HALVES, components, [np.nan * np.array(y), y])
    np.testing.assert_allclose(found, [0, direct_sum(HALVES, logp)], atol=1e-9)


def test_items_that_are_vectors():
    p = np.stack([P, 1 - P], -1)
    counts, classes = (
        np.array([[[2, 0], [1, 1], [0, 2]]]),
        ps.Independent.dist(pm.Multinomial.dist(2, p)),
    )
    expected = direct_sum(HALVES, stats.multinomial.logpmf(counts, 2, p).sum(-1))
    np.testing.assert_allclose(observed_logps(HALVES, classes, counts), [expected])
    draws = pm.draw(ps.SparseMixture.dist(HALVES, classes, size=4), mode="FAST_COMPILE")
    np.testing.assert_array_equal(draws.sum(-1), np.full((4, 3), 2), strict=True)


def test_predictions_for_counts_with_gaps_are_whole():
    with pm.Model():
        ps.SparseMixture("y", HALVES, pm.Poisson.dist([1, 5]), observed=[2, np.nan, 1])
        idata = pm.sample_prior_predictive(20, compile_kwargs={"mode": "FAST_COMPILE"})
    np.testing.assert_array_equal(idata.observed_data["y"], [2, np.nan, 1])
    assert (idata.prior_predictive["y"] % 1 == 0).all()


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("family", [pm.Normal, pm.Poisson])
def test_gaps_that_arrive_by_set_data(family):
    means = np.array([[1.0, 2], [3, 4]])
    with pm.Model() as model:
        ps.SparseMixture("y", HALVES, family.dist(means), observed=pm.Data("data", np.ones(2)))
        earlier = model.compile_logp()
        pm.set_data({"data": np.array([1, np.nan])})
    with pytest.raises(ValueError, match="gained missing values"):
        earlier({})
    logps = evaluate(pm.logp(family.dist(means[0]), 1))
    assert model.compile_logp()({}) == pytest.approx(direct_sum(HALVES, logps))


@pytest.mark.parametrize("columns", [False, True])
def test_draws_keep_a_row_in_one_class(columns):
    centres = np.array([[0.0, 10, 20], [1, 11, 21]])
    items = (
        [pm.Normal.dist(c, 1e-3) for c in centres.T] if columns else pm.Normal.dist(centres, 1e-3)
    )
    mixture = ps.SparseMixture.dist([0.3, 0.7], ps.Independent.dist(items), size=1000)
    draws = pm.draw(mixture, 2, random_seed=0, mode="FAST_COMPILE") - centres[0]
    assert len(np.unique(draws)) == draws.size
    assert (np.ptp(draws.round(), axis=-1) == 0).all()
    assert abs(draws.mean() - 0.7) < 4 * np.sqrt(0.21 / 2000)


def test_independent_is_a_distribution_by_itself():
    with pm.Model() as model:
        ps.Independent("x", pm.Uniform.dist([0, 1], 3), shape=(4, 2))
    assert_support_point_is_expected(model, np.tile([1.5, 2], (4, 1)))
    assert [*model.initial_point()] == ["x_interval__"]
    with pm.Model() as model:
        ps.Independent("y", pm.Bernoulli.dist(P[0]), observed=pd.DataFrame(ANSWERS))
    np.testing.assert_allclose(evaluate(model.logp(sum=False)[0]), np.log([0.729, 0.09]))


def test_diagonal_gaussians_build_no_matrix():
    mean, sigma = pt.matrix(shape=(2, 50)), pt.col(shape=(2, 1))
    components = ps.Independent.dist(pm.Normal.dist(mean, sigma))
    assert [each.type.shape for each in diagonal_parameters([components])] == [(2, 50), (2, 1)]
    logp = pm.logp(ps.SparseMixture.dist(HALVES, components), np.zeros((7, 50)))
    shapes = (getattr(each.type, "shape", ()) for each in ancestors([logp]))
    assert all(shape.count(50) < 2 for shape in shapes)


def test_a_class_for_every_cell_is_pointed_out():
    with pm.Model():
        with pytest.warns(UserWarning, match=r"every cell.*ps\.Independent") as caught:
            ps.SparseMixture("y", HALVES, pm.Bernoulli.dist(P.T), observed=np.ones((5, 3)))
        assert caught[0].filename == __file__
        with pytest.raises(ValueError, match=r"wrap it in ps\.Independent"):
            ps.SparseMixture("z", HALVES, pm.Bernoulli.dist(P), observed=np.ones((5, 3)))


@pytest.mark.parametrize(
    ("dist", "observed", "cause"),
    [
        (pm.Normal.dist(), None, "no batch axis"),
        ([], None, "empty list"),
        (P, None, r"made with `\.dist\(\)`"),
        ([pm.Normal.dist(), pm.Dirichlet.dist([1, 1])], None, "one scalar distribution for each"),
        (pm.Bernoulli.dist(P), np.ones((4, 2)), "2 features, but the components have 3"),
        (pm.Bernoulli.dist(P), [[1, 0.5, 0]], "whole numbers"),
        (
            [pm.Normal.dist([0, 1]), pm.Poisson.dist([1, 2])],
            [[1, 0.5]],
            "column 1 .* whole numbers",
        ),
        (pm.Normal.dist(P, -1), np.ones((4, 3)), "must be positive"),
    ],
)
def test_bad_input_is_refused(dist, observed, cause):
    with pm.Model(), pytest.raises(ValueError, match=cause):
        ps.SparseMixture("y", HALVES, ps.Independent.dist(dist), observed=observed)
