"""The one splitter: which rows are duplicates, and which stay on one side of a split."""
