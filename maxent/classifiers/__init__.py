"""Conditional maximum entropy, and logistic regression as its special case."""
