"""A reader for each kind of file. Each yields at least one batch, all with the same columns."""
