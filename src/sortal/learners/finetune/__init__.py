"""Fine-tunes a pretrained transformer. PyTorch is imported only to fit or to score."""
