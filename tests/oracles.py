"""Slow, obvious implementations of the definitions, for the fast ones to be tested against."""

import numpy as np


def sums(A, B, metric="euclidean"):
    """All distances before any root or logarithm: float64 sums in feature order."""
    A, B = np.asarray(A, np.float64), np.asarray(B, np.float64)
    if metric == "squared_chord":
        A, B = np.sqrt(A), np.sqrt(B)
    if metric == "cosine":
        return _cosine(A, B)
    total, mass = np.zeros((2, len(A), len(B)))
    with np.errstate(all="ignore"):
        a_total, b_total = sum(A.T, np.zeros(len(A)))[:, None], sum(B.T)
        for a, b in zip(A.T[:, :, None], B.T[:, None, :], strict=True):
            if metric in ("manhattan", "bray_curtis"):
                total += abs(a - b)
                mass += abs(a + b)
            elif metric == "chi_squared":
                total += np.where(a == b, 0, (a - b) * (a - b) / (a + b))
            elif metric == "canberra":
                total += np.where(a == b, 0, abs(a - b) / (abs(a) + abs(b)))
            elif metric == "libopf_canberra":
                total += np.where(a + b == 0, 0, abs(a - b) / abs(a + b))
            elif metric == "libopf_bray_curtis":
                total += np.where(a + b <= 0, 0, abs(a - b) / (a + b))
            elif metric == "libopf_chi_squared":
                gap = np.where(a == 0, 0, a / a_total) - np.where(b == 0, 0, b / b_total)
                total += gap * gap / (a + b + 1e-9)
            else:
                total += (a - b) * (a - b)
        return np.where(total == 0, 0, total / mass) if metric == "bray_curtis" else total


def _cosine(A, B):
    """Each row is first scaled by a power of two, which keeps its norm in range."""
    A, B = (np.ldexp(X, -np.frexp(abs(X).max(axis=1, keepdims=True))[1]) for X in (A, B))
    ab = sum(np.outer(a, b) for a, b in zip(A.T, B.T, strict=True))
    norms = np.sqrt(np.outer(sum(A.T * A.T), sum(B.T * B.T)))
    return np.clip(1 - np.divide(ab, norms, out=np.zeros_like(ab), where=norms > 0), 0, 2)


def neighbours(table, k):
    """The k smallest entries of each row, and their columns; ties go to the lower column."""
    columns = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, columns, axis=1), columns


def spanning_edges(table):
    """Kruskal's algorithm over edges ordered by (length, lower end, higher end)."""
    lower, higher = np.triu_indices(len(table), 1)
    component = np.arange(len(table))
    edges = set()
    for edge in np.argsort(table[lower, higher], kind="stable"):
        a, b = lower[edge], higher[edge]
        if component[a] != component[b]:
            component[component == component[b]] = component[a]
            edges.add((int(a), int(b)))
            if len(edges) == len(table) - 1:
                break
    return edges


def forest(table, y):
    """OPF's prototypes, and its costs by Dijkstra's algorithm on the complete graph."""
    prototypes = sorted({end for a, b in spanning_edges(table) if y[a] != y[b] for end in (a, b)})
    costs = np.full(len(y), np.inf)
    costs[prototypes] = 0
    waiting = list(range(len(y)))
    while waiting:
        best = waiting.pop(np.argmin(costs[waiting]))
        costs = np.minimum(costs, np.maximum(costs[best], table[best]))
    return prototypes, costs


def conquerors(table, costs):
    """For each query's row of distances, the least (max(cost, distance), distance, index)."""
    return np.array([np.lexsort((row, np.maximum(costs, row)))[0] for row in table])


def learning_from_errors(estimator, X, y, initial, order, increment=None):
    """Algorithm 1 with a fresh fit and a full scan each time; return the rows it ends with.

    The random subset of the errors is the next ones in `order`, which is read round and round.
    """
    from sklearn.base import clone

    support, order = list(initial), list(order)
    while True:
        wrong = clone(estimator).fit(X[support], y[support]).predict(X) != y
        wrong[support] = False
        quota = increment or len(support)
        errors = [row for row in order if wrong[row]][:quota]
        if not errors:
            return np.array(support)
        support += errors
        if len(errors) == quota:  # else the reading went full circle
            after = order.index(errors[-1]) + 1
            order = order[after:] + order[:after]


def minimax_costs(weights, marked):
    """Dijkstra on a grid: the least, over paths from a marker, of the largest weight entered."""
    import heapq

    costs = np.full(weights.shape, np.inf)
    heap = [(0.0, tuple(pixel)) for pixel in np.argwhere(marked).tolist()]
    while heap:
        cost, pixel = heapq.heappop(heap)
        if cost >= costs[pixel]:
            continue
        costs[pixel] = cost
        for axis, position in enumerate(pixel):
            for moved in (position - 1, position + 1):
                if 0 <= moved < weights.shape[axis]:
                    other = (*pixel[:axis], moved, *pixel[axis + 1 :])
                    heapq.heappush(heap, (max(cost, float(weights[other])), other))
    return costs


def soft_accuracy(points, y, kept, k, softness, floor):
    """Pruning's leave-one-out measure, row by row; `kept` flags the rows that may be neighbours."""
    table, total = sums(points, points), 0
    for row, distances in enumerate(table):
        others = kept & (np.arange(len(y)) != row)
        own = np.append(np.sort(distances[others & (y == y[row])]), [1e30] * k)[k // 2]
        rival = np.append(np.sort(distances[others & (y != y[row])]), [1e30] * k)[(k - 1) // 2]
        total += (1 + (rival - own) / (abs(rival - own) + softness * (rival + own) + floor)) / 2
    return total / len(y)
