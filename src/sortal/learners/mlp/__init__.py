"""A multi-layer perceptron: its training, its layout and its kernels."""
