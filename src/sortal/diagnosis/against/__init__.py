"""Compares a new model with an old one on the same labelled rows."""
