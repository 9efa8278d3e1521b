"""From what users pass as `count` to the log probabilities of 1..K."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.utils import ParameterValueError
from pymc.util import check_dist_not_registered
from pytensor.graph import Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.detach import detach, is_draw

# Loose enough for float32, and for a table copied to a few digits.
_SUM_TOLERANCE = 5e-3
_MOST_WEIGHTS = 1_000_000


def log_probabilities(count: Any, size: int | None) -> TensorVariable:
    """Return normalised log P(1..K) along the last axis, as a constant wherever it is one."""
    if size is not None and not 1 <= size <= _MOST_WEIGHTS:
        raise ValueError(f"SparseWeights takes from 1 to {_MOST_WEIGHTS:,} weights, got {size:,}")
    if count is None:  # Geometric(1/2), in a closed form that spares evaluating a graph.
        return _normalised(-np.log(2) * np.arange(_given(size)))
    if not isinstance(count, Variable):
        count = pt.constant(np.asarray(count, dtype="float64"))
    if _is_discrete_distribution(count):
        log_weights = _restrict(count, _given(size))
    else:
        log_weights = _from_vector(count, size)
    is_fixed = all(isinstance(source, Constant) for source in graph_inputs([log_weights]))
    if _is_random(log_weights) or not is_fixed:
        return pt.special.log_softmax(log_weights, axis=-1)

    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = log_weights.eval(mode="FAST_COMPILE")
    except ParameterValueError as error:
        raise ValueError(f"count is not valid: {error}") from error
    if not np.isfinite(values.max(-1)).all():
        raise ValueError(f"count gives no probability to any of 1..{values.shape[-1]}")
    return _normalised(values)


def _normalised(values: np.ndarray) -> TensorVariable:
    return pt.constant(values - np.logaddexp.reduce(values, axis=-1, keepdims=True))


def log_count_probabilities(count: Any, cap: int) -> np.ndarray:
    """Return log P(1..cap) as an array, from `None`, probabilities or a `.dist()`."""
    log_prior = log_probabilities(count, cap)
    if _is_random(log_prior) or log_prior.ndim != 1:
        raise ValueError("the prior of the count must be one distribution with fixed parameters")
    values = log_prior.data if isinstance(log_prior, Constant) else log_prior.eval()
    return np.array(values, dtype="float64")


def _is_random(variable: Variable) -> bool:
    return any(map(is_draw, ancestors([variable])))


def _is_discrete_distribution(variable: TensorVariable) -> bool:
    # `pm.Truncated` may return floats for a discrete distribution.
    base = getattr(variable.owner and variable.owner.op, "base_rv_op", variable)
    return getattr(base, "dtype", variable.dtype) in pt.type.integer_dtypes and _is_random(variable)


def _given(size: int | None) -> int:
    if size is None:
        raise ValueError(
            "give the number of weights as shape= or dims= when count is a distribution"
        )
    return size


def _restrict(count: TensorVariable, size: int) -> TensorVariable:
    check_dist_not_registered(count)
    detached, revealed = detach(count)
    candidates = np.arange(1, size + 1).reshape(size, *[1] * count.ndim)
    try:
        log_weights = pm.logp(detached, candidates)
    except NotImplementedError as error:
        raise TypeError(f"count must be a discrete `.dist()` with a logp, got {count}") from error
    log_weights = graph_replace(log_weights, revealed, strict=False)
    return _with_length(pt.moveaxis(log_weights, 0, -1).astype("float64"), size)


def _from_vector(count: TensorVariable, size: int | None) -> TensorVariable:
    model = pm.Model.get_context(error_if_none=False)
    named = model.root.basic_RVs if model else []
    sources = ancestors([count], blockers=named)
    if count.ndim == 0 or any(is_draw(v) and v not in named for v in sources):
        raise TypeError(
            "count must be the probabilities of 1..K or a discrete `.dist()`, got a single "
            "number or a continuous distribution; pm.DiracDelta.dist(m) fixes the count at m"
        )
    length = count.type.shape[-1]
    if length is None:
        length = int(count.shape[-1].eval(mode="FAST_COMPILE"))
    if size not in (None, length):
        raise ValueError(f"count has {length} probabilities, but there are {size} weights")
    count = _with_length(count.astype("float64"), length)
    count = check_parameters(
        count,
        count >= 0,
        abs(count.sum(-1) - 1) < _SUM_TOLERANCE,
        msg="the probabilities in count must be at least 0 and sum to 1",
        can_be_replaced_by_ninf=False,
    )
    return pt.where(count > 0, pt.log(pt.where(count > 0, count, 1)), -np.inf)


def _with_length(tensor: TensorVariable, length: int) -> TensorVariable:
    return pt.specify_shape(tensor, (*[None] * (tensor.ndim - 1), length))
