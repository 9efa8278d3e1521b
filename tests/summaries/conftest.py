import pytest

from tests.summaries.trees import blobs, joint_densities


@pytest.fixture(scope="session")
def fit():
    fit = blobs()
    fit.joint = joint_densities(fit, fit.y)
    return fit
