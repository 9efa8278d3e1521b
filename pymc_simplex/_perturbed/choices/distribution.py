"""`PerturbedCategorical`: the distribution of the option that wins a noisy race."""

from types import ModuleType
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, _support_point
from pymc.logprob.abstract import _logcdf, _logprob
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._perturbed.argmax import independent
from pymc_simplex._perturbed.choices.observed import read_chosen
from pymc_simplex._perturbed.noise.description import (
    CorrelatedNoise,
    as_distribution,
    describe_noise,
)
from pymc_simplex._perturbed.probit import correlated
from pymc_simplex._perturbed.random_variable import NoisyScoresRV, as_logits, check_noise_length


class PerturbedCategoricalRV(NoisyScoresRV):
    name = "perturbed_categorical"
    _print_name = ("PerturbedCategorical", "\\operatorname{PerturbedCategorical}")

    @staticmethod
    def observe(totals: TensorVariable, **settings: Any) -> TensorVariable:
        return pt.where(pt.isnan(totals).any(-1), -1, pt.argmax(totals, axis=-1))


class PerturbedCategorical(Discrete):
    r"""The option whose logit is the largest once noise is added to each.

    .. math::

        P(y = i) = P\left[\arg\max_j (\text{logits}_j + \varepsilon_j) = i\right]

    Gumbel noise gives ``pm.Categorical(logit_p=logits)``, normal noise the multinomial probit with
    independent errors, and ``pm.MvNormal.dist`` the probit with correlated errors. The noise is
    integrated out, so each row has a log-likelihood of its own, as LOO needs.

    ========  ===================================
    Support   :math:`y \in \{0, 1, \ldots, K-1\}`
    ========  ===================================

    Parameters
    ----------
    logits : tensor_like
        Utilities, with the K options along the last axis. ``-inf`` marks an option that was not on
        offer in that row: it is never drawn, and choosing it has logp ``-inf``.
    noise : str or unnamed distribution, default "normal"
        A name or a continuous ``pm.X.dist(...)``, as for `perturbed_argmax`. Its parameters may be
        random variables, and broadcast against `logits`. Correlated noise takes up to 20 options,
        and its covariance need only be positive definite in the differences between them.

    See Also
    --------
    ProbitCovariance : A prior for the covariance that choices can identify.

    Notes
    -----
    Under correlated noise the error in logp is below 1e-8 in rows with up to four options on offer.
    With more it is typically 1e-4 to 1e-3. The manual's page on choice models gives its limits.

    Examples
    --------
    >>> import pymc as pm
    >>> from pymc_simplex import ProbitCovariance
    >>> choice = PerturbedCategorical.dist([1.0, 0.0, -1.0])
    >>> pm.logp(choice, 0).exp().eval().round(4)
    np.float64(0.7288)

    With a covariance that is learned:

    >>> with pm.Model():
    ...     noise = pm.MvNormal.dist(0, ProbitCovariance("covariance", shape=3))
    ...     y = PerturbedCategorical("y", [1.0, 0.0, -1.0], noise=noise, observed=[0, 0, 2, 1])
    """

    rv_type = PerturbedCategoricalRV
    rv_op = PerturbedCategoricalRV.rv_op

    def __new__(
        cls, name: str, logits: TensorLike, *args: Any, observed: Any = None, **kwargs: Any
    ) -> TensorVariable:
        if observed is not None:
            logits = as_logits(logits)
            observed = read_chosen(name, observed, logits, cls.dist(logits))
        return super().__new__(cls, name, logits, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls, logits: TensorLike, noise: str | TensorVariable = "normal", **kwargs: Any
    ) -> TensorVariable:
        logits, draws = as_logits(logits), as_distribution(noise)
        if isinstance(described := describe_noise(draws), CorrelatedNoise):
            correlated.check_covariance(logits, described)
        else:
            check_noise_length(logits, draws, "the noise")
        return super().dist([logits, draws], noise=described, **kwargs)


@_support_point.register(PerturbedCategoricalRV)
def _likely_winner(op: PerturbedCategoricalRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.full_like(rv, _method(op).probabilities(*op.unpack(inputs)).argmax(-1))


@_logprob.register(PerturbedCategoricalRV)
def _logp(op: PerturbedCategoricalRV, values: Any, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return _method(op).log_chosen(*op.unpack(inputs), values[0])


@_logcdf.register(PerturbedCategoricalRV)
def _log_cdf(op: PerturbedCategoricalRV, value: TensorVariable, *inputs: Any) -> TensorVariable:
    p = _method(op).probabilities(*op.unpack(inputs))
    counted = pt.arange(p.shape[-1]) <= value[..., None]
    return pt.where(counted.all(-1), 0, pt.log(pt.where(counted, p, 0).sum(-1)))


def _method(op: PerturbedCategoricalRV) -> ModuleType:
    return correlated if op.family is None else independent
