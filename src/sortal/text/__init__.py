"""Turns text into n-gram counts, with cleaners, the tokeniser and lemmas."""
