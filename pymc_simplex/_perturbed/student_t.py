"""Student's t as a tabulated noise.

PyMC's CDF for it loses its digits in the lower tail, and JAX can't differentiate it in `nu`.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._perturbed.curves import Curves
from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.survey import Survey

# A double-exponential rule for the integral of exp(-y) g(y) over y > 0, where g may be singular at 0.
_GRID, _SPACING = np.linspace(-4.0, 3.4, 38, retstep=True)
_NODES = np.exp(_GRID - np.exp(-_GRID))
_WEIGHTS = _SPACING * _NODES * (1 + np.exp(-_GRID)) * np.exp(-_NODES)


def curves(nu: TensorVariable) -> Curves:
    """Return the curves of the standard t distribution."""
    log_peak = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - 0.5 * pt.log(np.pi * nu)

    def log_pdf(z: TensorVariable) -> TensorVariable:
        return log_peak - (nu + 1) / 2 * pt.log1p(z * z / nu)

    def log_cdf(z: TensorVariable) -> TensorVariable:
        # The tail beyond |z|, with 1 + t^2 / nu = (1 + z^2 / nu) exp(2 y / nu) substituted.
        start = pt.log1p(z * z / nu)
        integrand = 1 / pt.sqrt(-pt.expm1(-start[..., None] - 2 * _NODES / nu[..., None]))
        integral = (_WEIGHTS * integrand).sum(-1) / pt.sqrt(nu)
        log_tail = log_peak - nu / 2 * start + pt.log(integral)
        return pt.where(z < 0, log_tail, pt.log1p(-pt.exp(log_tail)))

    return Curves(log_cdf, log_pdf, nu > 0)


def landmarks(nu: TensorVariable) -> Survey:
    """Return what a survey would find: one smooth centre. Heavier tails need longer panels."""
    nu = frozen(nu)
    zero = pt.zeros_like(nu)
    width, reach = pt.minimum(1.3 * pt.sqrt(nu), 3), pt.minimum(1.8 + 4 / nu, 5.5)
    return Survey(zero, width, zero - np.inf, zero + np.inf, reach, zero[None], 1.5 * width[None])
