"""Does a network have more triangles than its degrees explain?"""

import networkx as nx
import numpy as np

import maxent as me


def triangles(graph):
    return sum(nx.triangles(graph).values()) // 3


graph = nx.les_miserables_graph()
ensemble, rng = me.graph_ensemble(graph), np.random.default_rng(0)
by_chance = [triangles(ensemble.sample(rng)) for _ in range(100)]
print(f"{triangles(graph)} triangles; by chance {np.mean(by_chance):.0f} ± {np.std(by_chance):.0f}")
