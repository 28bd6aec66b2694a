"""Turns counts into matrices, by vocabulary, weighting, SVD, vectors and extra columns."""
