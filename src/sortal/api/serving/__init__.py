"""Holds what a service needs apart from HTTP: a watched model, corrections and counts."""
