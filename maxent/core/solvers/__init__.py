"""Ways to minimise a problem that has a minimiser."""
