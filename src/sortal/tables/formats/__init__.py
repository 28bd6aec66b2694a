"""A reader for each kind of input, chosen by `files.py`.

Each yields at least one batch of rows, as a `Table`, and all its batches have the same columns.
"""
