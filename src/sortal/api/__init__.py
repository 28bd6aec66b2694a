"""Holds the public functions, and `Model`."""
