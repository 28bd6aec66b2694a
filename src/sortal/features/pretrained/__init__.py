"""Dense columns from word vectors or a frozen sentence encoder, and the files they come from."""
