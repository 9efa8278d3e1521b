"""What `SparseMixture` computes its likelihood with."""

from pymc_simplex._mixture import entrywise  # noqa: F401 (it registers a rewrite)
