"""Rules for an interval and for the integers."""
