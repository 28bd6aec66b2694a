"""Explanations, error patterns and the label audit, as plain data."""
