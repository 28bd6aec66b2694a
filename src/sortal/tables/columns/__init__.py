"""Which columns of a table are the text, the label and the rest, and what they hold."""
