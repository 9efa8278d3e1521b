"""Three overlapping clusters whose parameters are known, so that the right effects are too."""

import numpy as np
import pandas as pd
from scipy import stats

from tests.summaries.trees import estimator_tree

CENTRES = np.array([[0.0, 0.0], [3.0, 0.0], [1.5, 2.0]])
SHARES = np.array([0.5, 0.3, 0.2])


def known_fit(points, centres=CENTRES, shares=SHARES, sample_weight=None):
    """Make a tree in which every draw has the true parameters."""
    draws = (np.array([x] * 400, float) for x in (shares, centres, np.ones(len(shares))))
    return estimator_tree("spherical", pd.DataFrame(points), *draws, sample_weight)


def sample(size, rng):
    """Return the classes and the points."""
    classes = rng.choice(3, size, p=SHARES)
    return classes, rng.normal(CENTRES[classes])


def likelihoods(points):
    return stats.norm.pdf(points[:, None], CENTRES).prod(axis=2)


def mean_and_sd(draws):
    return draws.mean(("chain", "draw")).values, draws.std(("chain", "draw")).values


def assert_within_error(draws, truth):
    mean, sd = mean_and_sd(draws)
    assert (abs(mean - truth) <= 4 * sd).all(), f"{mean} +- {sd} is not {truth}"
