"""From the noise that a user names or builds to the description that the Ops take."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.util import check_dist_not_registered
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_simplex._perturbed.noise import student_t
from pymc_simplex._perturbed.noise.curves import curves_of, evaluate, is_constant
from pymc_simplex._perturbed.noise.kernels import formulas
from pymc_simplex._perturbed.noise.kernels.table import ORDER
from pymc_simplex._perturbed.noise.survey import Survey, survey
from pymc_simplex._perturbed.noise.table import tabulate

type LocationAndScale = Callable[..., tuple[TensorLike, TensorLike]]


class _Family(NamedTuple):
    """A noise with a formula in the kernel, and what the quadrature must know of its shape."""

    code: int
    distribution: type[pm.Distribution]
    #: Width, lower bound, upper bound, reach and tolerance. Width and reach affect only speed.
    summary: tuple[float, ...]
    #: Each kink, bound or centre, and how far from it a panel of nodes may start: zero at a kink.
    breakpoints: tuple[tuple[float, float], ...]
    standard: tuple[float, ...] = (0.0, 1.0)
    location_and_scale: LocationAndScale = lambda location, scale: (location, scale)


REQUIREMENT = "the noise has valid parameters, and a density that is smooth between its kinks"
_COARSE_PIECES, _FINE_PIECES = 48, 128
_LINE = (-np.inf, np.inf)
_FAMILIES = {
    "normal": _Family(formulas.NORMAL, pm.Normal, (2.5, *_LINE, 1.95, 1e-13), ((0, 8),)),
    "gumbel": _Family(formulas.GUMBEL, pm.Gumbel, (2, *_LINE, 1.5, 1e-13), ((0, 4),)),
    "logistic": _Family(formulas.LOGISTIC, pm.Logistic, (2.5, *_LINE, 2.2, 1e-13), ((0, 6),)),
    "laplace": _Family(formulas.LAPLACE, pm.Laplace, (3, *_LINE, 2.9, 1e-9), ((0, 0),)),
    "cauchy": _Family(formulas.CAUCHY, pm.Cauchy, (1, *_LINE, 3.2, 3e-10), ((0, 4),)),
    "uniform": _Family(
        formulas.UNIFORM,
        pm.Uniform,
        (1, 0, 1, 1, 1e-9),
        ((0, 0), (1, 0)),
        location_and_scale=lambda lower, upper: (lower, upper - lower),
    ),
    "exponential": _Family(
        formulas.EXPONENTIAL,
        pm.Exponential,
        (3, 0, np.inf, 3, 1e-9),
        ((0, 0),),
        standard=(1.0,),
        location_and_scale=lambda scale: (0.0, scale),
    ),
}
_CHOICES = (
    f"Use one of {', '.join(map(repr, _FAMILIES))}, or a continuous, univariate distribution with "
    "a CDF, such as pm.StudentT.dist(nu=4)."
)


class IndependentNoise(NamedTuple):
    """Noise as `location + scale * z`. The first three fields broadcast against the logits."""

    location: TensorVariable
    scale: TensorVariable
    #: For each entry, the position of its z's distribution in `summary`, `breakpoints` and `table`.
    which: TensorVariable
    valid: TensorVariable
    summary: TensorVariable
    breakpoints: TensorVariable
    table: TensorVariable
    shift: TensorVariable
    family: int

    @property
    def tensors(self) -> tuple[TensorVariable, ...]:
        """Every field but the family."""
        return self[:-1]

    def swapaxes(self, axis: int, ndim: int) -> Self:
        """Follow logits of this rank whose `axis` trades places with the last."""
        location, scale, which = (
            pt.atleast_Nd(field, n=ndim).swapaxes(axis, -1)
            for field in (self.location, self.scale, self.which)
        )
        return self._replace(location=location, scale=scale, which=which)


class CorrelatedNoise(NamedTuple):
    """Normal noise whose last axis, or last two, run over the options."""

    location: TensorVariable
    covariance: TensorVariable
    family: None = None

    @property
    def tensors(self) -> tuple[TensorVariable, ...]:
        """Every field but the family."""
        return self.location, self.covariance


type Noise = IndependentNoise | CorrelatedNoise


def rebuild(tensors: Sequence[TensorVariable], family: int | None) -> Noise:
    """Put a noise together again from its `tensors` and its `family`."""
    return (CorrelatedNoise if family is None else IndependentNoise)._make([*tensors, family])


def is_correlated(distribution: TensorVariable) -> bool:
    return isinstance(distribution.owner.op, pm.MvNormal.rv_type)


def as_independent(noise: str | TensorVariable, user: str) -> TensorVariable:
    """Do as `as_distribution` does, for a function that can't take correlated noise."""
    if is_correlated(distribution := as_distribution(noise)):
        raise ValueError(f"{user} needs independent noise, got a multivariate normal. {_CHOICES}")
    return distribution


def as_distribution(noise: str | TensorVariable) -> TensorVariable:
    """Turn a name into its distribution, and refuse anything that can't be noise."""
    if isinstance(noise, str):
        if noise not in _FAMILIES:
            raise ValueError(f"Unknown noise {noise!r}. {_CHOICES}")
        return _FAMILIES[noise].distribution.dist(*_FAMILIES[noise].standard)
    op = noise.owner.op if isinstance(noise, TensorVariable) and noise.owner else None
    if not isinstance(op, RandomVariable | SymbolicRandomVariable):
        raise TypeError(f"noise must be a name or the result of .dist(), got {noise!r}. {_CHOICES}")
    check_dist_not_registered(noise)
    if noise.dtype in pt.type.discrete_dtypes:
        raise ValueError(f"noise is discrete ({op.name}), so options could tie. {_CHOICES}")
    if op.ndim_supp > 0 and not is_correlated(noise):
        raise ValueError(
            f"noise is multivariate ({op.name}), and only pm.MvNormal may be. {_CHOICES}"
        )
    return noise


def describe_noise(distribution: TensorVariable) -> Noise:
    """Describe the result of `as_distribution`, as a graph of its parameters."""
    if is_correlated(distribution):
        return CorrelatedNoise(*_parameters(distribution))
    return describe_independent(distribution)


def describe_independent(distribution: TensorVariable, is_fine: bool = False) -> IndependentNoise:
    """Describe the result of `as_independent`.

    A table that is made anew at each call is a coarse one, unless `is_fine`.
    """
    node = distribution.owner
    for family in _FAMILIES.values():
        if type(node.op) is family.distribution.rv_type:
            location, scale = family.location_and_scale(*_parameters(distribution))
            shape = [family.summary], [np.transpose(family.breakpoints)], np.zeros((0, 2 * ORDER))
            return _noise(
                family.code, location, scale, 0, np.array(True), *shape, np.zeros((0, ORDER))
            )
    if type(node.op) is pm.StudentT.rv_type:
        nu, location, scale = _parameters(distribution)
        curves, landmarks = student_t.curves(nu), student_t.landmarks(nu)
    else:
        try:
            curves = curves_of(distribution)
        except NotImplementedError as error:
            raise ValueError(f"noise has no CDF in PyMC ({node.op.name}). {_CHOICES}") from error
        location, scale, landmarks = 0.0, 1.0, survey(curves)
    if not is_constant(curves):
        pieces = _FINE_PIECES if is_fine else _COARSE_PIECES
        return _noise(formulas.TABULATED, location, scale, *tabulate(curves, landmarks, pieces))
    # Worked out once, so the table can be finer, and a fault is reported at once.
    landmarks = Survey(*evaluate(landmarks)).without_repeats()
    which, valid, *tables, _ = tabulate(curves, landmarks, _FINE_PIECES)
    which, valid, *tables = evaluate([which, valid, *tables])
    if not valid.data:
        raise ValueError(f"Can't use this noise ({node.op.name}): check that {REQUIREMENT}.")
    return _noise(formulas.TABULATED, location, scale, which, valid, *tables, np.zeros((0, ORDER)))


def _parameters(distribution: TensorVariable) -> list[TensorVariable]:
    return [p.astype("float64") for p in distribution.owner.op.dist_params(distribution.owner)]


def _noise(
    family: int,
    location: TensorLike,
    scale: TensorLike,
    which: TensorLike,
    valid: TensorLike,
    *tables: TensorLike,
) -> IndependentNoise:
    location, scale, summary, breakpoints, table, shift = (
        pt.as_tensor(part).astype("float64") for part in (location, scale, *tables)
    )
    which, valid = pt.as_tensor(which).astype("int64"), pt.all(scale > 0) & valid
    return IndependentNoise(
        location, scale, which, valid, summary, breakpoints, table, shift, family
    )


def with_common_shock(covariance: TensorVariable) -> TensorVariable:
    """Return a covariance with the same differences that is positive definite if those are."""
    centred = double_centred(covariance)
    size = pt.trace(centred, axis1=-2, axis2=-1) / covariance.shape[-1] ** 2
    return centred + pt.where(size > 0, size, 1)[..., None, None]


def double_centred(covariance: TensorVariable) -> TensorVariable:
    """Remove what all the options share, which changes no choice."""
    covariance = covariance - covariance.mean(-1, keepdims=True)
    return covariance - covariance.mean(-2, keepdims=True)
