"""JAX's own transformations of the forward graph, as NumPyro and its users apply them."""

import cloudpickle
import jax
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.sampling.jax import get_jaxified_graph, get_jaxified_logp
from scipy import stats

import pymc_simplex as ps

Y = np.random.default_rng(0).normal(size=40)
AT, DIRECTION = np.array([0.3, 0.1, -0.2]), np.array([1.0, -2, 0.5])


def mixture(family):
    def build(x):
        components = family.dist(x, pt.exp(x[::-1]))
        return pm.logp(ps.SparseMixture.dist(ps.sparsemax(x), components), Y)

    return build


TERMS = {
    "entmax": lambda x: pt.sin(ps.entmax(x, 1.4 + x[0])),
    "probabilities": lambda x: pt.sin(ps.perturbed_argmax(x)),
    "race": lambda x: pt.sin(ps.log_perturbed_argmax(x, "logistic")),
    "probit": lambda x: pm.logp(ps.PerturbedCategorical.dist(x), [0, 2]),
    "choice": lambda x: pm.logp(ps.PerturbedCategorical.dist(x, "cauchy"), [0, 2]) * [1, 3],
    "Gaussian mixture": mixture(pm.Normal),
    "weighted rows": lambda x: mixture(pm.Normal)(x) * Y,
    "other mixture": mixture(pm.Logistic),
}


def in_jax(name):
    x = pt.vector(shape=(3,))
    forward = get_jaxified_graph([x], [TERMS[name](x).sum()])
    return lambda x: forward(x)[0]


def differences(function, step):
    return (function(AT + step * DIRECTION) - function(AT - step * DIRECTION)) / (2 * step)


@pytest.mark.slow
@pytest.mark.parametrize("name", TERMS)
def test_derivatives_match_differences_of_the_kernel(name):
    x, function = pt.vector(shape=(3,)), in_jax(name)
    kernel = pytensor.function([x], TERMS[name](x).sum(), mode="FAST_COMPILE")
    gradient, slope = jax.jit(jax.grad(function)), differences(kernel, 1e-5)
    assert_allclose(gradient(AT) @ DIRECTION, slope, rtol=1e-6)
    assert_allclose(jax.jvp(function, [AT], [DIRECTION]), [kernel(AT), slope], rtol=1e-6)
    curvature = jax.jit(jax.hessian(function))(AT) @ DIRECTION
    assert_allclose(curvature, differences(gradient, 1e-5), rtol=1e-5, atol=1e-6)


@pytest.mark.slow
def test_transformations_compose_in_any_order():
    function, points = in_jax("probit"), np.array([AT, DIRECTION])
    expected = [jax.grad(function)(point) for point in points]
    assert_allclose(jax.vmap(jax.grad(function))(points), expected)
    assert_allclose(jax.pmap(jax.grad(function))(points), expected)
    for over_rows in jax.vmap(function), lambda rows: jax.lax.map(function, rows):
        assert_allclose(jax.grad(lambda rows, f=over_rows: f(rows).sum())(points), expected)
    twice_forward = jax.jit(jax.jacfwd(jax.jacfwd(function)))(AT)
    assert_allclose(twice_forward, jax.jit(jax.jacrev(jax.jacrev(function)))(AT), atol=1e-12)


@pytest.mark.parametrize("name", ["probit", "choice", "Gaussian mixture"])
def test_a_likelihood_and_its_gradient_take_one_pass(name):
    compiled = jax.jit(jax.value_and_grad(in_jax(name))).lower(AT).compile().as_text()
    assert compiled.count(" custom-call(") == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(TERMS.keys() - {"race", "choice"}))
def test_an_accelerator_never_calls_the_host(name, monkeypatch):
    expected = jax.grad(in_jax(name))(AT)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    gradient = jax.jit(jax.grad(in_jax(name)))
    assert "callback" not in gradient.lower(AT).as_text()
    assert_allclose(gradient(AT), expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore:Skipping:UserWarning")
def test_a_noise_that_cannot_be_tabulated_has_no_likelihood():
    with pm.Model() as model:
        ps.PerturbedCategorical("y", [0, 1], pm.StudentT.dist(pm.Flat("nu")), observed=[0, 1])
    logp = jax.jit(get_jaxified_logp(model))
    assert logp([np.array(0.01)]) == -np.inf
    assert_allclose(logp([np.array(1.0)]), np.log(0.25 - (np.arctan(0.5) / np.pi) ** 2))


@pytest.mark.parametrize("noise", [pm.Normal, pm.Gumbel])
def test_options_not_on_offer_leave_a_gradient_in_the_scale(noise):
    scale, logits = pt.scalar(), np.array([0, 1, -np.inf])
    p = ps.perturbed_argmax(logits, noise.dist(0, scale))[0]
    log_p = pm.logp(ps.PerturbedCategorical.dist(logits, noise.dist(0, scale)), 0)
    rival = stats.norm(0, np.sqrt(2)) if noise is pm.Normal else stats.logistic()
    for output, expected in (p, rival.pdf(-1)), (log_p, rival.pdf(-1) / rival.cdf(-1)):
        forward = get_jaxified_graph([scale], [output])
        assert_allclose(jax.grad(lambda at, f=forward: f(at)[0])(1.0), expected)


def test_a_compiled_function_can_go_to_a_spawned_chain():
    x = pt.vector(shape=(3,))
    function = pytensor.function([x], pt.grad(TERMS["Gaussian mixture"](x).sum(), x), mode="JAX")
    expected = function(AT)
    assert_allclose(cloudpickle.loads(cloudpickle.dumps(function))(AT), expected)


@pytest.mark.filterwarnings("ignore:Skipping:UserWarning")
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype:UserWarning")
def test_a_table_is_not_made_in_float32():
    nu = pt.scalar()
    forward = get_jaxified_graph([nu], [ps.perturbed_argmax([0, 1], pm.StudentT.dist(nu))])
    with jax.enable_x64(False), pytest.raises(ValueError, match='floatX must be "float64"'):
        forward(4.0)
