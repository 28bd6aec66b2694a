"""Checks labelled data: doubtful labels, repeats, rare labels and shortcuts."""
