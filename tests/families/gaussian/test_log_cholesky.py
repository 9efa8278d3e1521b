"""Why covariances have a transform of their own: NUTS must not notice the data's units."""

import numpy as np
import pymc as pm

import pymc_simplex as ps


def gradient_near_the_start(data):
    with pm.Model() as model:
        ps.SparseMixture("y", [0.3, 0.7], ps.GaussianComponents("c", data, shape=2), observed=data)
    jittered = {
        name: value + np.cos(np.arange(value.size)).reshape(value.shape) / 3
        for name, value in model.initial_point().items()
    }
    return model.compile_dlogp(mode="FAST_COMPILE")(jittered)


def test_the_gradient_is_the_same_in_any_units():
    data = np.random.default_rng(0).normal(size=(30, 3))
    rescaled = gradient_near_the_start(data * [1e3, 1, 1e-4])
    np.testing.assert_allclose(rescaled, gradient_near_the_start(data), rtol=1e-6, atol=1e-6)
