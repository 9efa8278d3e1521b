"""The definition of entmax for JAX, by the methods that `kernels.values` explains.

They loop until they converge, which PyTensor can't translate to JAX. Hence this module, which is
imported only when a graph is compiled for JAX.
"""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

type _Step = Callable[..., tuple[Array, Array]]


def sparsemax(x: Array) -> Array:
    """Apply sparsemax along the last axis, by Michelot's steps."""
    leads = x.T - _largest(x.T)

    def evaluate(threshold: Array) -> tuple[Array, Array]:
        p = jnp.maximum(1 + (leads - threshold), 0)
        return p, jnp.sign(p)

    def advance(threshold: Array, mass: Array, slope: Array) -> tuple[Array, Array]:
        step = (mass - 1) / slope
        return threshold + step, step > _rounding(x) * (1 + threshold)

    return _newton(leads, jnp.zeros_like(_largest(leads)), evaluate, advance).T


def entmax(x: Array, alpha: Array) -> Array:
    """Apply entmax along the last axis, on which `alpha` has length 1."""
    x, degree = x.T, jnp.where((alpha >= 1) & (alpha < jnp.inf), alpha - 1, jnp.nan).T
    # A row whose degree is NaN holds up no loop.
    up_to_two = _solve_up_to_two(x, jnp.where(degree > 1, jnp.nan, degree))
    above_two = _solve_above_two(x, jnp.where(degree > 1, degree, jnp.nan))
    return jnp.where(degree > 1, above_two, up_to_two).T


# The solvers take transposed arrays: XLA vectorises sums down columns, but not along short rows.
_total = partial(jnp.sum, axis=0, keepdims=True)
_largest = partial(jnp.max, axis=0, keepdims=True, initial=-jnp.inf)
_smallest = partial(jnp.min, axis=0, keepdims=True, initial=jnp.inf)


def _solve_up_to_two(x: Array, degree: Array) -> Array:
    peak = _largest(x)

    def evaluate(threshold: Array) -> tuple[Array, Array]:
        lead = x - peak - threshold
        p = jnp.exp(
            jnp.where(degree == 0, lead, jnp.log1p(jnp.maximum(degree * lead, -1)) / degree)
        )
        return p, jnp.where(p <= 0, 0, p / (1 + degree * lead))

    def advance(threshold: Array, mass: Array, slope: Array) -> tuple[Array, Array]:
        log_mass = jnp.log(mass)
        rise = jnp.where(degree == 0, log_mass, -jnp.expm1(-degree * log_mass) / degree)
        step = rise * mass / slope
        return threshold + step, step > _rounding(x) * (1 + threshold)

    return _newton(x, jnp.zeros_like(peak), evaluate, advance)


def _solve_above_two(x: Array, degree: Array) -> Array:
    lowest = _lowest_in_support(x, degree)

    def evaluate(least: Array) -> tuple[Array, Array]:
        lead, floor = x - lowest, least**degree
        base = degree * lead + floor
        p = jnp.where(lead > 0, _root(base, degree), least * (lead == 0))
        return p, jnp.where(lead > 0, floor / base * (p / least), lead == 0)

    def advance(least: Array, mass: Array, slope: Array) -> tuple[Array, Array]:
        step = (mass - 1) / slope
        return least - step, (step > _rounding(x)) & (step < least)

    return _newton(x, jnp.ones_like(lowest), evaluate, advance)


def _lowest_in_support(x: Array, degree: Array) -> Array:
    def bisect(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        lowest, low, high = state
        cut = low + (high - low) / 2
        fits = _total(jnp.where(x > cut, _root(degree * (x - cut), degree), 0)) < 1
        inside, outside = (low <= high) & fits, (low <= high) & ~fits
        return (
            jnp.where(inside, _smallest(x, where=x >= cut), lowest),
            jnp.where(outside, _smallest(x, where=x > cut), low),
            jnp.where(inside, _largest(x, where=x < cut), high),
        )

    peak = _largest(x)
    peak = jnp.where(jnp.isfinite(peak), peak, jnp.nan)
    start = (peak, peak - 1 / degree, peak)
    return lax.while_loop(lambda state: (state[1] <= state[2]).any(), bisect, start)[0]


def _newton(x: Array, start: Array, evaluate: _Step, advance: _Step) -> Array:
    """Advance each row's unknown while it moves, then take a last step on the probabilities."""

    def iterate(state: tuple[Array, ...]) -> tuple[Array, ...]:
        unknown = state[1]
        p, slopes = evaluate(unknown)
        mass, slope = _total(p), _total(slopes)
        further, moving = advance(unknown, mass, slope)
        return moving.any(), jnp.where(moving, further, unknown), p, slopes, (mass - 1) / slope

    first: tuple[Array, ...] = (jnp.asarray(True), start, x, x, start)
    *_, p, slopes, step = lax.while_loop(lambda state: state[0], iterate, first)
    return jnp.maximum(p - slopes * step, 0)


def _rounding(x: Array) -> float:
    return 4 * float(jnp.finfo(x.dtype).eps)


def _root(base: Array, degree: Array) -> Array:
    return jnp.exp(jnp.log(base) / degree)
