"""Duplicates, folds, search, blend, calibration and thresholds."""
