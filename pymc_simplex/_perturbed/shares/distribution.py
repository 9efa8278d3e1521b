"""`PerturbedSparsemax`: the distribution of shares that can be exactly zero."""

from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, _support_point
from pymc.distributions.transforms import Transform, _default_transform
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._entmax import sparsemax
from pymc_simplex._ops.normalizer import as_floats
from pymc_simplex._perturbed.argmax.independent import log_tie
from pymc_simplex._perturbed.noise.description import describe_independent
from pymc_simplex._perturbed.random_variable import NoisyScoresRV, as_logits, check_noise_length
from pymc_simplex._perturbed.scores import behind_leader
from pymc_simplex._perturbed.shares.observed import read_shares, rounding_allowance


class PerturbedSparsemaxRV(NoisyScoresRV):
    name = "perturbed_sparsemax"
    _print_name = ("PerturbedSparsemax", "\\operatorname{PerturbedSparsemax}")

    @staticmethod
    def observe(totals: TensorVariable, **settings: Any) -> TensorVariable:
        return sparsemax(totals)


class PerturbedSparsemax(Continuous):
    r"""The sparsemax of logits with normal noise: shares that sum to one and can be exactly zero.

    .. math::

        y = \operatorname{sparsemax}(\text{logits} + \varepsilon), \qquad
        \varepsilon_j \sim N(0, \sigma_j^2)

    With :math:`m` shares above zero, the density on that face of the simplex is

    .. math::

        p(y) = m \int \prod_{y_i > 0} f_i(y_i + t - \text{logits}_i)
                      \prod_{y_j = 0} F_j(t - \text{logits}_j) \, dt.

    The error in logp is below 1e-10. The variable is for observed shares, such as budgets or time
    use, and for predictive draws. For unknown weights, see `SparseWeights`.

    Parameters
    ----------
    logits : tensor_like
        Scores, with the K shares along the last axis. They are on the scale of the shares: while no
        share can be zero, the expected shares are the logits plus a constant. A logit of ``-inf``
        makes its share zero.
    sigma : tensor_like
        The noise's standard deviation, which broadcasts against `logits`.

    Notes
    -----
    Published shares are rounded. A row may miss a sum of one by 0.005 for each share, up to 0.1,
    and is divided by its sum.

    References
    ----------
    Butler and Glasbey (2008) proposed projecting a normal vector onto the simplex.

    Examples
    --------
    >>> import pymc as pm
    >>> shares = PerturbedSparsemax.dist([0.5, 0.3, 0.0], sigma=0.4)
    >>> pm.logp(shares, [0.6, 0.4, 0.0]).eval().round(4)
    np.float64(-0.5257)
    """

    rv_type = PerturbedSparsemaxRV
    rv_op = PerturbedSparsemaxRV.rv_op

    def __new__(
        cls,
        name: str,
        logits: TensorLike,
        sigma: TensorLike,
        *,
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        if observed is not None:
            observed = read_shares(name, observed, as_logits(logits), cls.dist(logits, sigma))
        return super().__new__(cls, name, logits, sigma, observed=observed, **kwargs)

    @classmethod
    def dist(cls, logits: TensorLike, sigma: TensorLike, **kwargs: Any) -> TensorVariable:
        logits, draws = as_logits(logits), pm.Normal.dist(0, as_floats(sigma, "sigma"))
        check_noise_length(logits, draws, "sigma")
        return super().dist([logits, draws], noise=describe_independent(draws), **kwargs)


class _MustBeObserved(Transform):
    """Stops a sampler, which would treat faces of different dimensions as one space."""

    name = "unobserved"

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value

    backward = forward

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> NoReturn:
        raise ValueError(
            "PerturbedSparsemax must be observed, since no sampler moves between its faces. For "
            "unknown shares, take sparsemax of normal variables, or use SparseWeights."
        )


@_default_transform.register(PerturbedSparsemaxRV)
def _refuse_sampling(op: PerturbedSparsemaxRV, rv: TensorVariable) -> Transform:
    return _MustBeObserved()


@_support_point.register(PerturbedSparsemaxRV)
def _without_noise(op: PerturbedSparsemaxRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.full_like(rv, sparsemax(op.unpack(inputs)[0]))


@_logprob.register(PerturbedSparsemaxRV)
def _logp(op: PerturbedSparsemaxRV, values: Any, *inputs: Any, **kwargs: Any) -> TensorVariable:
    """Less its share, each positive share's noisy score is the threshold, so they all tie there."""
    (logits, noise), y = op.unpack(inputs), values[0].astype("float64")
    whole, is_positive = y.sum(-1, keepdims=True), y > 0
    is_possible = (y >= 0).all(-1) & (abs(whole[..., 0] - 1) <= rounding_allowance(y.shape[-1]))
    x = behind_leader(logits.astype("float64")) - y / pt.where(whole > 0, whole, 1)
    log_p = pt.log(is_positive.sum(-1)) + log_tie(x, noise, is_positive)
    log_p = pt.where(is_possible & noise.valid, log_p, -np.inf)
    return check_parameters(log_p, noise.valid, msg="sigma > 0")
