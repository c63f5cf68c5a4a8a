"""Compiling a function that only compiled code calls.

Numba optimises each function and turns it into machine code, and does both again in each of its callers.
Here a function stays as LLVM's text, so that the work is done once, in the entry point that holds it all.
This overrides private methods of Numba's library of code.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedOnly(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Left to the caller."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class InnerCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = _LinkedOnly(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers find the code by a built-in function that stands for it. Any new one will do.
        handle = object().__dir__
        state.targetctx.insert_user_function(handle, result.fndesc, [state.library])
        return result._replace(entry_point=handle)
