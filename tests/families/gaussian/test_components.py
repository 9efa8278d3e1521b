import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._families.gaussian.wishart import (
    ExpandLogCholesky,
    InverseWishart,
    LogCholesky,
    Wishart,
)

X = np.random.default_rng(0).normal(size=(40, 2)) * [3, 0.01] + [100, -5]
RATE = np.array([[2.0, 0.6], [0.6, 0.5]])


def build(data=X, **options):
    with pm.Model() as model:
        components = ps.GaussianComponents("c", data, **{"shape": 3} | options)
    return model, components


def prior_of(data, **options):
    model, _ = build(data, **options)
    return model.rvs_to_transforms[model["c_mean"]].prior


def log_prior(model, **values):
    terms = [pm.logp(model[name], value).sum() for name, value in values.items()]
    return pt.add(*terms).eval({model["c_rate"]: values["c_rate"]}, mode="FAST_COMPILE")


@pytest.mark.parametrize(
    ("covariance_type", "dims"),
    [
        ("full", ("c_component", "c_feature", "c_feature_bis")),
        ("tied", ("c_feature", "c_feature_bis")),
        ("diag", ("c_component", "c_feature")),
        ("spherical", ("c_component",)),
    ],
)
def test_variables_have_dims(covariance_type, dims):
    model, components = build(pd.DataFrame(X, columns=["a", "b"]), covariance_type=covariance_type)
    assert components.type.shape == (3, 2)
    assert model.coords["c_feature"] == ("a", "b")
    assert model.named_vars_to_dims["c_mean"] == ("c_component", "c_feature")
    assert model.named_vars_to_dims["c_covariance"] == dims
    assert model["c_covariance"].type.shape == tuple(len(model.coords[dim]) for dim in dims)


def test_dims_stand_in_for_shape_in_a_nested_model():
    with pm.Model(coords={"k": list("wxyz")}) as model, pm.Model("inner"):
        assert ps.GaussianComponents("c", X[:, 0], dims="k").type.shape == (4,)
    assert model.named_vars_to_dims["inner::c_covariance"] == ("k",)


@pytest.mark.parametrize("prior", ["malsiner-walli", "adaptive"])
def test_in_few_features_the_default_prior_is_malsiner_wallis(prior):
    span, means = np.ptp(X, axis=0), X[:3]
    rate = RATE * np.outer(span, span) / 30
    covariances = rate * np.array([0.5, 1, 2])[:, None, None]
    expected = (
        stats.norm.logpdf(means, np.median(X, axis=0), span).sum()
        + stats.wishart.logpdf(rate, 2, np.diag(span**2) * 3 / 100 / 2)
        + sum(stats.invwishart.logpdf(each, 6, 2 * rate) for each in covariances)
    )
    model, _ = build(prior=prior)
    actual = log_prior(model, c_mean=means, c_rate=rate, c_covariance=covariances)
    assert actual == pytest.approx(expected, abs=1e-3)


def test_richardson_and_greens_prior():
    x, variances = X[:, 0], np.array([1.0, 2, 9])
    expected = (
        stats.norm.logpdf(x[:3], (x.min() + x.max()) / 2, np.ptp(x)).sum()
        + stats.gamma.logpdf(4, 0.2, scale=np.ptp(x) ** 2 / 10)
        + stats.invgamma.logpdf(variances, 2, scale=4).sum()
    )
    model, _ = build(x, prior="richardson-green")
    actual = log_prior(model, c_mean=x[:3], c_rate=4.0, c_covariance=variances)
    assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "reference"),
    [
        (Wishart, stats.wishart(9.4, np.linalg.inv(2 * RATE))),
        (InverseWishart, stats.invwishart(9.4, 2 * RATE)),
    ],
)
def test_wishart_draws(family, reference):
    draws = pm.draw(family.dist(4.7, RATE, size=2000), random_seed=0, mode="FAST_COMPILE")
    expected = reference.rvs(20_000, random_state=0)
    for i, j in [(0, 0), (1, 0), (1, 1)]:
        assert stats.ks_2samp(draws[:, i, j], expected[:, i, j]).pvalue > 1e-3


def test_log_cholesky_inverts_and_has_the_right_jacobian():
    transform, value = LogCholesky(3), np.random.default_rng(0).normal(size=6)
    symbol = pt.dvector(shape=(6,))
    matrix = transform.backward(symbol)
    outputs = [matrix[np.tril_indices(3)], transform.forward(matrix), transform.log_jac_det(symbol)]
    function = pytensor.function([symbol], outputs, mode="FAST_COMPILE")
    jacobian = [(function(value + h)[0] - function(value - h)[0]) / 2e-6 for h in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(function(value)[1], value)
    assert function(value)[2] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)


def test_expansion_agrees_with_its_definition(mode):
    packed, op = pt.dmatrix(), ExpandLogCholesky(4)
    inputs = {packed: np.random.default_rng(0).normal(size=(3, 10))}
    expected = op.definition(packed)[0].eval(inputs, mode="FAST_COMPILE")
    np.testing.assert_allclose(op(packed).eval(inputs, mode=mode), expected)


@given(st.integers(-30, 30), st.floats(-1000, 1000), st.sampled_from(["full", "diag", "spherical"]))
def test_the_prior_follows_the_units(power, shift, covariance_type):
    rounded, factor = X.round(2), 10.0**power
    before = prior_of(rounded, covariance_type=covariance_type)
    after = prior_of((rounded + shift) * factor, covariance_type=covariance_type)
    np.testing.assert_allclose(after.scale / factor, before.scale)
    np.testing.assert_allclose(after.centre / factor, before.centre + shift, atol=1e-9)
    np.testing.assert_allclose(after.floors, before.floors, rtol=1e-6)


def test_data_as_users_hold_it():
    whole = (X * [1, 300]).round()
    holed = np.where(np.eye(40, 2, dtype=bool), np.nan, whole)
    expected = prior_of(holed)
    for data in [
        holed.tolist(),
        holed.astype("float32"),
        np.ma.array(whole.astype(int), mask=np.isnan(holed)),
        pd.DataFrame(holed).astype("Int64"),
        pl.DataFrame(holed).fill_nan(None),
        pytensor.shared(holed),
    ]:
        for field in ("centre", "scale", "floors"):
            np.testing.assert_array_equal(getattr(prior_of(data), field), getattr(expected, field))


FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.assign(c=7), "column 'c' is constant"),
        (FRAME.assign(c=[0.3, 0.1 + 0.2] * 20), "column 'c' is constant"),
        (FRAME.assign(c=np.nan), "column 'c' has only missing"),
        (FRAME.assign(c=np.inf), "column 'c' has infinite"),
        (FRAME.assign(c="word"), "column 'c' is not numeric"),
        (FRAME.assign(c=FRAME.a * 1e200), "column 'c' spans"),
        (FRAME.assign(c=3 * FRAME.b + 1), "^column 'b' and column 'c' are collinear"),
        (FRAME.assign(a=FRAME.a.mask(FRAME.index < 8, -999)), "column 'a' has 8 values of .* -999"),
        (X[:4].T[[0, 1, 0]] ** [[1], [1], [2]], "3 rows are too few .* 4 features"),
        (X[:1], "at least 2 rows"),
        (X[:, :0], "1 feature"),
        (X[None], r"shape \(rows,\) or"),
    ],
)
@pytest.mark.parametrize("prior", ["malsiner-walli", "adaptive"])
def test_data_that_no_gaussian_fits(data, message, prior):
    with pytest.raises(ValueError, match=message):
        build(data, prior=prior)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.iloc[[*range(40), *[3] * 12]], "13 rows are duplicates of row 3 .column 'a'"),
        (FRAME.iloc[np.arange(120) % 40], "occurs 3 times, though column 'a'"),
    ],
)
@pytest.mark.parametrize("prior", ["malsiner-walli", "adaptive"])
def test_copies_that_would_become_clusters_are_refused(data, message, prior):
    with pytest.raises(ValueError, match=message):
        build(data, prior=prior)


def test_only_the_default_prior_fits_fewer_rows_than_features():
    with pytest.raises(ValueError, match=r"2 rows are too few .* 40 features"):
        build(X.T, prior="malsiner-walli")
    build(X.T)


def test_outlying_cells_are_refused_by_name():
    typos = FRAME.copy()
    typos.loc[[0, 30], "a"] = 999, 1099
    message = "999 in row 0 of column 'a', 1099 in row 30 of column 'a'. .* set them to NaN"
    with pytest.raises(ValueError, match=message):
        build(typos)
    build(typos, prior="malsiner-walli")
    build(typos.mask(typos > 900))


@pytest.mark.parametrize("components_for", [ps.GaussianComponents, ps.TableComponents])
def test_each_log_likelihood_is_that_of_its_row_alone(components_for):
    copied = np.vstack([X, X[:15]])
    with pm.Model() as model:
        with pytest.warns(UserWarning, match=r"15 rows, such as \[40, 41, .* are exact copies"):
            components = components_for("c", copied, shape=2)
        y = ps.SparseMixture("y", [0.3, 0.7], components, observed=pm.Data("rows", copied))
    logp, start = model.compile_logp([y], sum=False, mode="FAST_COMPILE"), model.initial_point()
    [pointwise] = logp(start)
    np.testing.assert_allclose(pointwise[40:], pointwise[:15])
    model.set_data("rows", np.median(X, axis=0) + np.outer([0, 20, 1e6], [1, 0]))
    assert (np.diff(logp(start)[0]) < 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance_type": "round"}, "covariance_type must be one of"),
        ({"prior": "flat"}, "prior must be one of"),
        ({"shape": None}, "give the number of components"),
        ({"shape": 0}, "at least 1"),
        ({"shape": (3, 5)}, r"\(K, 2\)"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        build(**options)
