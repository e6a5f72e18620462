"""Scale a table to given sums: IPF, RAS and Sinkhorn's method."""
