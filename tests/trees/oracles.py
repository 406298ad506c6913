"""Slow and obvious versions of what the trees' kernels do."""

import numpy as np

from timedlearn.trees import TreeArrays


def mixed_table(n_rows=3000, n_classes=3, seed=0):
    """Return X, y and `n_categories`: numbers, ties, gaps, a category and a one-hot group."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n_rows, 3))
    category, group = rng.integers(0, 20, n_rows), rng.integers(0, 4, n_rows)
    signal = numbers[:, 0] * numbers[:, 1] + np.sin(category) + (group == 2)
    noisy = signal + 0.3 * rng.normal(size=n_rows)
    y = np.argsort(np.argsort(noisy)) * n_classes // n_rows
    numbers[:, 2] = np.round(numbers[:, 2])
    numbers[rng.random(n_rows) < 0.1, 1] = np.nan
    return np.column_stack([numbers, category, np.eye(4)[group]]), y, [0, 0, 0, 20, 0, 0, 0, 0]


def bins_of(binning, X):
    """Bin rows one feature at a time, in float64."""
    bins = np.zeros((len(X), binning.n_columns), int)
    for j, values in enumerate(np.asarray(X, float).T):
        own = slice(binning.starts[j], binning.starts[j + 1])
        slots, last = binning.slots[own], own.stop - own.start - 1
        if last < 0:
            continue
        if binning.is_category[j]:
            ranks = np.where((values >= 0) & (values < last), values, last).astype(int)
        else:
            ranks = np.where(np.isnan(values), last, (binning.edges[own] < values[:, None]).sum(1))
        np.maximum.at(bins, (np.arange(len(X)), slots[ranks] // 256), slots[ranks] % 256)
    return bins


def passes(parts, number, bins):
    """Tell which rows go to the first child of a split."""
    column, test = parts.splits[number, :2]
    if test < 0:
        return np.unpackbits(parts.sets[~test], bitorder="little")[bins[:, column]] == 1
    return (test % 256 <= bins[:, column]) & (bins[:, column] <= test % 256 + test // 256)


def leaves_of(parts, bins):
    """Follow the splits, which come parents first."""
    nodes = np.zeros(len(bins), int)
    for number, (_, _, first, second) in enumerate(parts.splits):
        here = np.flatnonzero(nodes == number)
        nodes[here] = np.where(passes(parts, number, bins[here]), first, second)
    return ~nodes


def scores_of(model, X):
    bins, scores = bins_of(model.binning, X), np.tile(model.base.astype(float), (len(X), 1))
    for tree in model.trees:
        parts = TreeArrays.of([tree], len(model.base))
        pure = np.eye(model.n_classes) if model.are_votes else parts.values[:0]
        scores += np.vstack([pure, parts.values])[leaves_of(parts, bins)]
    return scores


def scores_by_nodes(nodes, X):
    """Walk each tree for each row, on its values and with no bins."""
    scores = np.tile(nodes.base.astype(float), (len(X), 1))
    for score, row in zip(scores, X.tolist(), strict=True):
        for bundle in nodes.bundles:
            own = [codes[-1 if np.isnan(row[j]) else (e < row[j]).sum()] for j, e, codes in bundle]
            row.append(max(own))
        for node in nodes.roots:
            while node >= 0:
                x = row[nodes.feature[node]]
                if nodes.is_category[nodes.feature[node]]:
                    is_left = (
                        x in nodes.codes[nodes.code_starts[node] : nodes.code_starts[node + 1]]
                    )
                else:
                    is_left = nodes.gaps_left[node] if np.isnan(x) else x <= nodes.threshold[node]
                node = nodes.left[node] if is_left else nodes.right[node]
            score += nodes.values[~node]
    return scores


def softmax(scores, n_classes):
    scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores[:, :n_classes]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def probabilities_of(model, X):
    scores = scores_of(model, X)
    return scores / len(model.trees) if model.are_votes else softmax(scores, model.n_classes)


def derivatives(scores, y, n_classes, step=1e-3):
    """Return each row's downhill gradient and Hessian for each score, by finite differences."""

    def losses(shift):
        return -np.log(softmax(scores + shift, n_classes)[np.arange(len(y)), y])

    shifts = step * np.eye(scores.shape[1])[: 1 if n_classes == 2 else n_classes]
    up, down = (np.column_stack([losses(sign * shift) for shift in shifts]) for sign in (1, -1))
    return (down - up) / (2 * step), (up + down - 2 * losses(0)[:, None]) / step**2


def gain(side, gradients, hessians, l2):
    def worth(rows):
        return (gradients[rows].sum(axis=0) ** 2 / (hessians[rows].sum(axis=0) + l2)).sum()

    return worth(side) + worth(~side) - worth(slice(None))


def best_gain(X, gradients, hessians, l2):
    """Try every threshold of every raw column, with its gaps on either side."""
    return max(
        gain((values <= threshold) | (np.isnan(values) & gaps_pass), gradients, hessians, l2)
        for values in X.T
        for threshold in np.unique(values)
        for gaps_pass in (False, True)
    )
