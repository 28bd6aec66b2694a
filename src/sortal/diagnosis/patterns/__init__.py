"""This package finds what a model's mistakes have in common, beyond chance."""
