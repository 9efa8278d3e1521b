"""`ProbitCovariance`: a prior on the part of a covariance that choices can identify."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none, shape_from_dims
from pymc.distributions.transforms import Transform, _default_transform
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._ops.normalizer import as_floats
from pymc_simplex._ops.observed import known_length
from pymc_simplex._perturbed.probit.covariance_ops import (
    LogDeterminant,
    PartialCorrelations,
    from_factor,
)


class ProbitCovarianceRV(SymbolicRandomVariable):
    """The U of `covariance_ops.py` is a Wishart matrix over its trace, by Bartlett's method."""

    name = "probit_covariance"
    extended_signature = "[rng],[size],(k,k),()->[rng],(k,k)"
    _print_name = ("ProbitCovariance", "\\operatorname{ProbitCovariance}")

    @classmethod
    def rv_op(
        cls, identity: TensorVariable, eta: TensorVariable, *, size: Any = None, rng: Any = None
    ) -> TensorVariable:
        rng, size, options = (
            normalize_rng_param(rng),
            normalize_size_param(size),
            identity.type.shape[-1],
        )
        batch, rank = tuple(eta.shape if rv_size_is_none(size) else size), options - 1
        degrees = 2 * eta[..., None] + np.arange(rank - 1, -1, -1, dtype=eta.dtype)
        after, squares = pt.random.gamma(
            degrees / 2, scale=2, size=(*batch, rank), rng=rng, return_next_rng=True
        )
        after, normals = pt.random.normal(
            size=(*batch, rank, rank), rng=after, return_next_rng=True
        )
        factor = pt.tril(normals, -1) + pt.sqrt(squares)[..., None] * pt.eye(rank)
        factor /= pt.sqrt((factor**2).sum((-2, -1), keepdims=True))
        inputs = [rng, size, identity, eta]
        return cls(inputs=inputs, outputs=[after, from_factor(factor, options).astype(eta.dtype)])(
            *inputs
        )


class ProbitCovariance(Continuous):
    r"""A prior for a probit's covariance that choices identify and that favours no option.

    Adding the same shock to every option changes no choice, and neither does scaling the logits and
    the noise together. This prior fixes both: the covariance's rows sum to one, and its diagonal
    has mean one. Independent standard normal noise is the prior's mean, so coefficients are on the
    scale of ``noise="normal"``. With that, the density is

    .. math::

        p(\Sigma) \propto |\Sigma|^{\eta - 1},

    as for the LKJ prior. The covariance of the contrasts is a Wishart matrix with
    :math:`K - 2 + 2\eta` degrees of freedom, scaled to a fixed trace.

    Parameters
    ----------
    eta : tensor_like, optional
        How strongly the noise is drawn towards independence. One is uniform over all such matrices.
        The default, K / 2, keeps the eigenvalues about as spread out whatever K is.
    shape : int or tuple of int
        The number of options K, which is at least 3, or the whole shape ``(..., K, K)``. `dims` may
        take its place. One name, such as "mode", labels the rows, and the columns get "mode_bis".

    Examples
    --------
    >>> import pymc as pm
    >>> from pymc_simplex import PerturbedCategorical
    >>> with pm.Model():
    ...     noise = pm.MvNormal.dist(0, ProbitCovariance("covariance", shape=3))
    ...     y = PerturbedCategorical("y", [1.0, 0.0, -1.0], noise=noise, observed=[0, 0, 2, 1])
    """

    rv_type = ProbitCovarianceRV
    rv_op = ProbitCovarianceRV.rv_op

    def __new__(cls, name: str, *args: Any, dims: Any = None, **kwargs: Any) -> TensorVariable:
        dims = (dims,) if isinstance(dims, str) else dims
        if dims is not None and len(dims) == 1:
            # xarray needs two names for the two axes.
            model, columns = pm.modelcontext(None), f"{dims[0]}_bis"
            if columns not in model.coords:
                length = shape_from_dims(dims, model)[0]
                model.add_coord(columns, model.coords[dims[0]], length=known_length(length))
            dims = (*dims, columns)
        return super().__new__(cls, name, *args, dims=dims, **kwargs)

    @classmethod
    def dist(
        cls, eta: TensorLike | None = None, *, shape: Any = None, **kwargs: Any
    ) -> TensorVariable:
        if shape is None:
            raise ValueError("ProbitCovariance needs the number of options, as shape= or dims=")
        shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        *batch, rows, columns = shape * 2 if len(shape) == 1 else shape
        rows, options = (known_length(pt.as_tensor(length)) for length in (rows, columns))
        if options is None or rows != options:
            raise ValueError(
                f"the last two axes must have one known length, got {rows} and {options}"
            )
        if options < 3:
            raise ValueError(
                f"choices among {options} options say nothing about a covariance; use "
                'noise="normal", which is the same model'
            )
        eta = as_floats(options / 2 if eta is None else eta, "eta")
        return super().dist([pt.constant(np.eye(options)), eta], size=batch or None, **kwargs)


def _options(op: ProbitCovarianceRV) -> int:
    return op.inner_inputs[2].type.shape[-1]


@_default_transform.register(ProbitCovarianceRV)
def _coordinates(op: ProbitCovarianceRV, rv: TensorVariable) -> Transform:
    return PartialCorrelations(_options(op))


@_support_point.register(ProbitCovarianceRV)
def _independence(op: ProbitCovarianceRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.full_like(rv, pt.eye(_options(op)))


@_logprob.register(ProbitCovarianceRV)
def _logp(op: ProbitCovarianceRV, values: Any, *inputs: Any, **kwargs: Any) -> TensorVariable:
    """Return the density of U's lower triangle, less one entry of its diagonal."""
    (covariance,), eta, options = values, inputs[-1], _options(op)
    rank = options - 1
    # The common shock has the eigenvalue one, so it adds nothing to the determinant.
    log_determinant, _ = LogDeterminant()(
        covariance.astype("float64").reshape((-1, options, options))
    )
    log_determinant = log_determinant.reshape(tuple(covariance.shape)[:-2]) - rank * math.log(rank)
    halves = eta[..., None] + np.arange(rank, dtype=eta.dtype) / 2
    log_constant = pt.gammaln(rank * halves[..., -1]) - pt.gammaln(halves).sum(-1)
    log_constant -= rank * (rank - 1) / 4 * math.log(math.pi)
    log_p = pt.where(log_determinant > -np.inf, log_constant + (eta - 1) * log_determinant, -np.inf)
    return check_parameters(log_p, eta > 0, msg="eta > 0")
