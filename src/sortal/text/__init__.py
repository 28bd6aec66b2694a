"""Text to n-gram counts: cleaners, tokeniser, lemmas."""
