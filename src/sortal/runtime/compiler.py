"""Compiles a kernel to an object file, through numba's internals.

numba alone optimises each subroutine three times and makes machine code of it, before doing so
again for each caller. Here it only lowers them, and LLVM sees the whole kernel once.
"""

import copy
import functools
import operator
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from sortal.runtime.entries import entry_module, numba_type
from sortal.runtime.kernels import Kernel, Subroutine
from sortal.runtime.machine_code import ENTRY, Code
from sortal.runtime.plain_numba import options_for
from sortal.runtime.signatures import Signature

_INDEXING = operator.getitem, operator.setitem, len
_size_of = functools.cache(cpu_target.target_context.get_abi_sizeof)


class _Lowered(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Holds a function's code for its callers to link in. It is never run from here."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        _run(module, "sroa", "simplify_cfg")

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Lowering(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _Lowered(state.targetctx.codegen(), state.func_id.func_qualname)
        state.typingctx = copy.copy(context := state.typingctx)
        state.typingctx.resolve_function_type = functools.partial(_call_type, context)
        state.targetctx.get_abi_sizeof = _size_of  # this context is already a copy
        return super().define_pipelines()


def _call_type(context: Any, function: Any, taken: Any, keywords: Any) -> Any:
    """Remembers the types of arithmetic and indexing, for which numba tries every overload."""
    is_plain = all(isinstance(kind, types.Number | types.Boolean) for kind in taken)
    if keywords or not (is_plain or getattr(function, "typing_key", function) in _INDEXING):
        return context.resolve_function_type(function, taken, keywords)
    return _remembered(context, function, tuple(taken))


@functools.cache
def _remembered(context: Any, function: Any, taken: Any) -> Any:
    return context.resolve_function_type(function, taken, {})


@functools.cache
def dispatcher(declared: Subroutine) -> Any:
    options = options_for(declared, no_cpython_wrapper=True)
    return numba.njit(pipeline_class=_Lowering, **options)(declared.__wrapped__)


def compiled(kernel: Kernel, signature: Signature) -> Code:
    with global_compiler_lock:
        taken = tuple(map(numba_type, signature))
        dispatcher(kernel).compile(taken)
        result = dispatcher(kernel).overloads[taken]
        generator = result.target_context.codegen()
        library = _Lowered(generator, ENTRY)
        library.add_ir_module(entry_module(result, signature))
        library.add_linking_library(result.library)
        library.finalize()
        module = library._final_module
        for value in *module.functions, *module.global_variables:
            # The pass that drops needless reference counts knows numba's functions by name.
            if not value.is_declaration and not value.name.startswith((ENTRY, "NRT_")):
                value.linkage = "internal"
        _run(module, "always_inliner", "global_dead_code_eliminate")
        _run(module, "sroa", "instruction_combine", "simplify_cfg", "refprune")
        passes, builder = generator._module_pass_manager()
        passes.run(module, builder)
        values = *module.functions, *module.global_variables
        assert not any(value.name.startswith("numba.dynamic") for value in values)
        needed = [value.name for value in values if value.is_declaration]
        symbols = [name for name in needed if not name.startswith("llvm.")]
        return Code(symbols, generator._tm.emit_object(module))


def _run(module: Any, *names: str) -> None:
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, cpu_target.target_context.codegen()._pass_builder())
