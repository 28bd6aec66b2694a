"""Provides what every layer needs to run: compiled kernels, threads and progress."""
