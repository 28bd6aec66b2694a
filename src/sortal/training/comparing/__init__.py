"""Scores recipes side by side. Start at `comparer.py`."""
