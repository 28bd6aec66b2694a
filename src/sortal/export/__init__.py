"""Turns a model into a WebAssembly module, from the kernels that Python runs."""
