"""Probability vectors for PyMC that softmax and the Dirichlet can't give."""

import lazy_loader

# Any model of ours, even an unpickled one, needs `pm.sample` to know our step methods.
from pymc_simplex._sampler import choice as _choice  # noqa: F401

# The public names are listed in __init__.pyi. Each loads on first use, so that writing a model
# imports neither seaborn nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
