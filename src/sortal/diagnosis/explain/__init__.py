"""Finds the words behind a prediction, a label or a mistake."""
