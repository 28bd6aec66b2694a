"""This package has a reader for each kind of file, and `files.py` chooses among them.

Each yields at least one batch of rows, as a `Table`, and all its batches have the same columns.
"""
