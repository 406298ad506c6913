"""The definitions of the OPF family, word for word, on a full table of arc weights."""

import heapq

import numpy as np

from tests import oracles
from timedlearn.neighbors._metrics import METRICS


def arc_weights(A, B, metric="log_euclidean"):
    return METRICS[metric].report(oracles.sums(A, B, metric))


def nearest_others(table, k):
    """Each row's k nearest other rows, and the weights of those arcs."""
    order = np.argsort(table, axis=1, kind="stable")
    ids = np.array([row[row != own][:k] for own, row in enumerate(order)], int)
    return np.take_along_axis(table, ids, axis=1), ids


def density_function(weights):
    """Return the rows' densities, and a function from queries' arc weights to theirs."""
    k, largest = weights.shape[1], weights.max(initial=0) or 1
    raw = np.exp(-4.5 * weights / largest).sum(axis=1) / (k + 1)

    def mapped(values):
        if raw.min() == raw.max():
            return np.full(len(values), 1000.0)
        return 1 + 999 * (values - raw.min()) / (raw.max() - raw.min())

    return mapped(raw), lambda arcs: mapped(np.exp(-4.5 * arcs / largest).mean(axis=1))


def arcs_of(weights, ids, densities):
    """For each row, {neighbour: weight}; arcs between equal densities run both ways."""
    arcs = [dict(zip(*row, strict=True)) for row in zip(ids.tolist(), weights, strict=True)]
    for row, neighbours in enumerate(ids.tolist()):
        for other in neighbours:
            if densities[row] == densities[other]:
                arcs[other].setdefault(row, arcs[row][other])
    return arcs


def conquest(arcs, densities, classes=None):
    """Return each row's tree, numbered in the order in which the roots arose, and its value."""
    values, trees = densities - 1, np.full(len(arcs), -1)
    heap = sorted((-value, row) for row, value in enumerate(values))
    done, n_trees = set(), 0
    while heap:
        _, row = heapq.heappop(heap)
        if row in done:
            continue
        done.add(row)
        if trees[row] < 0:
            values[row], trees[row], n_trees = densities[row], n_trees, n_trees + 1
        for other in arcs[row]:
            offer = min(values[row], densities[other])
            is_allowed = classes is None or classes[row] == classes[other]
            if other not in done and is_allowed and offer > values[other]:
                values[other], trees[other] = offer, trees[row]
                heapq.heappush(heap, (-offer, other))
    return trees, values


def normalised_cut(arcs, clusters):
    inner, outer = np.zeros((2, clusters.max() + 1))
    for row, neighbours in enumerate(arcs):
        for other, weight in neighbours.items():
            if weight > 0:
                (inner if clusters[row] == clusters[other] else outer)[clusters[row]] += 1 / weight
    return sum(cut / (kept + cut) for kept, cut in zip(inner, outer, strict=True) if cut)


def clustering(table, max_neighbors):
    """Return the first k with the least normalised cut, and its clusters."""
    all_weights, all_ids = nearest_others(table, max_neighbors)
    trials = []
    for k in range(1, all_ids.shape[1] + 1):
        weights, ids = all_weights[:, :k], all_ids[:, :k]
        densities, _ = density_function(weights)
        arcs = arcs_of(weights, ids, densities)
        clusters, _ = conquest(arcs, densities)
        trials.append((normalised_cut(arcs, clusters), k, clusters))
    return min(trials)[1:]


def graph_conquerors(table, query_table, k, classes=None):
    """The training row that conquers each query, on the k-NN graph."""
    weights, ids = nearest_others(table, k)
    densities, density_of = density_function(weights)
    _, values = conquest(arcs_of(weights, ids, densities), densities, classes)
    weights, ids = oracles.neighbours(query_table, k)
    offers = np.minimum(values[ids], density_of(weights)[:, None])
    return ids[np.arange(len(ids)), offers.argmax(axis=1)]


def spread(lengths, seeds, extend):
    """Dijkstra's algorithm from the rows whose seed is not -1; a missing arc is infinite."""
    labels, costs = seeds.copy(), np.where(seeds < 0, np.inf, 0)
    waiting = list(range(len(seeds)))
    while waiting:
        row = waiting.pop(np.argmin(costs[waiting]))
        offers = extend(costs[row], lengths[row])
        labels[offers < costs] = labels[row]
        costs = np.minimum(costs, offers)
    return labels


def spread_by_largest_arc(table, y):
    """Paths run on the spanning tree, which decides among equally good ones."""
    labelled = np.flatnonzero(y >= 0)
    prototypes, _ = oracles.forest(table[np.ix_(labelled, labelled)], y[labelled])
    seeds = np.full(len(y), -1)
    seeds[labelled[prototypes]] = y[labelled[prototypes]]
    tree = np.full(table.shape, np.inf)
    for a, b in oracles.spanning_edges(table):
        tree[a, b] = tree[b, a] = table[a, b]
    return spread(tree, seeds, np.maximum)


def spread_by_sum(table, squares, y):
    """`table` orders the arcs, and `squares` holds their squared distances."""
    rows, ids = np.arange(len(y))[:, None], nearest_others(table, 15)[1]
    graph = np.full(table.shape, np.inf)
    graph[rows, ids] = graph[ids, rows] = squares[rows, ids]
    labels = spread(graph, y, np.add)
    labelled, unreached = np.flatnonzero(y >= 0), np.flatnonzero(labels < 0)
    if len(unreached):
        labels[unreached] = opf_labels(
            table[np.ix_(labelled, labelled)], y[labelled], table[np.ix_(unreached, labelled)]
        )
    return labels


def opf_labels(table, y, query_table):
    return y[oracles.conquerors(query_table, oracles.forest(table, y)[1])]
