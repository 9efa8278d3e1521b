"""Hamiltonian dynamics at a fixed count, in steps that subdivide where the density is stiff.

A position is a target's vector with log masses y in place of the weights, w = exp(y) / sum(exp(y)).
Two auxiliary terms are added to the density, and neither changes the distribution of the weights.
The first makes the log of the total mass normal. The second gives each y an anchor, which is y plus
normal noise. The anchors stay fixed during a trajectory, so the mass matrix may depend on them, and
in that way it adapts to the current weights.

The subdivision is that of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_simplex._compile.jit import subroutine
from pymc_simplex._sampler.jump_moves.kernels.calls import call

_MOST_ERROR = 1.0
_MOST_HALVINGS = 7


class Dynamics(NamedTuple):
    """What stays fixed during a trajectory.

    Attributes
    ----------
    gradient
        The address of the function that returns the log probability followed by its gradient.
    scales
        The scale of each coordinate. It is zero for those that are held, and for weights of zero.
    anchors, anchor_scale
        A noisy copy of each log mass, and the standard deviation of the noise.
    total_precision
        The precision of the log of the total mass.
    x
        Room for the target's vector.
    """

    gradient: int
    scales: np.ndarray
    anchors: np.ndarray
    anchor_scale: float
    total_precision: float
    x: np.ndarray


class Phase(NamedTuple):
    """A point of a trajectory. Momenta have unit variance, and `log_density` has one entry."""

    position: np.ndarray
    momentum: np.ndarray
    gradient: np.ndarray
    log_density: np.ndarray


@subroutine
def empty_phase(size: int) -> Phase:
    """Make room for a point with `size` coordinates."""
    return Phase(np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(1))


@subroutine
def copy_phase(source: Phase, phase: Phase) -> None:
    """Overwrite `phase`."""
    for i in range(len(source.position)):
        phase.position[i] = source.position[i]
        phase.momentum[i] = source.momentum[i]
        phase.gradient[i] = source.gradient[i]
    phase.log_density[0] = source.log_density[0]


@subroutine
def energy(phase: Phase) -> float:
    """Return the Hamiltonian."""
    squares = 0.0
    for momentum in phase.momentum:
        squares += momentum * momentum
    return 0.5 * squares - phase.log_density[0]


@subroutine
def write_vector(dynamics: Dynamics, position: np.ndarray) -> float:
    """Put the target's vector at a position in `dynamics.x`, and return the total mass."""
    x, size, total = dynamics.x, len(dynamics.anchors), 0.0
    for k in range(size):
        x[k] = math.exp(position[k]) if dynamics.scales[k] > 0 else 0.0
        total += x[k]
    for k in range(size):
        x[k] /= total
    for i in range(size, len(x)):
        x[i] = position[i]
    return total


@subroutine
def evaluate(dynamics: Dynamics, phase: Phase) -> None:
    """Fill in the log density and its gradient at the phase's position."""
    address, scales, anchors, anchor_scale, total_precision, x = dynamics
    position, _, gradient, log_density = phase
    log_total = math.log(write_vector(dynamics, position))
    values = call(address, x)
    for i in range(len(x)):
        gradient[i] = values[1 + i] if scales[i] > 0 else 0.0
    # The Jacobian from the log masses to the weights and the log total is the product of weights.
    logp, common = values[0] - 0.5 * total_precision * log_total**2, total_precision * log_total
    for k in range(len(anchors)):
        if scales[k] > 0:
            logp += math.log(x[k]) - 0.5 * ((position[k] - anchors[k]) / anchor_scale) ** 2
            common += 1 + x[k] * gradient[k]
    for k in range(len(anchors)):
        if scales[k] > 0:
            from_anchor = (anchors[k] - position[k]) / anchor_scale**2
            gradient[k] = 1 + x[k] * (gradient[k] - common) + from_anchor
    log_density[0] = logp


@subroutine
def _leapfrogs(dynamics: Dynamics, start: Phase, length: float, steps: int, end: Phase) -> float:
    """Cover `length` in so many steps, and return the absolute change in energy."""
    copy_phase(start, end)
    scales, step = dynamics.scales, length / steps
    position, momentum, gradient, log_density = end
    for _ in range(steps):
        for i in range(len(position)):
            momentum[i] += 0.5 * step * scales[i] * gradient[i]
            position[i] += step * scales[i] * momentum[i]
            if not math.isfinite(position[i]):
                return np.inf
        evaluate(dynamics, end)
        if not math.isfinite(log_density[0]):
            return np.inf
        for i in range(len(position)):
            momentum[i] += 0.5 * step * scales[i] * gradient[i]
    error = abs(energy(end) - energy(start))
    return error if math.isfinite(error) else np.inf


@subroutine
def advance(
    dynamics: Dynamics, start: Phase, length: float, end: Phase, spare: Phase
) -> tuple[bool, float, float, int]:
    """Cover `length` in the fewest of 1, 2, 4, ... leapfrog steps that keep the energy.

    Returns whether the way back would take as many steps, the energy errors of the first and the
    last attempt, and the number of gradients.
    """
    steps: Any = np.int64(1)  # for a literal, Numba would compile the callee a second time
    first_error = error = _leapfrogs(dynamics, start, length, steps, end)
    while error > _MOST_ERROR and steps < 2**_MOST_HALVINGS:
        steps *= 2
        error = _leapfrogs(dynamics, start, length, steps, end)
    gradients, is_reversible = 2 * steps - 1, error < np.inf
    while is_reversible and steps > 1:
        steps //= 2
        gradients += steps
        is_reversible = _leapfrogs(dynamics, end, -length, steps, spare) > _MOST_ERROR
    return is_reversible, first_error, error, gradients
