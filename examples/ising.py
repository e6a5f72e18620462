"""Draw from an Ising model on a grid, and recover its couplings from the draws."""

import networkx as nx
import numpy as np

import maxent as me

grid = nx.grid_2d_graph(6, 6)
coupled = dict.fromkeys(grid.edges, lambda a, b: np.exp(0.4 * a * b))
truth = me.solve(me.Product(dict.fromkeys(grid, (-1, 1))), prior=coupled)

model = me.ising(truth.sample(20_000, rng=0), graph=grid)
couplings = [coupling for _, _, coupling in model.graph.edges(data="coupling")]
print(f"Couplings of 0.4 are estimated as {np.mean(couplings):.3f} ± {np.std(couplings):.3f}")
