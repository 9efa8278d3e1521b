"""All that the package reads from PyMC's stack frames.

PyMC does not tell a step method's `competence` which model it is working on, nor a distribution
what its density is wanted for. These functions look at the callers. They rely on public names only,
change nothing, and never raise.
"""

import inspect
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import pymc as pm
from pymc.model.core import BaseModel


def _callers() -> Iterator[FrameType]:
    """Yield the frames of the stack from the innermost outwards."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        yield frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _pymc_frame(function: str) -> FrameType | None:
    frames = (frame for frame in _callers() if frame.f_code.co_name == function)
    return next((frame for frame in frames if _module_of(frame).startswith("pymc.")), None)


def calling_model(is_wanted: Callable[[pm.Model], bool]) -> pm.Model | None:
    """Return the innermost wanted model that a caller holds, under whatever name."""
    for frame in _callers():
        for value in list(frame.f_locals.values()):
            # `isinstance` would run the code of any proxy object that a caller happens to hold.
            if issubclass(type(value), BaseModel) and is_wanted(value):
                return value
    return None


def sample_arguments() -> dict[str, Any]:
    """Return the arguments of the `pm.sample` in progress, or none if there is no such call."""
    frame = _pymc_frame("sample")
    return dict(frame.f_locals) if frame else {}


def approximation_in_progress() -> str | None:
    """Name the approximation that PyMC is building, unless it only serves to start NUTS."""
    if _pymc_frame("init_nuts"):
        return None
    if _pymc_frame("find_MAP"):
        return "pm.find_MAP"
    if any(_module_of(frame).startswith("pymc.variational") for frame in _callers()):
        return "pm.fit"
    return None
