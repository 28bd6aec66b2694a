"""From held-out scores to blend weights, calibration and shifts. Start at `selection.py`."""
