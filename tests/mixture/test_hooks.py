"""A family of components can encode its data."""

import numpy as np
import pymc as pm
from pytensor.graph import ancestors
from pytensor.tensor.random.basic import NormalRV
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._mixture.gaussian import GaussianMixture
from pymc_simplex._mixture.hooks import encode_rows


class TextNormalRV(NormalRV):
    """Reads numbers from their names."""


class TextNormal(pm.Normal):
    rv_op = TextNormalRV()


@encode_rows.register(TextNormalRV)
def _encode(op, data):
    return np.array([["zero", "one", "two"].index(word) for word in data], float)


def test_a_subclass_of_the_normal_keeps_the_kernel_and_uses_its_hooks():
    with pm.Model() as model:
        y = ps.SparseMixture("y", [0.3, 0.7], TextNormal.dist([0.0, 3.0]), observed=["one", "two"])
    [logp] = model.logp(sum=False)
    assert any(v.owner and isinstance(v.owner.op, GaussianMixture) for v in ancestors([logp]))
    expected = np.log(stats.norm.pdf([[1], [2]], [0, 3]) @ [0.3, 0.7])
    np.testing.assert_allclose(logp.eval(mode="FAST_COMPILE"), expected, atol=1e-12)
    assert pm.draw(y, random_seed=0).shape == (2,)
