"""Compares unlabelled traffic with the rows that a model was measured on."""
