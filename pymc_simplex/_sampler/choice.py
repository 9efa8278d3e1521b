"""Which step methods `pm.sample` picks for a model that uses this package.

In order of preference, a variable goes to a compiled step that is exact for it, to NUTS with jump
moves if the model has `SparseWeights`, or to whatever PyMC would have picked.
"""

import warnings
from functools import partial
from typing import Any

import pymc as pm
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep, flatten_steps
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.jump_moves import JumpMoves
from pymc_simplex._weights import is_sparse_weights
from pymc_simplex._weights.frames import calling_model, sample_arguments

_COMPILED_STEPS: list[Any] = []


def register_compiled_step[S: type[BlockedStep]](step_class: S) -> S:
    """Have `pm.sample` pick a step for the variables that it claims.

    The class is built as ``step_class(vars, model=..., **options)``, and has these static methods:

    - ``claims(model)`` returns the set of free random variables that it samples exactly.
    - ``hard_for_nuts(model)`` is optional. It maps each variable that NUTS alone would sample badly
      to its mixture's weights. Users are warned of those that get neither the step nor jumps.
    """
    _COMPILED_STEPS.append(step_class)
    step_class.competence = staticmethod(partial(_competence, step_class))
    STEP_METHODS.append(step_class)
    return step_class


class Nuts(BlockedStep):
    """Stands in for PyMC's NUTS, and adds jump moves to it."""

    name = "nuts"  # so that `target_accept` reaches it

    def __new__(cls, vars: list[TensorVariable], model: pm.Model, **options: Any) -> CompoundStep:
        given = {step.weights for step in _given_steps() if isinstance(step, JumpMoves)}
        jumps = [
            JumpMoves(rv, model=model, compile_kwargs=options["compile_kwargs"])
            for rv in map(model.values_to_rvs.get, vars)
            if _can_jump(rv) and rv not in given
        ]
        return CompoundStep([pm.NUTS(vars, model=model, **options), *jumps])

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        return _competence(Nuts, var, has_grad)


def _competence(step_class: type, var: TensorVariable, has_grad: bool) -> Competence:
    model = calling_model(lambda model: var in model.rvs_to_values)
    if model is None and is_sparse_weights(var):
        raise RuntimeError(
            f"pymc_simplex cannot choose a sampler for {var.name} under PyMC {pm.__version__}. "
            f"Pass step=[ps.JumpMoves({var.name}), pm.NUTS()] to pm.sample, or "
            "step=ps.GaussianSplitMerge() for a mixture of GaussianComponents"
        )
    if model is None or not _uses_package(model):
        return Competence.INCOMPATIBLE
    is_chosen = _choose(model, var, has_grad, warn=step_class is Nuts) is step_class
    return Competence.IDEAL if is_chosen else Competence.INCOMPATIBLE


def _choose(model: pm.Model, var: TensorVariable, has_grad: bool, warn: bool) -> type | None:
    """Return the step class for a variable, or `None` to leave the choice to PyMC."""
    arguments = sample_arguments()
    named_sampler = arguments.get("nuts_sampler")
    compiled = _COMPILED_STEPS if named_sampler in (None, "pymc") else []
    claimed = {rv: step_class for step_class in compiled for rv in step_class.claims(model)}
    if var in claimed:
        if claimed.keys() >= set(model.free_RVs):
            # No step is left that would take `target_accept`, and PyMC refuses unused options.
            arguments.get("kwargs", {}).pop("nuts", None)
        return claimed[var]

    hard = {rv: w for rv, w in _hard_for_nuts(model).items() if rv not in claimed}
    jumping = [] if named_sampler else [w for w in hard.values() if _can_jump(w)]
    has_jumps = jumping or any(isinstance(step, JumpMoves) for step in _given_steps())
    if warn and var in hard and not (has_jumps and _can_jump(hard[var])):
        warnings.warn(
            f"NUTS alone will sample {var.name}, and with several features it often stays with "
            "the wrong clusters. Moves between them need SparseWeights and no nuts_sampler; "
            "for a fixed number of components, give it count=pm.DiracDelta.dist(K)",
            stacklevel=8,  # the caller of pm.sample
        )
    return Nuts if jumping and has_grad else None


def _uses_package(model: pm.Model) -> bool:
    kinds = set(map(type, model.rvs_to_transforms.values()))
    return any(kind.__module__.startswith("pymc_simplex.") for kind in kinds)


def _can_jump(rv: TensorVariable) -> bool:
    return is_sparse_weights(rv) and rv.ndim == 1


def _hard_for_nuts(model: pm.Model) -> dict[TensorVariable, TensorVariable]:
    finders = [step.hard_for_nuts for step in _COMPILED_STEPS if hasattr(step, "hard_for_nuts")]
    return {rv: weights for find in finders for rv, weights in find(model).items()}


def _given_steps() -> list[BlockedStep]:
    """Return the steps that the user passed to `pm.sample`."""
    steps = sample_arguments().get("step") or []
    return flatten_steps(CompoundStep(steps if isinstance(steps, list | tuple) else [steps]))


STEP_METHODS.append(Nuts)
