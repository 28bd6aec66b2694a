"""Features from pretrained models: word vectors, a frozen encoder, or raw text to fine-tune on."""
