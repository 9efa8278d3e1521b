"""The warped scales of `kernels/warping.py` as formulas, for NumPy or for PyTensor as `xp`."""

from typing import Any

import numpy as np

from pymc_simplex._families.table.kernels.warping import LEAST_WARP


def _nonzero(warps: Any, xp: Any) -> Any:
    # Adding the gap, rather than choosing a constant, keeps the derivative at zero.
    return warps + xp.where(xp.abs(warps) > LEAST_WARP, 0, 2 * LEAST_WARP)


def warp(t: Any, warps: Any, xp: Any = np) -> tuple[Any, Any]:
    """Return z and log(dz / dt)."""
    b, inside = _nonzero(warps, xp), xp.clip(t, 0, 1)
    log_stretch = xp.log1p(xp.expm1(b) * inside)
    log_slope = xp.log(xp.expm1(b) / b) - log_stretch
    return log_stretch / b + (t - inside) * xp.exp(log_slope), log_slope


def unwarp(z: Any, warps: Any, xp: Any = np) -> Any:
    """Return t."""
    b, inside = _nonzero(warps, xp), xp.clip(z, 0, 1)
    return (xp.expm1(b * inside) + (z - inside) * b * xp.exp(b * inside)) / xp.expm1(b)
