"""Ising and Potts models that are too large for a junction tree."""
