"""Distributions on many discrete variables, solved exactly on a junction tree."""
