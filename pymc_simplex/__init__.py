"""Probability vectors for PyMC that softmax and the Dirichlet can't give."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads on first use, so that writing a model
# imports neither seaborn nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
