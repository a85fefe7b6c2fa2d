import numpy as np

from cutaway.methods.memory.retainers.dominators import dominators, nearest, subtree_sums


def reached(count, edges, without):
    found, waiting = {0}, [0]
    targets = [[] for _ in range(count)]
    for source, target in edges:
        targets[source].append(target)
    while waiting:
        new = set(targets[waiting.pop()]) - found - {without}
        found |= new
        waiting += new
    return found


def random_graph(seed):
    random = np.random.default_rng(seed)
    count, reach = random.integers(2, 70), random.choice([1, 2, 5, 70])
    parent = np.maximum(np.arange(count) - 1 - random.integers(0, reach, count), 0)
    source, target = random.integers(0, count, (2, random.integers(0, count)))
    if seed % 3 == 0:
        source, target = np.minimum(source, target), np.maximum(source, target)
    elif seed % 3 == 1:
        target = (source + random.integers(-4, 5, len(source))).clip(0, count - 1)
    return [each.astype(np.int32) for each in (parent, source, target)]


def test_a_node_retains_just_what_dropping_it_cuts_off():
    for seed in range(150):
        parent, source, target = random_graph(seed)
        count = len(parent)
        edges = [*zip(parent[1:], range(1, count), strict=True), *zip(source, target, strict=True)]
        sizes = np.random.default_rng(seed).integers(1, 10**9, count)
        lost = [set(range(count)) - reached(count, edges, node) for node in range(1, count)]
        expected = [sizes[list(each)].sum() for each in lost]
        found = dominators(parent, source, target)
        assert found.is_exact
        assert subtree_sums(found.parent, sizes)[1:].tolist() == expected, seed
        hasty = dominators(parent, source, target, most_tangled=0)
        assert (subtree_sums(hasty.parent, sizes)[1:] <= expected).all(), seed


def test_a_long_list_with_links_both_ways():
    nodes = np.arange(100_000, dtype=np.int32)
    parent = (nodes - 1).clip(0)
    found = dominators(parent, nodes[1:], nodes[:-1])
    assert (found.parent == parent).all()
    assert subtree_sums(found.parent, np.ones_like(nodes))[1] == len(nodes) - 1
    assert (nearest(parent, nodes % 30_000 == 0) == nodes // 30_000 * 30_000).all()
    assert not dominators(parent, nodes[1:], nodes[:-1], most_tangled=1000).is_exact
