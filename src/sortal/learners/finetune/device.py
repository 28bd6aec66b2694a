"""Where PyTorch runs and at what precision. Its global state is left as it was found."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from sortal.errors import SortalError
from sortal.features.pretrained.hub import first_line, import_pretrained
from sortal.runtime.forks import ProcessLock, after_fork, is_inherited
from sortal.runtime.threads import checkpoint, thread_count

torch = import_pretrained("torch", "finetune")

_NO_MEMORY = re.compile("out of memory|allocate memory|not enough memory|ALLOC_FAILED")
_GPU_FAULT = re.compile("CUDA|CUBLAS|CUDNN|cuDNN|MPS")
_generators = threading.RLock()  # dropout draws from the process's one generator
_guests: list[int] = []  # for each block that is running, the thread count from before the first
_guests_lock = ProcessLock()


def _free_generators() -> None:
    global _generators
    _generators = threading.RLock()


after_fork(_free_generators)


@dataclass(frozen=True)
class Device:
    kind: str  # cuda, mps or cpu
    half: Any = None  # the 16-bit type that it computes quickly in, if any

    @classmethod
    def best(cls, *, mixed: bool) -> Device:
        if torch.cuda.is_available() and _works("cuda"):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            kind, half = "cuda", torch.bfloat16 if native else torch.float16
        elif torch.backends.mps.is_available() and _works("mps"):
            kind, half = "mps", None
        else:  # without these instructions bfloat16 is emulated, and far slower than float32
            able = torch.cpu.get_capabilities()
            native = able.get("avx512_bf16") or able.get("amx_bf16")
            kind, half = "cpu", torch.bfloat16 if native else None
        return cls(kind, half if mixed else None)

    def __str__(self) -> str:
        precision = str(self.half or torch.float32).removeprefix("torch.")
        return f"the {'CPU' if self.kind == 'cpu' else 'GPU'} in {precision}"

    @property
    def pieces_a_pass(self) -> int:
        """Bounds the memory and, on a CPU, the wait for Ctrl-C."""
        return 2048 if self.kind == "cpu" else 8192

    def autocast(self) -> Any:
        return torch.autocast(self.kind, self.half, enabled=self.half is not None)

    def scaler(self) -> Any:
        """Small gradients vanish in float16, unlike in bfloat16, unless the loss is scaled up."""
        needed = self.half is torch.float16
        return torch.amp.GradScaler(self.kind if needed else "cpu", enabled=needed)

    @contextmanager
    def explaining(self, advice: str) -> Iterator[None]:
        """Tells the hardware's failures from the model's. `advice` is for a lack of memory."""
        try:
            yield
        except RuntimeError as error:
            if _NO_MEMORY.search(str(error)):
                message = f"The transformer ran out of memory on {self}. {advice}"
            elif _GPU_FAULT.search(str(error)):
                message = f"The GPU failed: {first_line(error)}."
            else:
                raise
            if self.kind == "cuda":
                message += " To use the CPU, set CUDA_VISIBLE_DEVICES to nothing."
            raise SortalError(message) from None

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """One block at a time. `torch.manual_seed` would reseed every other GPU too."""
        modules = [] if self.kind == "cpu" else [torch.get_device_module(self.kind)]
        while not _generators.acquire(timeout=0.1):
            checkpoint()
        with ExitStack() as restore:
            restore.callback(_generators.release)
            for module in torch, *modules:
                restore.callback(module.set_rng_state, module.get_rng_state())
            for generator in torch.default_generator, *modules:
                generator.manual_seed(seed % 2**63)
            yield


def _works(kind: str) -> bool:
    """PyTorch also finds a GPU that is too old for its build, or unusable after a fork."""
    try:
        torch.ones(1, device=kind).sum().item()
    except RuntimeError as error:
        logging.getLogger("sortal").warning(
            "Using the CPU, since PyTorch cannot use the GPU: %s.", first_line(error)
        )
        return False
    return True


@contextmanager
def own_threads() -> Iterator[None]:
    """Blocks may overlap on several threads, and then only the first sees the caller's count."""
    with _guests_lock:
        found = torch.get_num_threads()
        _guests.append(_guests[0] if _guests else found)
        # OpenMP would wait for ever for the threads that it started in the parent.
        torch.set_num_threads(1 if is_inherited("torch") else thread_count())
    try:
        yield
    finally:
        with _guests_lock:
            torch.set_num_threads(_guests.pop())
