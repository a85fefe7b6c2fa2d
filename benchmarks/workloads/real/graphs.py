"""NetworkX ranks and groups a graph's nodes: loops over dictionaries and heaps."""

import networkx

graph = networkx.barabasi_albert_graph(2500, 4, seed=1)
ranks = networkx.betweenness_centrality(graph, k=120, seed=1)
groups = networkx.community.louvain_communities(graph, seed=1)
distances = [networkx.single_source_dijkstra_path_length(graph, start) for start in range(60)]
print(max(ranks.values()), len(groups), len(distances))
