"""Draws findings: terminal, HTML."""
