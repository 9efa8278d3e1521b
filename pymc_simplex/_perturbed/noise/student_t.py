"""Student's t as a tabulated noise.

PyMC's CDF for it loses its digits in the lower tail, and JAX can't differentiate it in `nu`.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.noise.curves import Curves
from pymc_simplex._perturbed.noise.survey import Survey

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
# The tail's integral ends where the log of its integrand has fallen this far.
_DROP = 30


def curves(nu: TensorVariable) -> Curves:
    """Return the curves of the standard t distribution."""
    log_peak = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - 0.5 * pt.log(np.pi * nu)

    def log_pdf(z: TensorVariable) -> TensorVariable:
        return log_peak - (nu + 1) / 2 * pt.log1p(z * z / nu)

    def log_cdf(z: TensorVariable) -> TensorVariable:
        # Substituting 1 + t^2 / nu = exp(r^2) makes any tail Gaussian. The floor spares a 0 / 0.
        start, room = pt.log1p(z * z / nu) + 1e-200, 2 * _DROP / nu
        root = pt.sqrt(start)
        length = room / (pt.sqrt(start + room) + root)
        offset = length[..., None] * (1 + _NODES) / 2
        r = root[..., None] + offset
        decay = pt.exp(-nu[..., None] / 2 * offset * (r + root[..., None]))
        integral = (_WEIGHTS / 2 * decay * r / pt.sqrt(-pt.expm1(-r * r))).sum(-1) * length
        log_tail = log_peak - nu / 2 * start + pt.log(integral * pt.sqrt(nu))
        return pt.where(z < 0, log_tail, pt.log1p(-pt.exp(log_tail)))

    return Curves(log_cdf, log_pdf, nu > 0)


def landmarks(nu: TensorVariable) -> Survey:
    """Return what a survey would find: one smooth centre. Heavier tails need longer panels."""
    nu = frozen(nu)
    zero = pt.zeros_like(nu)
    width, reach = pt.minimum(pt.sqrt(nu), 2.5), pt.minimum(2 + 3 / nu, 3.2)
    return Survey(zero, width, zero - np.inf, zero + np.inf, reach, zero[None], 3 * width[None])
