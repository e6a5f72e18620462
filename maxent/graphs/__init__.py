"""Models whose structure is a graph: log-linear and Ising models, and random graphs."""
