"""A shorter way through Numba's compiler, which halves the first run of a sampler.

It overrides private methods of Numba's libraries of code, which is why Numba is pinned.
"""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    """The code of a kernel and of all that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        # The whole library is optimised later. This only shrinks what is copied into callers.
        module.data_layout = self._codegen._data_layout
        builder = self._codegen._pass_builder(opt=1)
        for function in module.functions:
            if not function.is_declaration:
                builder.getFunctionPassManager().run(function, builder)


class _LibraryWithoutUnrolling(_Library):
    """For code with hundreds of short loops, where unrolling would triple LLVM's time."""

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        # As in Numba, a first round inlines, so that counts of references cancel before the second.
        first, first_builder = self._codegen._module_pass_manager(opt=0, cost="cheap")
        first.run(self._final_module, first_builder)
        second = builder.getModulePassManager()
        second.add_refprune_pass()
        second.run(self._final_module, builder)


class _LibraryForLinking(_Library):
    """Numba would optimise each function and turn it into machine code, once for each caller.

    Only the copy inside a kernel ever runs, so here that work is left undone.
    """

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


class KernelCompiler(Compiler):
    """Compiles a function that Python can call."""

    library_class = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), function.__qualname__
        )
        self.state.library.enable_object_caching()
        # The compiler makes millions of objects, and each collection would visit all of PyMC's too.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class SamplerCompiler(KernelCompiler):
    """Compiles a kernel that is very large."""

    library_class = _LibraryWithoutUnrolling


class SubroutineCompiler(Compiler):
    """Stops at LLVM's intermediate code."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _LibraryForLinking(codegen, function.__qualname__)
        return super().compile_extra(function)
