"""Frames, labels and other input as users bring it, turned into arrays."""
