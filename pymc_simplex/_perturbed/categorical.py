"""`PerturbedCategorical`: the distribution of the option that wins a noisy race."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import (
    _change_dist_size,
    change_dist_size,
    rv_size_is_none,
)
from pymc.logprob.abstract import _logcdf, _logprob
from pytensor.graph import Variable
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._ops.normalizer import as_floats
from pymc_simplex._ops.observed import check_observed, known_length, known_value
from pymc_simplex._perturbed.functions import log_chosen, probabilities
from pymc_simplex._perturbed.noise import Noise, as_distribution, describe
from pymc_simplex._tables.numbers import float_array


class PerturbedCategoricalRV(SymbolicRandomVariable):
    """Its inputs are the logits and the noise's draws, then the noise's description for logp."""

    name = "perturbed_categorical"
    default_output = 0
    _print_name = ("PerturbedCategorical", "\\operatorname{PerturbedCategorical}")

    def __init__(self, *args: Any, family: int, **kwargs: Any) -> None:
        self.family = family
        super().__init__(*args, **kwargs)

    @classmethod
    def rv_op(
        cls, logits: TensorVariable, draws: TensorVariable, *, size: Any = None, noise: Noise
    ) -> TensorVariable:
        size = normalize_size_param(size)
        shape = pt.broadcast_shape(logits, draws)
        batch = shape[:-1] if rv_size_is_none(size) else tuple(size)
        inputs = [logits, change_dist_size(draws, (*batch, shape[-1])), *noise.tensors]
        stand_ins = [variable.type() for variable in inputs]
        lead = stand_ins[0] - stand_ins[0].max(-1, keepdims=True)
        winner = pt.where(pt.isnan(lead).any(-1), -1, pt.argmax(lead + stand_ins[1], axis=-1))
        return cls(stand_ins, [winner], ndim_supp=0, family=noise.family)(*inputs)

    def dist_params(self, node: Any) -> list[TensorVariable]:
        return node.inputs[:2]

    def noise(self, fields: Any) -> Noise:
        return Noise._make([*fields, self.family])


class PerturbedCategorical(Discrete):
    r"""The option whose logit is the largest once independent noise is added to each.

    .. math::

        P(y = i) = P\left[\arg\max_j (\text{logits}_j + \varepsilon_j) = i\right]

    Gumbel noise gives ``pm.Categorical(logit_p=logits)``, and normal noise the multinomial probit
    with independent errors. To correlate options, put latent factors in the logits.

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
        random variables, and broadcast against `logits`.

    Examples
    --------
    >>> import pymc as pm
    >>> choice = PerturbedCategorical.dist([1.0, 0.0, -1.0])
    >>> pm.logp(choice, 0).exp().eval().round(4)
    np.float64(0.7288)

    With a scale for each option:

    >>> with pm.Model():
    ...     scale = pm.LogNormal("scale", 0, 0.3, shape=3)
    ...     noise = pm.Normal.dist(0, scale)
    ...     y = PerturbedCategorical("y", [1.0, 0.0, -1.0], noise=noise, observed=[0, 0, 2, 1])
    """

    rv_type = PerturbedCategoricalRV
    rv_op = PerturbedCategoricalRV.rv_op

    def __new__(
        cls, name: str, logits: TensorLike, *args: Any, observed: Any = None, **kwargs: Any
    ) -> TensorVariable:
        if observed is not None:
            given = isinstance(observed, Variable)
            _check_choices(name, observed if given else pt.constant(float_array(observed)), logits)
        return super().__new__(cls, name, logits, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls, logits: TensorLike, noise: str | TensorVariable = "normal", **kwargs: Any
    ) -> TensorVariable:
        logits, draws = as_floats(logits, "logits"), as_distribution(noise)
        if logits.ndim == 0:
            raise ValueError("logits must have an axis of options, got a scalar")
        return super().dist([logits, draws], noise=describe(draws), **kwargs)


def _check_choices(name: str, observed: TensorVariable, logits: TensorLike) -> None:
    check_observed(name, observed, PerturbedCategorical.dist(logits))
    choices, options = known_value(observed), known_length(as_floats(logits).shape[-1])
    if choices is None or options is None:
        return
    if (wrong := choices[(choices < 0) | (choices >= options)]).size:
        raise ValueError(
            f"the choices observed for {name!r} must be from 0 to {options - 1}, got {wrong[0]:g}"
        )


@_change_dist_size.register(PerturbedCategoricalRV)
def _resize(
    op: PerturbedCategoricalRV, rv: TensorVariable, new_size: Any, expand: bool = False
) -> TensorVariable:
    logits, draws, *fields = rv.owner.inputs
    size = (*new_size, *tuple(draws.shape)[:-1]) if expand else new_size
    return op.rv_op(logits, draws, size=size, noise=op.noise(fields))


@_support_point.register(PerturbedCategoricalRV)
def _likely_winner(op: PerturbedCategoricalRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    logits, _, *fields = inputs
    likeliest = probabilities(logits, op.noise(fields)).argmax(-1)
    return pt.full_like(rv, likeliest)


@_logprob.register(PerturbedCategoricalRV)
def _logp(op: PerturbedCategoricalRV, values: Any, *inputs: Any, **kwargs: Any) -> TensorVariable:
    logits, _, *fields = inputs
    return log_chosen(logits, op.noise(fields), values[0])


@_logcdf.register(PerturbedCategoricalRV)
def _log_cdf(op: PerturbedCategoricalRV, value: TensorVariable, *inputs: Any) -> TensorVariable:
    logits, _, *fields = inputs
    counted = pt.arange(logits.shape[-1]) <= value[..., None]
    mass = pt.where(counted, probabilities(logits, op.noise(fields)), 0).sum(-1)
    return pt.where(counted.all(-1), 0, pt.log(mass))
