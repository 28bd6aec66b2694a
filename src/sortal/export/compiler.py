"""Compiles the entry kernel to a WebAssembly object, with numba and llvmlite alone.

It runs as a program, since numba must not optimise for this machine or read its cache. It reads
the pickled type of the model's values from standard input, and writes to standard output.
"""

from __future__ import annotations

import pickle
import re
import sys
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types

from sortal.export import maths
from sortal.export.entry import CALLS, answer
from sortal.export.layout import HEAP, HEAP_POINTER, ROOT, read
from sortal.export.linking import MOST_BYTES, VERSION

_TRIPLE = "wasm32-unknown-unknown"
_FEATURES = "+simd128,+bulk-memory,+sign-ext,+nontrapping-fptoint,+mutable-globals"

# numba's runtime, cut down: arrays come from one pointer, and nothing is counted or freed.
_RUNTIME = f"""
declare i32 @llvm.wasm.memory.size.i32(i32)
declare i32 @llvm.wasm.memory.grow.i32(i32, i32)
define void @NRT_incref(ptr %array) {{ ret void }}
define void @NRT_decref(ptr %array) {{ ret void }}
define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {{
  %start = load i64, ptr inttoptr (i64 {HEAP_POINTER} to ptr)
  %data = add i64 %start, 32
  %loose = add i64 %size, 31
  %whole = and i64 %loose, -32
  %end = add i64 %data, %whole
  %pages = call i32 @llvm.wasm.memory.size.i32(i32 0)
  %wide = zext i32 %pages to i64
  %bytes = shl i64 %wide, 16
  %fits = icmp ult i64 %end, %bytes
  br i1 %fits, label %give, label %check
check:
  %possible = icmp ult i64 %end, {MOST_BYTES}
  br i1 %possible, label %grow, label %fail
grow:
  %last = lshr i64 %end, 16
  %lacking = sub i64 %last, %wide
  %narrow = trunc i64 %lacking to i32
  %more = add i32 %narrow, 1
  %before = call i32 @llvm.wasm.memory.grow.i32(i32 0, i32 %more)
  %refused = icmp eq i32 %before, -1
  br i1 %refused, label %fail, label %give
give:
  store i64 %end, ptr inttoptr (i64 {HEAP_POINTER} to ptr)
  %record = inttoptr i64 %start to ptr
  %field = getelementptr {{i64, ptr, ptr, ptr, i64}}, ptr %record, i32 0, i32 3
  %pointer = inttoptr i64 %data to ptr
  store ptr %pointer, ptr %field
  ret ptr %record
fail:
  ret ptr null
}}
define {{i64, i1}} @own.size(i64 %rows, i64 %columns) {{
  %cells = mul i64 %rows, %columns
  %checked = insertvalue {{i64, i1}} zeroinitializer, i64 %cells, 0
  ret {{i64, i1}} %checked
}}
define i32 @version() "wasm-export-name"="version" {{ ret i32 {VERSION} }}
"""
_EXPORT = """
define i32 @{name}({given}) "wasm-export-name"="{name}" {{
  %result = alloca i64
  %error = alloca ptr
  {zeros}%x = zext i32 %a to i64
  %y = zext i32 %b to i64
  %z = zext i32 %c to i64
  %status = call i32 @"{kernel}"(ptr %result, ptr %error, i64 {call}, i64 %x, i64 %y, i64 %z)
  %address = load i32, ptr %result
  %fine = icmp eq i32 %status, 0
  %given = select i1 %fine, i32 %address, i32 0
  ret i32 %given
}}
"""
_MATHS = """
define double @own.{name}.f64(double %x) {{
  %result = alloca double
  %error = alloca ptr
  %y = fadd double %x, {added}
  %status = call i32 @"{kernel}"(ptr %result, ptr %error, double %y)
  %value = load double, ptr %result
  ret double %value
}}
define float @own.{name}.f32(float %x) {{
  %wide = fpext float %x to double
  %value = call double @own.{name}.f64(double %wide)
  %narrow = fptrunc double %value to float
  ret float %narrow
}}
"""


def compiled(root: Any) -> bytes:
    """Returns the object for models whose values have this numba type."""
    word, words = types.int64, types.Array(types.int64, 1, "C")

    def entry(call: int, first: int, second: int, third: int) -> Any:
        return answer(read(root, read(word, ROOT)), read(words, HEAP), call, first, second, third)

    kernel, module = _lowered(entry, word(word, word, word, word))
    glue, declared = _RUNTIME, {kernel: "i64, i64, i64, i64"}
    for call, (name, count) in enumerate(CALLS.items()):
        given = ", ".join(f"i32 %{own}" for own in "abc"[:count])
        zeros = "".join(f"%{own} = add i32 0, 0\n" for own in "abc"[count:])
        glue += _EXPORT.format(name=name, given=given, zeros=zeros, kernel=kernel, call=call)
    for function, names in (maths.exp, {"exp": 0.0}), (maths.log, {"log": 0.0, "log1p": 1.0}):
        kernel, other = _lowered(function, types.float64(types.float64))
        module.link_in(other)
        declared[kernel] = "double"
        glue += "".join(_MATHS.format(name=n, added=a, kernel=kernel) for n, a in names.items())
    glue += "".join(f'declare i32 @"{name}"(ptr, ptr, {own})\n' for name, own in declared.items())
    module.link_in(_parsed(glue))
    return _emitted(module)


def _lowered(function: Any, signature: Any) -> tuple[str, Any]:
    """Returns a function's symbol, and its code and its callees' without ties to this machine."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    result = numba.njit(signature, **options)(function).overloads[signature.args]
    code = result.library.get_llvm_str()
    code = re.sub(
        r"^define [^\n]*(@NRT_(?:in|de)cref)\(.*?^}",
        r"declare void \1(ptr)",
        code,
        flags=re.M | re.S,
    )
    code = re.sub(r"@(?:llvm\.)?(exp|log|log1p)(?:\.f32|f)\(", r"@own.\1.f32(", code)
    code = re.sub(r"@(?:llvm\.)?(exp|log|log1p)(?:\.f64)?\(", r"@own.\1.f64(", code)
    # Checking an array's size for overflow would need a library, and none here comes near 2**63.
    code = code.replace("@llvm.smul.with.overflow.i64(", "@own.size(")
    code = code.replace("@sqrtf(", "@llvm.sqrt.f32(").replace("@sqrt(", "@llvm.sqrt.f64(")
    code = re.sub(r"^target .*", "", code, flags=re.M).replace(
        "= common global", "= internal global"
    )
    return result.fndesc.mangled_name, _parsed(code)


def _parsed(code: str) -> Any:
    module = llvm.parse_assembly(code)
    module.triple, module.data_layout = _TRIPLE, str(_machine().target_data)
    return module


def _machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(_TRIPLE)
    return target.create_target_machine(features=_FEATURES, reloc="static", codemodel="default")


def _emitted(module: Any) -> bytes:
    for value in *module.functions, *module.global_variables:
        if not value.is_declaration and value.name not in ("version", *CALLS):
            value.linkage = "internal"
    machine = _machine()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False  # it only makes the download larger
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    assert "numba.dynamic" not in str(module), "A kernel reads an address in this process."
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    sys.stdout.buffer.write(compiled(pickle.load(sys.stdin.buffer)))
