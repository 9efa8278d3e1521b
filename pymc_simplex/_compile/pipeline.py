"""A shorter way through Numba's compiler, for functions that only kernels call.

Numba optimises a function together with copies of all that it calls, and turns the whole into
machine code. It then does so again for each caller, up to the kernel, which takes most of the time
of a first run. Only the kernel's own copy ever runs, so here the rest is left undone.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LibraryForLinking(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        # Numba's last step is `codegen.set_env`, which would write into the machine code.
        return self if self._finalized else self._codegen

    def set_env(self, name: str, environment: Any) -> None:
        pass


class SubroutineCompiler(Compiler):
    """Stops at LLVM's intermediate code."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _LibraryForLinking(codegen, function.__qualname__)
        return super().compile_extra(function)
