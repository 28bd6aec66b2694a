import subprocess
import sys

LIST_UNCOMPILED = """
import importlib, pkgutil, sortal, sortal.api.compiling
from sortal.runtime.kernels import Kernel

direct = sortal.runtime.kernels._direct
sortal.api.compiling.compile_kernels()
assert sortal.runtime.kernels._direct == direct, "a kernel needed numba's own dispatcher"
kernels = set()
for found in pkgutil.walk_packages(sortal.__path__, "sortal."):
    if "kernel\\n" in open(found.module_finder.find_spec(found.name).origin).read():
        for value in vars(importlib.import_module(found.name)).values():
            if isinstance(value, Kernel):
                kernels.add(value)
assert len(kernels) > 30
print(*sorted(f"{k.__module__}.{k.__name__}" for k in kernels if not k.entries))
"""


def test_compile_reaches_every_kernel():
    done = subprocess.run([sys.executable, "-c", LIST_UNCOMPILED], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, [], "")
