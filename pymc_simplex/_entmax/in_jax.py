"""The definition of entmax for JAX, by the methods that `kernels.values` explains.

They loop until they converge, which PyTensor can't translate to JAX. Hence this module, which is
imported only when a graph is compiled for JAX.
"""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

type _Step = Callable[..., tuple[Array, Array]]


def with_fixed_alpha(x: Array, alpha: float) -> Array:
    """Apply entmax along the last axis, leaving out whatever this alpha doesn't need."""
    return (_solve_gentle if alpha <= 2 else _solve_steep)(x.T, alpha - 1).T


def with_alpha_by_row(x: Array, alpha: Array) -> Array:
    """Apply entmax along the last axis, on which `alpha` has length 1."""
    x, bend = x.T, jnp.where((alpha >= 1) & (alpha < jnp.inf), alpha - 1, jnp.nan).T
    steep = bend > 1

    def solve_both() -> Array:
        # A row whose bend is NaN holds up no loop.
        gentle = _solve_gentle(x, jnp.where(steep, jnp.nan, bend))
        return jnp.where(steep, _solve_steep(x, jnp.where(steep, bend, jnp.nan)), gentle)

    if x.size < 1000:  # XLA would spend longer on the branch than on the idle solver
        return solve_both().T
    return lax.cond(steep.any(), solve_both, lambda: _solve_gentle(x, bend)).T


# The solvers take transposed arrays: XLA vectorises sums down columns, but not along short rows.
_total = partial(jnp.sum, axis=0, keepdims=True)
_largest = partial(jnp.max, axis=0, keepdims=True, initial=-jnp.inf)
_smallest = partial(jnp.min, axis=0, keepdims=True, initial=jnp.inf)


def _solve_gentle(x: Array, bend: Array | float) -> Array:
    peak = _largest(x)
    polynomial = isinstance(bend, float) and bend in (0.5, 1)

    def evaluate(threshold: Array) -> tuple[Array, Array]:
        lead = x - peak - threshold
        if polynomial:
            base = jnp.maximum(1 + bend * lead, 0)
            return (base, jnp.sign(base)) if bend == 1 else (base * base, base)
        p = jnp.exp(jnp.where(bend == 0, lead, jnp.log1p(jnp.maximum(bend * lead, -1)) / bend))
        return p, jnp.where(p <= 0, 0, p / (1 + bend * lead))

    def advance(threshold: Array, mass: Array, slope: Array) -> tuple[Array, Array]:
        if polynomial:
            step = (mass - 1 if bend == 1 else 2 * (mass - jnp.sqrt(mass))) / slope
        else:
            log_mass = jnp.log(mass)
            step = (
                jnp.where(bend == 0, log_mass, -jnp.expm1(-bend * log_mass) / bend) * mass / slope
            )
        return threshold + step, step > _rounding(x) * (1 + threshold)

    return _newton(x, jnp.zeros_like(peak), evaluate, advance)


def _solve_steep(x: Array, bend: Array | float) -> Array:
    lowest = _lowest_in_support(x, bend)

    def evaluate(least: Array) -> tuple[Array, Array]:
        lead, floor = x - lowest, least**bend
        base = bend * lead + floor
        p = jnp.where(lead > 0, _root(base, bend), least * (lead == 0))
        return p, jnp.where(lead > 0, floor / base * (p / least), lead == 0)

    def advance(least: Array, mass: Array, slope: Array) -> tuple[Array, Array]:
        step = (mass - 1) / slope
        return least - step, (step > _rounding(x)) & (step < least)

    return _newton(x, jnp.ones_like(lowest), evaluate, advance)


def _lowest_in_support(x: Array, bend: Array | float) -> Array:
    def bisect(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        lowest, low, high = state
        cut = low + (high - low) / 2
        fits = _total(jnp.where(x > cut, _root(bend * (x - cut), bend), 0)) < 1
        inside, outside = (low <= high) & fits, (low <= high) & ~fits
        return (
            jnp.where(inside, _smallest(x, where=x >= cut), lowest),
            jnp.where(outside, _smallest(x, where=x > cut), low),
            jnp.where(inside, _largest(x, where=x < cut), high),
        )

    peak = _largest(x)
    peak = jnp.where(jnp.isfinite(peak), peak, jnp.nan)
    start = (peak, peak - 1 / bend, peak)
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


def _root(base: Array, degree: Array | float) -> Array:
    return jnp.exp(jnp.log(base) / degree)
