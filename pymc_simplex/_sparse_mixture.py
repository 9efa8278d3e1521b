"""`SparseMixture`: a mixture whose weights may be exactly zero."""

from pymc.distributions.mixture import Mixture, MixtureRV


class SparseMixtureRV(MixtureRV):
    _print_name = ("SparseMixture", "\\operatorname{SparseMixture}")


class SparseMixture(Mixture):
    """A mixture whose weights may be exactly zero."""

    rv_type = SparseMixtureRV
    rv_op = SparseMixtureRV.rv_op
