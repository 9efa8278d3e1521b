"""The variables of a `TablePrior` in a model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._families.gaussian.variables import add_gaussian_variables
from pymc_simplex._families.table.columns import Columns
from pymc_simplex._families.table.formulas import Variables
from pymc_simplex._families.table.kernels.measurements import (
    DOF_PRIOR,
    MOST_STRAY,
    STRAY_SHAPE,
    WARP_SPREAD,
)
from pymc_simplex._families.table.prior import TablePrior
from pymc_simplex._families.variables import ArrayTransform, Dimensions, mixed_by_column


class Between(ArrayTransform):
    """The log odds of a value's place between two limits."""

    name = "between"

    def __init__(self, low: Any, high: Any) -> None:
        self.low, self.high = low, high

    def pack(self, value: Any, xp: Any = np) -> Any:
        return xp.log(value - self.low) - xp.log(self.high - value)

    def unpack(self, coordinates: Any, xp: Any = np) -> Any:
        return self.low + (self.high - self.low) / (1 + xp.exp(-coordinates))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return np.log(self.high - self.low) - pt.softplus(value) - pt.softplus(-value)


class LogRatios(ArrayTransform):
    """The log of each answer's probability over that of its item's last answer."""

    name = "ratios"
    ndim_supp = 2

    def __init__(self, columns: Columns) -> None:
        starts, self.items = columns.starts, columns.item_of_answer
        self.lasts, answers = starts[1:] - 1, np.arange(starts[-1])
        self.free = np.delete(answers, self.lasts)
        self.places = np.minimum(answers - self.items, len(self.free) - 1)
        self.is_free, self.members = (
            np.isin(answers, self.free),
            np.eye(len(self.lasts))[self.items],
        )

    def pack(self, value: Any, xp: Any = np) -> Any:
        return xp.log(value[..., self.free]) - xp.log(value[..., self.lasts[self.items[self.free]]])

    def unpack(self, coordinates: Any, xp: Any = np) -> Any:
        odds = xp.exp(coordinates[..., self.places] * self.is_free)
        return odds / (odds @ self.members)[..., self.items]

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(self.unpack(value, pt)).sum()


def add_table_variables(name: str, prior: TablePrior, axes: Dimensions) -> Variables:
    """Add the variables, and return those that the likelihood reads."""
    prefix, variables = pm.modelcontext(None).name_for(name), {}
    coordinates = prior.columns.coordinates
    if "measurement" in coordinates:
        dim = axes.add(f"{prefix}_measurement", coordinates["measurement"])
        variables["mean"], variables["covariance"] = add_gaussian_variables(
            name, prior.gaussian, axes, [dim]
        )
        variables["bend"] = _warp(f"{name}_bend", *prior.warp_limits, **axes(dim))
        variables["dof"] = pm.Gamma(f"{name}_dof", *DOF_PRIOR)
        variables["stray"] = pm.CustomDist(
            f"{name}_stray",
            STRAY_SHAPE,
            dist=_stray_share,
            default_transform=Between(0, MOST_STRAY),
        )
    if "answer" in coordinates:
        dim = axes.add(f"{prefix}_answer", coordinates["answer"])
        variables["probability"] = _probability(
            f"{name}_probability", prior, **axes(axes.component, dim)
        )
    return variables


def _warp(name: str, low: np.ndarray, high: np.ndarray, **axes: Any) -> TensorVariable:
    """Add a `TruncatedNormal` that is drawn by its quantiles, since Numba can't draw PyMC's."""

    def dist(spread: TensorVariable, size: Any) -> TensorVariable:
        unit = spread * np.sqrt(2)
        levels = pm.Uniform.dist(pt.erf(low / unit), pt.erf(high / unit), size=size)
        return (unit * pt.erfinv(levels)).astype(levels.dtype)

    def logp(value: TensorVariable, spread: TensorVariable) -> TensorVariable:
        return pm.logp(pm.TruncatedNormal.dist(0, spread, lower=low, upper=high), value)

    functions = {"dist": dist, "logp": logp, "support_point": lambda rv, *_: pt.zeros_like(rv)}
    transform = Between(low, high)
    return pm.CustomDist(name, WARP_SPREAD, default_transform=transform, **functions, **axes)


def _stray_share(shape: TensorVariable, size: Any) -> TensorVariable:
    return MOST_STRAY * pm.Beta.dist(shape, 1, size=size)


def _probability(name: str, prior: TablePrior, **axes: Any) -> TensorVariable:
    transform = LogRatios(prior.columns)
    items = transform.items

    def draw(options: TensorVariable, _: Any) -> TensorVariable:
        alphas = pt.as_tensor(prior.alphas)[options[items], np.arange(len(items))]
        gammas = pm.Gamma.dist(alphas, 1, shape=axes["shape"])
        return gammas / (gammas @ transform.members)[:, items]

    return mixed_by_column(
        name,
        prior.frequencies,
        lambda value, _: prior.log_item_priors(pt.log(value), pt),
        draw,
        np.tile(prior.log_concentration_probabilities, (len(transform.lasts), 1)),
        prior.frequencies,
        default_transform=transform,
        **axes,
    )
