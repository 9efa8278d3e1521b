"""The kernels for logits and for tables of levels, and the graphs that reach them."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph import ancestors, vectorize_graph
from scipy import special, stats

import pymc_simplex as ps
from pymc_simplex._mixture.logit import LogitGradients, LogitLogps
from pymc_simplex._mixture.lookup import LookUp, Tally
from tests.mixture.checks import (
    direct_sum,
    evaluate,
    observed_logps,
    value_and_gradient,
    with_central_differences,
)

W = np.array([0.2, 0, 0.8])


def kinds(graph):
    return {type(each.owner.op) for each in ancestors([graph]) if each.owner}


@cache
def kernel_and_definition(op, *types):
    inputs = [kind() for kind in types]
    outputs = [*op.make_node(*inputs).outputs, *op.definition(*inputs)]
    return pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


def assert_kernel_equals_definition(op, types, arrays):
    with np.errstate(all="ignore"):
        results = kernel_and_definition(op, *types)(*arrays)
    half = len(results) // 2
    for ours, defined in zip(results[:half], results[half:], strict=True):
        np.testing.assert_allclose(ours, defined, 1e-10, 1e-10, strict=True)


SIZES = st.sampled_from([0, 1, 31, 32, 257]), st.integers(1, 3), st.integers(1, 4)


@given(*SIZES, st.integers(0, 3))
def test_logit_kernels_equal_their_definitions(n, k, c, p):
    rng = np.random.default_rng(n)
    choices = rng.choice([*range(c), np.nan], (1, n))
    arrays = [*(rng.normal(size=size) for size in [(c, p, n), (k, c, p), (k, c)]), choices]
    arrays[0] = np.array(arrays[0], order="CF"[k % 2])
    types = pt.dtensor3, pt.dtensor3, pt.dmatrix, pt.TensorType("float64", (1, None))
    assert_kernel_equals_definition(LogitLogps(), types, arrays)
    cotangents = rng.normal(size=(k, n))
    assert_kernel_equals_definition(LogitGradients(), (*types, pt.dmatrix), [*arrays, cotangents])


@given(*SIZES)
def test_lookup_kernels_equal_their_definitions(n, k, c):
    rng = np.random.default_rng(n)
    codes, table, values = rng.integers(7, size=(c, n)), rng.random((k, 7)), rng.random((k, n))
    assert_kernel_equals_definition(LookUp(), (pt.dmatrix, pt.lmatrix), [table, codes])
    assert_kernel_equals_definition(
        Tally(), (pt.dmatrix, pt.lmatrix, pt.lscalar), [values, codes, 7]
    )


@pytest.mark.parametrize("code", [-1, 2])
def test_a_code_outside_the_table_is_refused(code):
    with pytest.raises(ValueError, match="outside its table"):
        evaluate(LookUp()(pt.ones((1, 2)), pt.constant([[code]])))


def survey(n_rows=40):
    rng = np.random.default_rng(1)
    choices, offered = rng.integers(4, size=n_rows), rng.random((n_rows, 4)) < 0.7
    offered[np.arange(n_rows), choices] = True
    return rng.normal(size=(n_rows, 4, 2)), choices, offered, rng.integers(5, size=n_rows)


X, CHOICES, OFFERED, IDS = survey()
# Ways to write (rows, classes, options) utilities, from `x` and a (3, 6) matrix, in either library.
UTILITIES = {
    "matmul": lambda xp, x, a: (x @ a[:, :2].T).mT + a[:, 2:],
    "dot": lambda xp, x, a: a[:, 2:] - xp.dot(x, a[:, :2].T).swapaxes(1, 2) / 2,
    "einsum": lambda xp, x, a: xp.einsum("ncp,kp->nkc", x, a[:, :2]),
    "sum": lambda xp, x, a: (x[:, None] * a[:, None, :2]).sum(-1) * xp.exp(a[:, 2:3]),
    "by option": lambda xp, x, a: x[:, 0, 0, None, None] * a[:, 2:] - x[:, None, :, 1],
    "offered": lambda xp, x, a: xp.where(
        OFFERED[:, None], x[:, None, :, 0] * a[:, :1] + a[:, 2:], -np.inf
    ),
    "not linear": lambda xp, x, a: xp.tanh(x[:, None, :, 0] * a[:, :1]),
}


@pytest.mark.parametrize("in_container", [False, True], ids=["constant", "pm.Data"])
@pytest.mark.parametrize("form", UTILITIES)
def test_linear_utilities_reach_the_kernel_however_they_are_written(form, in_container):
    with pm.Model() as model:
        x = pm.Data("x", X[:7]) if in_container else pt.constant(X)
        if in_container:
            pm.set_data({"x": X})
        logits = UTILITIES[form](pt, x, pm.Flat("a", shape=(3, 6)))
        ps.SparseMixture("y", W, pm.Categorical.dist(logit_p=logits), observed=CHOICES, groups=IDS)

    def total(a):
        logps = special.log_softmax(UTILITIES[form](np, X, a), -1)[np.arange(len(X)), :, CHOICES]
        return direct_sum(W, logps, IDS).sum()

    point = np.cos(np.arange(18.0)).reshape(3, 6)
    assert (LogitLogps in kinds(model.logp())) == (form != "not linear")
    expected = with_central_differences(total, point)
    np.testing.assert_allclose(value_and_gradient(model, point), expected, 1e-6, 1e-6)


@pytest.mark.parametrize(
    ("family", "logpmf"),
    [
        (
            lambda x: pm.Bernoulli.dist(logit_p=x),
            lambda y, x: stats.bernoulli.logpmf(y, special.expit(x)),
        ),
        (lambda x: pm.Poisson.dist(pt.exp(x)), lambda y, x: stats.poisson.logpmf(y, np.exp(x))),
        (lambda x: pm.Normal.dist(x), stats.norm.logpdf),
    ],
    ids=["logistic", "poisson", "normal"],
)
def test_experts_with_a_gate_that_is_partly_off(family, logpmf):
    x, y, off = X[:, 0], np.where(IDS == 0, np.nan, CHOICES % 2), np.array([0, -np.inf, 0])
    with pm.Model() as model:
        a = pm.Flat("a", shape=(5, 3))
        w = pt.special.softmax(off + x @ a[:2], axis=-1)
        ps.SparseMixture("y", w, family(a[2] + x @ a[3:]), observed=y)

    def total(a):
        logps = np.nan_to_num(logpmf(y[:, None], a[2] + x @ a[3:]))
        return direct_sum(special.softmax(off + x @ a[:2], -1), logps).sum()

    point = np.cos(np.arange(15.0)).reshape(5, 3)
    expected = with_central_differences(total, point)
    np.testing.assert_allclose(value_and_gradient(model, point), expected, 1e-6, 1e-6)


def test_experts_over_vectors():
    with pm.Model() as model:
        w = pt.special.softmax(X[:, 0] @ pm.Flat("a", shape=(2, 3)), axis=-1)
        ps.SparseMixture("y", w, pm.MvNormal.dist(X[:3, 2], np.eye(2)), observed=X[:, 1])
    logps, point = (
        stats.norm.logpdf(X[:, 1:2], X[:3, 2]).sum(-1),
        np.cos(np.arange(6)).reshape(2, 3),
    )

    def total(a):
        return direct_sum(special.softmax(X[:, 0] @ a, -1), logps).sum()

    expected = with_central_differences(total, point)
    np.testing.assert_allclose(value_and_gradient(model, point), expected, 1e-6, 1e-6)


def test_grouped_regressions_keep_their_digits_when_the_noise_is_tiny():
    x, slopes = X[:, 0, :1], np.array([1e3, 0, -1e3])
    y = 1e6 + x[:, 0] * slopes[IDS % 3] + 1e-3 * X[:, 1, 0]
    means = 1e6 + x * pytensor.shared(slopes)
    logp = pm.logp(
        ps.SparseMixture.dist([0.2, 0.3, 0.5], pm.Normal.dist(means, 1e-3), groups=IDS), y
    )
    logps = stats.norm.logpdf(y[:, None], 1e6 + x * slopes, 1e-3)
    np.testing.assert_allclose(evaluate(logp), direct_sum([0.2, 0.3, 0.5], logps, IDS), atol=1e-5)


@pytest.mark.parametrize("groups", [None, np.arange(2000) // 50], ids=["rows", "groups"])
def test_many_items_with_answers_that_a_class_cannot_give(groups):
    rng = np.random.default_rng(2)
    p = rng.dirichlet(np.ones(3), (3, 11))
    p[0, 0] = [0.5, 0.5, 0]
    y = np.where(rng.random((2000, 11)) < 0.1, np.nan, rng.integers(3, size=(2000, 11)))
    y[:100, 0], y[-1, 3] = 0, 3
    picked = np.c_[p, np.zeros((3, 11, 1)), np.ones((3, 11, 1))][
        :, range(11), np.nan_to_num(y, nan=4).astype(int)
    ]
    with np.errstate(divide="ignore"):
        expected = direct_sum(W, np.log(picked).sum(-1).T, groups)
    found = observed_logps(W, ps.Independent.dist(pm.Categorical.dist(p)), y, groups=groups)
    np.testing.assert_allclose(found, expected, 1e-12)
    assert found[-1] == -np.inf


@pytest.mark.parametrize("n_options", [3, None])
def test_a_table_follows_data_that_changes(n_options):
    p, y = pt.tensor(shape=(3, 2, n_options)), pytensor.shared(np.zeros((400, 2), int))
    logp = pm.logp(ps.SparseMixture.dist(W, ps.Independent.dist(pm.Categorical.dist(p))), y)
    assert LookUp in kinds(logp)
    y.set_value(np.array([[2, 1], [0, 3], [-1, 0]]))
    at = special.softmax(np.cos(np.arange(18.0)).reshape(3, 2, 3), -1)
    expected = [np.log(W @ (at[:, 0, 2] * at[:, 1, 1])), -np.inf, -np.inf]
    np.testing.assert_allclose(evaluate(logp, {p: at}), expected)


def test_a_level_that_nobody_chose_leaves_the_gradient_finite():
    p = pt.tensor(shape=(2, 1, 3))
    logp = pm.logp(
        ps.SparseMixture.dist([1, 0], ps.Independent.dist(pm.Categorical.dist(p))),
        pytensor.shared(np.array([[0]])),
    )
    assert LookUp in kinds(logp)
    gradient = evaluate(pt.grad(logp.sum(), p), {p: [[[0.5, 0.5, 0]]] * 2})
    np.testing.assert_array_equal(gradient.ravel(), [2, 0, 0, 0, 0, 0])


@pytest.mark.parametrize(
    "family",
    [
        lambda a: pm.Poisson.dist(pt.exp(a)),
        lambda a: pm.Normal.dist(X[:, 0, :1] * a, pt.exp(a)),
        lambda a: pm.Categorical.dist(logit_p=X[:, None, :, 0] * a[:, None]),
    ],
    ids=["table", "regression", "logit"],
)
def test_second_derivatives_and_batches(family):
    a = pt.vector(shape=(3,))
    logp = pm.logp(ps.SparseMixture.dist(W, family(a), groups=IDS), CHOICES).sum()
    gradient, point = pt.grad(logp, a), np.array([0.3, 0.1, 0.5])
    rows = pt.stack([pt.grad(gradient[k], a) for k in range(3)])
    function = pytensor.function([a], [logp, gradient, rows], mode="FAST_COMPILE")
    expected = with_central_differences(lambda at: function(at)[1], point)[1:]
    np.testing.assert_allclose(function(point)[2], expected, 1e-6, 1e-6)
    batch = evaluate(vectorize_graph(logp, {a: pt.constant([point, -point])}))
    np.testing.assert_allclose(batch, [function(point)[0], function(-point)[0]])


@pytest.mark.parametrize("family", [pm.Normal, pm.Bernoulli])
def test_invalid_parameters_of_items_are_impossible_even_when_off(family):
    a = pt.matrix(shape=(3, 2))
    items = pm.Normal.dist(0, a) if family is pm.Normal else pm.Bernoulli.dist(a)
    logp = pm.logp(ps.SparseMixture.dist(W, ps.Independent.dist(items)), [[0, 1]])
    with pytest.raises(pm.logprob.utils.ParameterValueError):
        evaluate(logp, {a: [[0.5, 0.5], [-0.5, 0.5], [0.5, 0.5]]})
