"""Finding the centre, width, bounds and kinks of a noise from its curves alone.

A density can have a kink only where its graph changes branch, so the graph's comparisons are
collected, and bisection finds where each one flips. Without those points, triangular noise and
mixtures with a kink or a narrow second mode can't be tabulated, and a truncated Laplace noise
misses the promised accuracy.

The result lists the *breakpoints*, such as kinks and centres, at which a quadrature should start.
"""

from typing import NamedTuple, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.scalar import GE, GT, LE, LT, Abs, Clip, Maximum, Minimum, Sign
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.noise.curves import Curve, Curves

# How far from the median, in widths, a branch is looked for, and a density's end. Further out, a
# density is zero only through underflow, unless a branch says so.
_BRANCH_RANGE, _SUPPORT_RANGE = 1e6, 200
_BRANCHING = (LT, LE, GT, GE, Maximum, Minimum, Clip, Abs, Sign)


class Survey(NamedTuple):
    """Each field has the axes of the noise's batch. The last two have one more, in front."""

    median: TensorVariable
    width: TensorVariable
    lower: TensorVariable
    upper: TensorVariable
    #: The length in u of a race's first panels.
    reach: TensorVariable
    breakpoints: TensorVariable
    #: How far an anchor may lie from each breakpoint: zero at a kink.
    radii: TensorVariable

    def without_repeats(self) -> Self:
        """Sort constant breakpoints, and keep the smallest radius of those that always coincide."""
        order = np.lexsort((self.radii.data, self.breakpoints.data), axis=0)
        breakpoints, radii = (
            np.take_along_axis(t.data, order, 0) for t in (self.breakpoints, self.radii)
        )
        gaps = np.diff(breakpoints, axis=0, prepend=-np.inf) > 1e-14 * self.width.data
        starts = np.flatnonzero(gaps.reshape(len(breakpoints), -1).any(axis=1))
        radii = np.minimum.reduceat(radii, starts, axis=0)
        return self._replace(breakpoints=pt.constant(breakpoints[starts]), radii=pt.constant(radii))


def survey(curves: Curves) -> Survey:
    """Survey a noise. The result has no derivatives."""
    zeros = pt.zeros_like(curves.valid, dtype="float64")
    levels = pt.shape_padright(np.log([0.25, 0.5, 0.75]), zeros.ndim)
    far = pt.full_like(levels, 1e100) + zeros
    quartiles = _bisect(lambda value: curves.log_cdf(value) >= levels, far, -far)
    median, width = quartiles[1], quartiles[2] - quartiles[0]

    def tests(value: TensorVariable) -> list[TensorVariable]:
        """Tell where there is density, and which way each of the curves' branches goes."""
        has_density = curves.log_pdf(value) > -np.inf
        return [has_density, *_branches(curves.log_pdf, value), *_branches(curves.log_cdf, value)]

    def readings(value: TensorVariable) -> TensorVariable:
        """Apply each test to its own pair of values, one on each side of the median."""
        return pt.concatenate([test[2 * i : 2 * i + 2] for i, test in enumerate(tests(value))])

    def column(values: np.ndarray) -> TensorVariable:
        return pt.shape_padright(values.ravel(), zeros.ndim)

    count, kinks = len(tests(far)), 1 + len(_branches(curves.log_pdf, far))
    ranges = np.outer([_SUPPORT_RANGE] + [_BRANCH_RANGE] * (count - 1), [-1.0, 1.0])
    ends = median + column(ranges) * width
    starts = median + pt.zeros_like(ends)
    central = readings(starts)
    flips = _bisect(lambda value: pt.eq(readings(value), central), starts, ends)
    found = abs(flips - median) < 0.999 * abs(ends - median)
    # The density's branches may be kinks. The CDF's pick a stable formula, often about a mode.
    is_kink = found & column(np.arange(2 * count) < 2 * kinks)
    breakpoints = pt.concatenate([median[None], pt.where(found, flips, median)])
    radii = pt.where(pt.concatenate([pt.zeros_like(is_kink[:1]), is_kink]), 0, 2 * width)
    lower, upper = pt.where(found[0], flips[0], -np.inf), pt.where(found[1], flips[1], np.inf)
    return Survey(median, width, lower, upper, zeros + 2.5, breakpoints, radii)


def _bisect(holds: Curve, inside: TensorVariable, outside: TensorVariable) -> TensorVariable:
    """Find where `holds` stops holding, to the last bit, by halving the exponent's range first."""

    def halve(inside: TensorVariable, outside: TensorVariable) -> list[TensorVariable]:
        small = pt.maximum(pt.minimum(abs(inside), abs(outside)), 1e-200)
        large = pt.maximum(abs(inside), abs(outside))
        geometric = pt.sign(inside + outside) * pt.sqrt(small) * pt.sqrt(large)
        middle = pt.where(large > 2 * small, geometric, (inside + outside) / 2)
        middle = pt.where(pt.sign(inside) * pt.sign(outside) < 0, 0, middle)
        is_inside = holds(middle)
        return [pt.where(is_inside, middle, inside), pt.where(is_inside, outside, middle)]

    steps = pytensor.scan(halve, outputs_info=[inside, outside], n_steps=66, return_updates=False)
    inside, outside = steps[0][-1], steps[1][-1]
    return frozen(pt.where(abs(inside) < abs(outside), inside, outside))


def _branches(curve: Curve, value: TensorVariable) -> list[TensorVariable]:
    """List the distinct comparisons, depending on `value`, at which a curve changes formula."""
    tests: list[TensorVariable] = []
    for variable in ancestors([curve(value)], blockers=[value]):
        node = variable.owner
        if variable is value or not node or not isinstance(node.op, Elemwise):
            continue
        if value not in ancestors([variable], blockers=[value]):
            continue
        first, *others = node.inputs
        if not isinstance(node.op.scalar_op, _BRANCHING):
            continue
        for threshold in others or [0]:
            for test in _components(first > threshold, value.ndim):
                if not any(equal_computations([test], [known]) for known in tests):
                    tests.append(test)
    return tests


def _components(test: TensorVariable, ndim: int) -> list[TensorVariable]:
    """Split a comparison along the axis that a mixture adds for its components."""
    if test.ndim == ndim:
        return [test]
    return [test[..., i] for i in range(test.type.shape[-1] or 0)] if test.ndim == ndim + 1 else []
