"""Holds what `sortal label` asks about and is told. `columns/marks.py` reads it for training."""
