"""How kernels are compiled and cached."""

import hashlib
import re
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from numba.extending import overload_method, register_jitable
from pytensor import config

from pymc_simplex._compile.pipeline import KernelCompiler, SamplerCompiler, SubroutineCompiler

# Spelled out because a kernel would otherwise inherit the flags of whichever graph compiled it
# first. Fusing multiply-adds is the one liberty that keeps NaN, infinity and the order of sums.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy"}
_KERNEL = {"cache": True, "nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
_SUBROUTINE = {"pipeline_class": SubroutineCompiler, **_OPTIONS}
# Inlining would be inherited too, and a function compiles again for callers with other flags.
_NONALLOCATING = {"_nrt": False, "forceinline": False, **_SUBROUTINE}


@cache
def fingerprint(module: str) -> str:
    """Hash a module's source together with that of the package's modules that it imports."""
    path = Path(__file__).parents[2].joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    source = file.read_text(encoding="utf-8")
    imported = re.findall(r"^from (pymc_simplex\.[\w.]+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(fingerprint, imported)]).encode()).hexdigest()


def kernel[F: Callable[..., Any]](function: F, compiler: type = KernelCompiler) -> F:
    """Compile `function` on its first call, and keep the machine code beside PyTensor's.

    Numba files its cache under the function's name and watches only the function's own file. With
    a fingerprint in the name, a change to anything that the kernel calls retires the old code too.
    """
    function.__qualname__ += "_" + fingerprint(function.__module__)[:12]
    # That folder is writable wherever PyMC works. Numba reads this setting only when it decorates.
    chosen = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = chosen or str(config.base_compiledir / "pymc_simplex")
    try:
        return cast(F, numba.njit(pipeline_class=compiler, **_KERNEL)(function))
    finally:
        numba.config.CACHE_DIR = chosen


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Let kernels call `function`, which compiles faster for having no entry from Python."""
    return cast(F, register_jitable(**_SUBROUTINE)(function))


def inline[F: Callable[..., Any]](function: F) -> F:
    """Make a `subroutine` that is copied into its callers, as suits the body of a hot loop."""
    return cast(F, register_jitable(forceinline=True, **_SUBROUTINE)(function))


def nonallocating[F: Callable[..., Any]](function: F) -> F:
    """Make a `subroutine` that allocates nothing, and so need not count references to arrays."""
    return cast(F, register_jitable(**_NONALLOCATING)(function))


def kernel_for(module: str, function: Any) -> Any:
    """Make a `kernel` of a sampler that serves many types, for those that `module` defines.

    The fingerprint follows imports, and such a function does not import the code that it calls.
    """
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__module__ = module
    return kernel(copy, SamplerCompiler)


def method[F: Callable[..., Any]](prototype: F) -> F:
    """Let kernels call the method of this name on any `NamedTuple` that has it."""
    name = prototype.__name__

    @overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=_NONALLOCATING)
    @wraps(prototype)
    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name, prototype)

    return prototype
