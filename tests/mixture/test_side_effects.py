"""A mixture leaves other models, and memory, as they were."""

import gc
import weakref

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import get_mode
from pytensor.compile.debug.debugmode import DebugMode
from pytensor.graph import FunctionGraph
from scipy import stats

import pymc_simplex as ps
from tests.mixture.checks import direct_sum, with_central_differences


@pytest.mark.parametrize("mode", ["NUMBA", "CVM", "JAX"])
def test_no_rewrite_touches_a_graph_without_a_mixture(mode):
    assert ps.SparseMixture  # Importing it registers the rewrites.
    with pm.Model() as model:
        x = pm.Normal("x", shape=(3, 2))
        pm.Mixture(
            "y",
            pt.special.softmax(x, axis=1),
            pm.StudentT.dist(3, mu=pt.exp(x)),
            observed=[0, 1, 2],
        )
    graph = FunctionGraph(model.value_vars, [model.logp()], clone=True)
    get_mode(mode).optimizer.rewrite(graph)
    assert not [node for node in graph.apply_nodes if "pymc_simplex" in type(node.op).__module__]


@pytest.mark.parametrize("groups", [None, [0, 0, 1]])
def test_nothing_keeps_a_model_or_its_data_alive(groups):
    def build():
        with pm.Model() as model:
            y = pm.Data("data", np.arange(3.0))
            components = pm.Normal.dist(pm.Normal("mu", shape=2))
            ps.SparseMixture("y", [0.5, 0.5], components, observed=y, groups=groups)
        model.compile_dlogp(mode="FAST_COMPILE")({"mu": np.zeros(2)})
        return weakref.ref(model), weakref.ref(y)

    references = build()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("y", [[0, 1, 2.0], [0, 1, np.nan]])
def test_debug_mode_accepts_the_gaussian_kernel(y):
    mu = pt.vector(shape=(2,))
    logp = pm.logp(ps.SparseMixture.dist([0.5, 0.5], pm.Normal.dist(mu)), y).sum()
    mode = DebugMode(check_c_code=False, check_isfinite=False)
    found = np.hstack(pytensor.function([mu], [logp, pt.grad(logp, mu)], mode=mode)([0, 1]))

    def total(mu):
        return direct_sum([0.5, 0.5], np.nan_to_num(stats.norm.logpdf(np.c_[y], mu))).sum()

    np.testing.assert_allclose(found, with_central_differences(total, [0, 1]), 1e-6)
