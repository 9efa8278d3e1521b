"""`GaussianComponents`: means and covariances under a prior that is scaled to the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from pymc_simplex._families.gaussian.kernels.mixture_state import DIAGONAL, TIED
from pymc_simplex._families.gaussian.prior import GaussianPrior, scale_prior
from pymc_simplex._families.gaussian.table import read_table
from pymc_simplex._families.gaussian.wishart import InverseWishart, Wishart
from pymc_simplex._tables.numbers import Table


class Standardise(Transform):
    """Measures the means from the data's centre in units of its range.

    A transform survives when PyMC copies a model, so this one also carries what the step method
    must know: the prior, and the names of the covariance and of the rate.
    """

    name = "standard"

    def __init__(self, prior: GaussianPrior, covariance_name: str, rate_name: str) -> None:
        self.prior, self.covariance_name, self.rate_name = prior, covariance_name, rate_name

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return ((value - self.prior.centre) / self.prior.scale).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return (value * self.prior.scale + self.prior.centre).astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.zeros_like(value) + np.log(self.prior.scale)


def GaussianComponents(
    name: str,
    data: Any,
    *,
    shape: int | Sequence[int] | None = None,
    dims: str | Sequence[str] | None = None,
    covariance_type: str = "full",
    prior: str = "malsiner-walli",
) -> TensorVariable:
    r"""Add K Gaussians to the model, and return them as the `comp_dists` of a mixture.

    With :math:`R` the diagonal matrix of the columns' ranges, the prior is

    .. math::

        \mu_k \sim N(m, R^2), \quad \Sigma_k^{-1} \sim W(c_0, C + F), \quad
        C \sim W(g_0, 100 g_0 R^{-2} / c_0),

    so the units of the data do not matter. :math:`F` is negligible unless values are tied, when it
    stops a component from collapsing onto them. In a mixture with `SparseWeights`, `pm.sample`
    uses `GaussianSplitMerge`.

    Parameters
    ----------
    name : str
        The model gains `{name}_mean`, `{name}_covariance` and `{name}_rate` (:math:`C`), all in the
        data's units.
    data : array_like of shape (N,) or (N, D)
        Sets the prior's location and scale. NaN and masked cells are ignored. A data frame's column
        names become the coordinates of the features.
    shape : int, optional
        K, the most components that the mixture may use.
    dims : str or pair of str, optional
        The model's dimension for the components, which may stand in for `shape`, and optionally
        that for the features. The defaults are `{name}_component` and `{name}_feature`.
    covariance_type : {"full", "tied", "diag", "spherical"}
        As in scikit-learn, the covariance has shape (K, D, D), (D, D), (K, D) or (K,). For data of
        shape (N,) there are no feature axes.
    prior : {"malsiner-walli", "richardson-green"}
        The first has the median for :math:`m`, and :math:`c_0 = 2.5`, :math:`g_0 = 0.5`. The second
        has the midrange, 2 and 0.2. For covariance matrices, both shapes gain (D - 1) / 2.

    Returns
    -------
    TensorVariable
        A batch of K `MvNormal` distributions, or of `Normal` ones for data of shape (N,).

    Raises
    ------
    ValueError
        If a column is constant, infinite, not numeric or collinear with others, or if the data have
        a point mass. The message names the column.

    References
    ----------
    Richardson and Green (1997); Malsiner-Walli, Frühwirth-Schnatter and Grün (2016).

    Examples
    --------
    >>> import numpy as np
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> with pm.Model() as model:
    ...     w = ps.SparseWeights("w", shape=15)
    ...     y = ps.SparseMixture("y", w, ps.GaussianComponents("c", X, shape=15), observed=X)
    >>> model["c_covariance"].type.shape
    (15, 2, 2)
    """
    model = pm.modelcontext(None)
    table = read_table(data)
    law = scale_prior(table, covariance_type, prior)
    lengths = _add_dims(model, model.name_for(name), table, shape, dims, law.has_matrices)
    component, *features = lengths

    def axes(*names: str) -> dict[str, Any]:
        return {"dims": names or None, "shape": tuple(lengths[name] for name in names)}

    rate_name, covariance_name = f"{name}_rate", f"{name}_covariance"
    mean = pm.Normal(
        f"{name}_mean",
        law.centre,
        law.scale,
        default_transform=Standardise(law, *map(model.name_for, (covariance_name, rate_name))),
        **axes(component, *features[:1]),
    )
    batch = [] if law.structure == TIED else [component]
    hyper_rate, floor = law.hyper_rate / law.scale**2, law.floor * law.scale**2
    if law.has_matrices:
        rate = Wishart(rate_name, law.hyper_shape, np.diag(hyper_rate), **axes(*features))
        covariance = InverseWishart(
            covariance_name, law.shape, rate + np.diag(floor), **axes(*batch, *features)
        )
    else:
        if law.structure != DIAGONAL:
            features, hyper_rate, floor = [], hyper_rate[0], floor[0]
        rate = pm.Gamma(rate_name, law.hyper_shape, hyper_rate, **axes(*features))
        covariance = pm.InverseGamma(
            covariance_name, law.shape, rate + floor, **axes(*batch, *features)
        )
    return component_distribution(law, mean, covariance)


def component_distribution(
    prior: GaussianPrior, mean: TensorVariable, covariance: TensorVariable
) -> TensorVariable:
    """Build the batch of Gaussians from the model's variables."""
    if prior.is_vector:
        return pm.Normal.dist(mean, pt.sqrt(covariance))
    if not prior.has_matrices:
        variances = covariance if prior.structure == DIAGONAL else covariance[:, None]
        covariance = variances[..., None] * np.eye(len(prior.scale))
    return pm.MvNormal.dist(mean, cov=covariance)


def _add_dims(
    model: pm.Model, name: str, table: Table, shape: Any, dims: Any, matrices: bool
) -> dict[str, int]:
    """Return the lengths of the component and feature dimensions, which are added if new."""
    given = [dims] if isinstance(dims, str) else list(dims or [])
    component, feature = [*given, *[f"{name}_component", f"{name}_feature"][len(given) :]][:2]
    features = table.values.shape[1]
    if shape is None and component not in model.dim_lengths:
        raise ValueError("give the number of components as shape=, or as dims= with coordinates")
    cap, *rest = np.atleast_1d(_length(model, component) if shape is None else shape)
    if rest not in ([], [features]) or len(given) > 2 or cap < 1 or cap != int(cap):
        raise ValueError(
            f"shape must be K or (K, {features}) with K at least 1, and dims one or two names; "
            f"got shape={shape} and dims={dims}"
        )
    labels = table.names if len(set(table.names or ())) == features else range(features)
    coords: dict[str, Any] = {component: range(int(cap))}
    if not table.is_vector:
        coords[feature] = model.coords.get(feature) or labels
    if matrices:
        coords[f"{feature}_bis"] = coords[feature]
    for dim, values in coords.items():
        length = int(cap) if dim == component else features
        if dim not in model.dim_lengths:
            model.add_coord(dim, values)
        elif _length(model, dim) != length:
            raise ValueError(f"dimension {dim!r} has length {_length(model, dim)}, not {length}")
    return {dim: len(values) for dim, values in coords.items()}


def _length(model: pm.Model, dim: str) -> int:
    return int(model.dim_lengths[dim].eval(mode="FAST_COMPILE"))
