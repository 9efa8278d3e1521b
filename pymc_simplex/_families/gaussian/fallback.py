"""What `pm.sample` picks for `GaussianComponents` when the compiled moves would not be exact."""

import warnings
from typing import Any

import pymc as pm
from pymc.distributions.mixture import MixtureRV
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pytensor.tensor import TensorVariable

from pymc_simplex._families.gaussian.components import Standardise
from pymc_simplex._families.gaussian.recognition import feeding, gaussian_mixtures
from pymc_simplex._families.gaussian.step import GaussianSplitMerge
from pymc_simplex._sampler.jump_moves import JumpMoves
from pymc_simplex._sampler.request import current_request
from pymc_simplex._weights import is_sparse_weights


class NutsWithJumps(BlockedStep):
    """Stands in for NUTS, which in several features stays with the first clusters it finds."""

    name = "nuts"  # so that `target_accept` reaches it

    def __new__(cls, vars: list[TensorVariable], model: pm.Model, **options: Any) -> CompoundStep:
        weights = dict.fromkeys(filter(_can_jump, _hard_mixtures(model).values()))
        jumps = [
            JumpMoves(w, model=model, compile_kwargs=options["compile_kwargs"]) for w in weights
        ]
        return CompoundStep([pm.NUTS(vars, model=model, **options), *jumps])

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        """Claim what NUTS would, if it is left with such a mixture."""
        request = current_request()
        if not (request and has_grad) or any(isinstance(s, JumpMoves) for s in request.steps):
            return Competence.INCOMPATIBLE
        hard = _hard_mixtures(request.model)
        if not hard or GaussianSplitMerge.competence(var, has_grad) == Competence.IDEAL:
            return Competence.INCOMPATIBLE
        jumps = {mean: not request.is_external and _can_jump(w) for mean, w in hard.items()}
        if not jumps.get(var, True):
            warnings.warn(
                f"NUTS alone will sample {var.name}, and with several features it often stays with "
                "the wrong clusters. Moves between them need SparseWeights and PyMC's own sampler; "
                "for a fixed number of components, give it count=pm.DiracDelta.dist(K)",
                stacklevel=6,  # the caller of pm.sample
            )
        return Competence.IDEAL if any(jumps.values()) else Competence.INCOMPATIBLE


def _hard_mixtures(model: pm.Model) -> dict[TensorVariable, TensorVariable]:
    """Map the means of each such mixture that `GaussianSplitMerge` leaves alone to its weights."""
    claimed = {mixture.mean for mixture in gaussian_mixtures(model)}
    return {
        mean: rv.owner.inputs[1]
        for rv in model.observed_RVs
        if isinstance(rv.owner.op, MixtureRV)
        for mean in feeding(model, rv.owner.inputs[2:]) - claimed
        if _has_clusters_in_several_features(model, mean)
    }


def _can_jump(w: TensorVariable) -> bool:
    return is_sparse_weights(w) and w.ndim == 1


def _has_clusters_in_several_features(model: pm.Model, rv: TensorVariable) -> bool:
    is_mean = isinstance(model.rvs_to_transforms[rv], Standardise)
    return is_mean and rv.ndim == 2 and min(rv.type.shape) > 1


STEP_METHODS.append(NutsWithJumps)
