"""Modes and variational fits have no meaning for SparseWeights, but may still start NUTS."""

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.optimization import freeze_model

import pymc_simplex as ps
from tests.sampler.exact import QUIETLY, UNCOMPILED

pytestmark = pytest.mark.filterwarnings("ignore:`find_MAP` will:FutureWarning")

FITS = {
    "mode": lambda: pm.find_MAP(progressbar=False),
    "mode without gradients": lambda: pm.find_MAP(method="powell", progressbar=False),
    "ADVI": lambda: pm.fit(10, progressbar=False),
    "full rank": lambda: pm.FullRankADVI().fit(10, progressbar=False),
    "SVGD": lambda: pm.fit(10, method="svgd", progressbar=False),
}


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.Normal("y", ps.SparseWeights("w", shape=3) @ [0, 1, 2], observed=[0.4, 1.1])
    return model


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_they_are_refused_with_advice(model, fit):
    with model, pytest.raises(ValueError, match=r"pm\.(find_MAP|fit) would .* Use pm\.sample"):
        fit()


def test_a_frozen_model_with_its_logp_at_hand_is_refused_too(model):
    with freeze_model(model) as frozen:
        frozen.logp(jacobian=False)
        with pytest.raises(ValueError, match="find_MAP would"):
            FITS["mode"]()


def test_observed_weights_are_ordinary_data():
    with pm.Model():
        ps.SparseWeights("w", pm.Dirichlet("p", [1.0, 1.0]), observed=[[1, 0]] * 3 + [[0.5, 0.5]])
        mode = pm.find_MAP(progressbar=False, compile_kwargs=UNCOMPILED)
    assert mode["p"] == pytest.approx([0.75, 0.25], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [None, "pymc"])
@pytest.mark.parametrize("init", ["advi", "map"])
def test_they_may_start_nuts(model, init, sampler, monkeypatch):
    # The Hessian is slow to compile, and need not be definite at a mode that lies on a kink.
    monkeypatch.setattr(pm, "find_hessian", lambda **_: -np.eye(4))
    with model:
        idata = pm.sample(
            5, tune=5, chains=1, init=init, n_init=20, nuts_sampler=sampler, **QUIETLY
        )
    assert idata.posterior["w"].sum("w_dim_0").values == pytest.approx(1)
