"""Recipes, fitted models, scoring and the model file."""
