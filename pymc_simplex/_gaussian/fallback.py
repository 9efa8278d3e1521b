"""What `pm.sample` picks for `GaussianComponents` when the compiled moves would not be exact."""

import warnings
from typing import Any

import pymc as pm
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pytensor.tensor import TensorVariable

from pymc_simplex._gaussian.components import Standardise
from pymc_simplex._gaussian.recognition import gaussian_mixtures
from pymc_simplex._gaussian.request import current_request
from pymc_simplex._jump_moves import JumpMoves
from pymc_simplex._sparse_weights import SparseWeightsRV


class NutsWithJumps(BlockedStep):
    """Stands in for NUTS, which in several features stays with the first clusters it finds."""

    name = "nuts"  # so that `target_accept` reaches it

    def __new__(cls, vars: list[TensorVariable], model: pm.Model, **options: Any) -> CompoundStep:
        jumps = [
            JumpMoves(rv, model=model, compile_kwargs=options["compile_kwargs"])
            for rv in map(model.values_to_rvs.get, vars)
            if _can_jump(rv)
        ]
        return CompoundStep([pm.NUTS(vars, model=model, **options), *jumps])

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        """Claim whatever NUTS would, if it is left with such a mixture."""
        request = current_request()
        if not (request and has_grad) or any(isinstance(s, JumpMoves) for s in request.steps):
            return Competence.INCOMPATIBLE
        model = request.model
        means = {rv for rv in model.free_RVs if _has_clusters_in_several_features(model, rv)}
        claimed = {rv for mixture in gaussian_mixtures(model) for rv in mixture.variables}
        if var in claimed or means <= claimed:
            return Competence.INCOMPATIBLE
        if not request.is_external and any(map(_can_jump, set(model.free_RVs) - claimed)):
            return Competence.IDEAL
        if var in means:
            warnings.warn(
                f"NUTS alone will sample {var.name}, and with several features it often stays with "
                "the wrong clusters. Moves between them need SparseWeights and PyMC's own sampler; "
                "for a fixed number of components, give it count=pm.DiracDelta.dist(K)",
                stacklevel=6,  # the caller of pm.sample
            )
        return Competence.INCOMPATIBLE


def _can_jump(rv: TensorVariable) -> bool:
    return isinstance(rv.owner.op, SparseWeightsRV) and rv.ndim == 1


def _has_clusters_in_several_features(model: pm.Model, rv: TensorVariable) -> bool:
    is_mean = isinstance(model.rvs_to_transforms[rv], Standardise)
    return is_mean and rv.ndim == 2 and min(rv.type.shape) > 1


STEP_METHODS.append(NutsWithJumps)
