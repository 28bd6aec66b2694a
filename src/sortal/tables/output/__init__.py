"""Tables back to files."""
