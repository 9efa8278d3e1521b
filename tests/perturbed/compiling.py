"""Running graphs without the wait for a compiler, and differentiating functions numerically."""

import numpy as np
import pytensor
import pytest


def slow(*arguments):
    """Mark one case of a parametrized test as slow."""
    return pytest.param(*arguments, marks=pytest.mark.slow)


def quick(inputs, outputs):
    function = pytensor.function(inputs, outputs, mode="FAST_COMPILE")
    return np.errstate(all="ignore")(function)


def value(graph):
    return quick([], graph)()


def differences(function, at, step=1e-5):
    """Return central differences, with the axes of `at` first."""
    at = np.asarray(at, float)
    steps = step * np.eye(at.size).reshape(-1, *at.shape)
    slopes = np.array([(function(at + h) - function(at - h)) / (2 * step) for h in steps])
    return slopes.reshape(at.shape + slopes.shape[1:])
