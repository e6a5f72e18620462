"""Rules for a box."""
