"""Weights for the rows of a frame: raking, entropy balancing, and their standard errors."""
