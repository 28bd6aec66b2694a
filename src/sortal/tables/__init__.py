"""Files and frames to a `Dataset` and back."""
