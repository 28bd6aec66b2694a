"""Training on more rows than memory holds, on one machine or on several."""
