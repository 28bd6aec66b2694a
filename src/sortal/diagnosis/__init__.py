"""This package explains predictions, finds error patterns and audits labels, as plain data."""
