"""This package writes tables to files."""
