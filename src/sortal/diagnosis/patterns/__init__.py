"""What a model's mistakes have in common, beyond chance."""
