"""Gives features from pretrained models: word vectors, a frozen encoder, or text to fine-tune."""
