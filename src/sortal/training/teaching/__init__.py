"""Learns from names and unlabelled texts, and chooses the rows that are worth labelling."""
