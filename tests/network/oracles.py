"""The network in plain NumPy and float64, and tables to try it on."""

import numpy as np


def mixed_table(n_rows=300, seed=0, dtype=np.float32):
    """Numbers with gaps, a number of few values, a small and a large category; three classes."""
    rng = np.random.default_rng(seed)
    n_categories = np.array([0, 0, 0, 4, 50, 0])
    values = np.column_stack(
        [
            rng.normal(5, 2, n_rows),
            rng.lognormal(0, 2, n_rows),
            rng.integers(1, 6, n_rows),
            rng.integers(0, 4, n_rows),
            rng.integers(0, 50, n_rows),
            rng.integers(0, 2, n_rows),
        ]
    )
    labels = (values[:, 0] > 5).astype(int) + (values[:, 4] % 2 == 0)
    values[:, [1, 3, 4]] = np.where(rng.random((n_rows, 3)) < 0.1, np.nan, values[:, [1, 3, 4]])
    return values.astype(dtype), n_categories, labels


def parameters(model, member=0):
    *arrays, layers = model.parts
    return [part[member].astype(float) for part in (*arrays, *layers)]


def scores(shape, parts, values):
    plan, (scales, frequencies, phases, embeddings, *layers) = shape.inputs, parts
    rows = []
    for row in values.astype(float):
        z = (row[plan.numbers] - plan.centres) / plan.spreads
        plain, embedded = np.zeros(plan.n_plain), []
        plain[plan.gap_slots[(plan.gap_slots >= 0) & np.isnan(z)]] = 1
        z = np.nan_to_num(z.clip(-1e6, 1e6))
        plain[: len(z)] = z = z / np.sqrt(1 + (z / 5) ** 2)
        for j, column in enumerate(plan.coded):
            slots, code = (
                plan.slots[plan.starts[j] : plan.starts[j + 1]],
                row[column] - plan.lows[j],
            )
            slot = slots[int(code) if 0 <= code < len(slots) - 1 else -1]
            if j >= len(plan.coded) - plan.n_embedded:
                embedded.append(embeddings[slot])
            elif slot >= 0:
                plain[slot] = 1
        rows.append(np.hstack([plain, *embedded, np.sin(frequencies * z[plan.sines] + phases)]))
    signal = np.array(rows) * scales
    for depth, layer in enumerate(layers):
        if depth:
            signal = np.sin(signal) if shape.has_sine_units else np.maximum(signal, 0)
        signal = np.einsum("ij,jk", signal, layer[:-1]) + layer[-1]
    return signal


def summed_loss(logits, labels, weights=1):
    chances = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return -(weights * chances[np.arange(len(labels)), labels]).sum()
