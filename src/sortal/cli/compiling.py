from __future__ import annotations

from sortal.cli.console import complain, working


def compile_() -> None:
    """Compile every kernel now, as in a container build."""
    from sortal.api.compiling import compile_kernels

    with working("Compiling"):
        compile_kernels()
    complain("The kernels are ready.")
