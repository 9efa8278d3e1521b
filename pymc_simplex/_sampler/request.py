"""What `pm.sample` was asked for. It asks a step about a variable, and passes none of that on."""

import traceback
from typing import NamedTuple

import pymc as pm
from pymc.sampling.mcmc import assign_step_methods
from pymc.step_methods.compound import BlockedStep, CompoundStep, flatten_steps


class Request(NamedTuple):
    """The model, the steps that the user gave, and whether another library's NUTS was named."""

    model: pm.Model
    steps: list[BlockedStep]
    is_external: bool


def current_request() -> Request | None:
    """Read the request from the frames that are assigning step methods, if any are."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is assign_step_methods.__code__ and frame.f_back:
            is_external = frame.f_back.f_locals.get("nuts_sampler") not in (None, "pymc")
            steps = flatten_steps(CompoundStep(frame.f_locals["provided_steps"]))
            return Request(frame.f_locals["model"], steps, is_external)
    return None
