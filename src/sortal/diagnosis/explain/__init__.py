"""The words behind a prediction, a label or a mistake."""
