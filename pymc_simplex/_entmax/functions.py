"""`sparsemax` and `entmax`, as users call them."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._entmax.ops import Entmax, Sparsemax
from pymc_simplex._ops.normalizer import along_axis, as_floats, broadcast_rows


def sparsemax(x: TensorLike, axis: int = -1) -> TensorVariable:
    r"""Turn scores into the nearest probability vector, which can hold exact zeros.

    .. math:: p_i = \max(x_i - \tau, 0), \quad \text{with } \tau \text{ such that } \sum_i p_i = 1

    Parameters
    ----------
    x : tensor_like
        Scores of any rank. A score of ``-inf`` gets probability 0. A row that has no finite score,
        or has a NaN or ``+inf``, gives NaN in that row alone.
    axis : int, default -1
        The axis along which the result sums to one.

    Returns
    -------
    TensorVariable
        Probabilities in the shape of `x`, and float32 if `x` is.

    See Also
    --------
    entmax : The family that joins sparsemax to softmax.

    References
    ----------
    Martins and Astudillo (2016), "From softmax to sparsemax".

    Examples
    --------
    >>> import pymc_simplex as ps
    >>> ps.sparsemax([0.9, 0.6, -1.0]).eval()
    array([0.65, 0.35, 0.  ])
    """
    return along_axis(Sparsemax(), x, axis)


def entmax(x: TensorLike, alpha: TensorLike = 1.5, axis: int = -1) -> TensorVariable:
    r"""Turn scores into probabilities, more sparsely the larger `alpha` is.

    .. math:: p_i = \max(1 + (\alpha - 1)(x_i - \tau), 0)^{1 / (\alpha - 1)},
              \quad \text{with } \tau \text{ such that } \sum_i p_i = 1

    ``alpha=1`` is softmax and ``alpha=2`` is `sparsemax`.

    Parameters
    ----------
    x : tensor_like
        Scores of any rank. A score of ``-inf`` gets probability 0. A row that has no finite score,
        or has a NaN or ``+inf``, gives NaN in that row alone.
    alpha : tensor_like, default 1.5
        At least 1, and possibly a random variable. For one value a row, give it the shape of
        ``x.sum(axis)``, with or without ``keepdims``. A row whose variable alpha falls below 1
        gives NaN.
    axis : int, default -1
        The axis along which the result sums to one.

    Returns
    -------
    TensorVariable
        Probabilities in the shape of `x`, and float32 if `x` is.

    Raises
    ------
    ValueError
        If a constant `alpha` is below 1 or not finite, or `alpha` varies along `axis`.

    References
    ----------
    Peters, Niculae and Martins (2019), "Sparse sequence-to-sequence models". Correia, Niculae and
    Martins (2019), "Adaptively sparse transformers".

    Examples
    --------
    >>> import pymc_simplex as ps
    >>> ps.entmax([[0.9, 0.6, -1.0]] * 3, alpha=[1.0, 1.5, 2.0]).eval().round(3)
    array([[0.529, 0.392, 0.079],
           [0.605, 0.395, 0.   ],
           [0.65 , 0.35 , 0.   ]])
    """
    alphas = as_floats(alpha, "alpha")
    if isinstance(alphas, Constant):
        _check_range(alphas.data)
        if alphas.ndim == 0 and alphas.data == 2:
            return sparsemax(x, axis)

    def normalize(scores: TensorVariable) -> TensorVariable:
        return Entmax()(*broadcast_rows(scores, _as_column(alphas, scores, axis)))

    return along_axis(normalize, x, axis)


def _check_range(alphas: np.ndarray) -> None:
    wrong = alphas[~((alphas >= 1) & np.isfinite(alphas))]
    if wrong.size:
        raise ValueError(
            f"alpha must be finite and at least 1, got {wrong[0]}; "
            "alpha=1 is softmax and alpha=2 is sparsemax"
        )


def _as_column(alphas: TensorVariable, scores: TensorVariable, axis: int) -> TensorVariable:
    """Line alpha up with scores whose `axis` has been swapped with the last."""
    column = alphas
    if alphas.ndim < scores.ndim:
        column = pt.expand_dims(pt.atleast_Nd(alphas, n=scores.ndim - 1), axis)
    column = column.swapaxes(axis, -1)
    *rows, width = column.type.shape
    pairs = zip(rows, scores.type.shape, strict=False)
    clash = any(len(set(lengths) - {None, 1}) > 1 for lengths in pairs)
    if clash or width not in (None, 1) or alphas.ndim > scores.ndim:
        raise ValueError(
            f"alpha must have one value for each row, in the shape of x.sum(axis={axis}); got "
            f"shape {alphas.type.shape} for x of shape {scores.swapaxes(axis, -1).type.shape}"
        )
    return pt.specify_broadcastable(column, scores.ndim - 1)
