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
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.jump_moves import JumpMoves, NutsWithJumps, can_jump
from pymc_simplex._weights import is_sparse_weights
from pymc_simplex._weights.call_stack import calling_model, sample_arguments

_COMPILED_STEPS: list[Any] = []
# Any other option for NUTS is one that only PyMC's own has.
_SHARED_OPTIONS = {"target_accept", "max_treedepth", "initial_point", "compile_kwargs"}


def register_compiled_step[S: type[BlockedStep]](step_class: S) -> S:
    """Have `pm.sample` pick a step for the variables that it claims.

    The class is built as ``step_class(vars, model=..., **options)``, and has these static methods:

    - ``claims(model)`` returns the set of free random variables that it samples exactly.
    - ``hard_for_nuts(model)`` is optional. It maps each variable that NUTS alone would sample badly
      to its mixture's weights. Users are warned of those that get neither the step nor jumps.
    - ``advice(model)`` is optional. It maps variables to a warning that holds for any sampler.
    """
    _COMPILED_STEPS.append(step_class)
    step_class.competence = staticmethod(partial(_competence, step_class))
    STEP_METHODS.append(step_class)
    return step_class


class Nuts(BlockedStep):
    """Stands in for PyMC's NUTS, under its name so that `target_accept` and `nuts=` reach it."""

    name = "nuts"

    def __new__(cls, vars: list[TensorVariable], model: pm.Model, **options: Any) -> Any:
        rvs = list(map(model.values_to_rvs.get, vars))
        claimed = _claims(model)
        if claimed.keys() >= set(rvs):  # These steps have no use for the options of NUTS.
            shared = {key: options[key] for key in ("initial_point", "compile_kwargs")}
            steps = [
                step([rv for rv in rvs if claimed[rv] is step], model=model, **shared)
                for step in dict.fromkeys(map(claimed.__getitem__, rvs))
            ]
            return CompoundStep(steps) if steps[1:] else steps[0]
        weights = list(filter(can_jump, rvs))
        given = _weights_with_given_jumps()
        without_jumps = [rv for rv in weights if rv not in given]
        if weights and options.keys() <= _SHARED_OPTIONS:
            if not without_jumps:
                options["moves"] = 0
            return NutsWithJumps(vars, model=model, **options)
        compile_kwargs = options["compile_kwargs"]
        jumps = [JumpMoves(rv, model=model, compile_kwargs=compile_kwargs) for rv in without_jumps]
        return CompoundStep([pm.NUTS(vars, model=model, **options), *jumps])

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        return _competence(Nuts, var, has_grad)


def _competence(step_class: type, var: TensorVariable, has_grad: bool) -> Competence:
    model = calling_model(lambda model: var in model.rvs_to_values)
    if model is None and is_sparse_weights(var):
        raise RuntimeError(
            f"pymc_simplex cannot choose a sampler for {var.name} under PyMC {pm.__version__}. "
            "Pass step=ps.NutsWithJumps() to pm.sample, or "
            "step=ps.GaussianSplitMerge() for a mixture of GaussianComponents, and "
            "step=ps.TableSplitMerge() for one of TableComponents"
        )
    if model is None or not _uses_package(model):
        return Competence.INCOMPATIBLE
    is_chosen = _choose(model, var, has_grad, warn=step_class is Nuts) is step_class
    return Competence.IDEAL if is_chosen else Competence.INCOMPATIBLE


def _choose(model: pm.Model, var: TensorVariable, has_grad: bool, warn: bool) -> type | None:
    """Return the step class for a variable, or `None` to leave the choice to PyMC."""
    arguments = sample_arguments()
    named_sampler = arguments.get("nuts_sampler")
    claimed = _claims(model) if named_sampler in (None, "pymc") else {}
    if var in claimed:
        # PyMC refuses `target_accept` unless some step is named "nuts".
        options = arguments.get("kwargs", {})
        needs_stand_in = "nuts" in options and claimed.keys() >= set(model.free_RVs)
        return Nuts if needs_stand_in and claimed[var].name not in options else claimed[var]

    given = _weights_with_given_jumps()
    if not all(rv in model.rvs_to_values for rv in given):
        raise ValueError("JumpMoves was made for another model; a copy needs a step of its own")
    unclaimed = [] if named_sampler else [rv for rv in model.free_RVs if rv not in claimed]
    jumping = list(filter(can_jump, unclaimed))
    for step in _COMPILED_STEPS:
        if warn and hasattr(step, "advice") and (advice := step.advice(model).get(var)):
            warnings.warn(advice, stacklevel=8)
    hard = _hard_for_nuts(model) if warn else {}
    if var in hard and not any(rv in jumping + given for rv in ancestors([hard[var]])):
        warnings.warn(
            f"NUTS alone will sample {var.name}, and with several features it often stays with "
            "the wrong clusters. Moves between them need SparseWeights and no nuts_sampler; "
            "for a fixed number of components, give it count=pm.DiracDelta.dist(K)",
            stacklevel=8,  # the caller of pm.sample
        )
    return Nuts if jumping and has_grad else None


def _claims(model: pm.Model) -> dict[TensorVariable, Any]:
    return {rv: step_class for step_class in _COMPILED_STEPS for rv in step_class.claims(model)}


def _uses_package(model: pm.Model) -> bool:
    kinds = set(map(type, model.rvs_to_transforms.values()))
    return any(kind.__module__.startswith("pymc_simplex.") for kind in kinds)


def _hard_for_nuts(model: pm.Model) -> dict[TensorVariable, TensorVariable]:
    finders = [step.hard_for_nuts for step in _COMPILED_STEPS if hasattr(step, "hard_for_nuts")]
    return {rv: weights for find in finders for rv, weights in find(model).items()}


def _weights_with_given_jumps() -> list[TensorVariable]:
    """Return the weights for which the user passed `JumpMoves` to `pm.sample`."""
    given = sample_arguments().get("step") or []
    steps = flatten_steps(CompoundStep(given if isinstance(given, list | tuple) else [given]))
    return [step.weights for step in steps if isinstance(step, JumpMoves)]


STEP_METHODS.append(Nuts)
