"""What a running service needs apart from HTTP: a watched model, corrections and counts."""
