"""Counts to matrices: vocabulary, weighting, SVD, vectors, extra columns."""
