"""Has a second process compile the costliest kernels of a first `train`, on another core.

`ahead.json` lists them in the order of their use; scripts/list_ahead.py writes it. The process only
fills the cache, so if it fails or the list is stale, the command compiles for itself.
"""

import gc
import importlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sortal.runtime import kernels
from sortal.runtime.limits import cores, memory_bytes
from sortal.runtime.signatures import Signature

LIST = Path(__file__).with_suffix(".json")
_LEAST_MEMORY = 2 << 30  # the process takes about a sixth of this


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Starts the process when a kernel is first missed in a block, and ends it with the block."""
    second = _Second()
    kernels.on_miss = second.wait_for
    try:
        yield
    finally:
        kernels.on_miss = None
        second.end()


class _Second:
    def __init__(self) -> None:
        self._process: Any = None
        self._coming: list[Any] | None = None

    def wait_for(self, kernel: kernels.Kernel, signature: Signature) -> None:
        if self._coming is None:
            self._coming = []
            if cores() > 1 and memory_bytes() >= _LEAST_MEMORY and kernels.can_keep():
                with suppress(OSError):
                    self._start()
        while [kernel.__module__, kernel.__wrapped__.__name__, signature] in self._coming:
            self._process.stdout.readline()  # a line for each kernel, or at once if it has ended
            del self._coming[0]

    def _start(self) -> None:
        listed, pipe = json.loads(LIST.read_bytes()), subprocess.PIPE
        command = [sys.executable, "-P", "-m", __name__, str(LIST)]
        settings = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=settings
        )
        self._coming = listed

    def end(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def _end_with_parent() -> None:
    os.read(0, 1)  # the pipe closes however the parent ends
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()
    sys.modules["scipy.linalg.cython_blas"] = None  # type: ignore[assignment]  # numba would load it
    for module, name, signature in json.loads(Path(sys.argv[1]).read_bytes()):
        with suppress(Exception):
            getattr(importlib.import_module(module), name).code(signature)
        print(flush=True)
    os._exit(0)
