"""The label tree learner, for very many labels."""
