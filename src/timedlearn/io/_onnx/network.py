"""A network as ONNX operators: its inputs as ext/network/body.h makes them, and then its layers."""

from typing import Any

import numpy as np

from timedlearn.io._onnx.graph import Column, Graph
from timedlearn.network import Network


def network_scores(graph: Graph, features: list[Column], network: Network) -> str:
    """Return what `network.scores` does, as float64."""
    plan, (scales, frequencies, phases, embeddings, layers) = network.shape.inputs, network.parts
    n_slotted = len(plan.coded) - plan.n_embedded
    #: Matrices of inputs that all members share, and the inputs' places in the first layer.
    shared, places = [graph.cast(graph.repeated([1]), np.float32)], [plan.width]
    if len(plan.numbers):
        values = graph.stack([features[j] for j in plan.numbers])
        centred = graph("Div", graph("Sub", values, plan.centres), plan.spreads)
        is_gap, flagged = graph("IsNaN", centred), np.flatnonzero(plan.gap_slots >= 0)
        near = graph.cast(
            graph("Clip", graph("Where", is_gap, 0.0, centred), -1e6, 1e6), np.float32
        )
        squares = graph("Mul", graph("Mul", near, near), np.float32(1 / 25))
        numbers = graph("Div", near, graph("Sqrt", graph("Add", squares, np.float32(1))))
        shared += [numbers, graph.cast(graph.take(is_gap, flagged), np.float32)]
        places += [*range(len(plan.numbers)), *plan.gap_slots[flagged]]
    if len(plan.coded):
        values, sizes = graph.stack([features[j] for j in plan.coded]), np.diff(plan.starts)
        entries = graph("Add", graph.codes(values, plan.lows, sizes - 1), plan.starts[:-1])
        hot = np.flatnonzero(plan.slots[: plan.starts[n_slotted]] >= 0)
        owners = np.repeat(np.arange(len(sizes)), sizes)[hot]
        shared.append(graph.cast(graph("Equal", graph.take(entries, owners), hot), np.float32))
        places += [*plan.slots[hot]]
    places += range(plan.n_plain, plan.width)

    def scores_of(member: int) -> str:
        inputs = list(shared)
        if plan.n_embedded:
            slots = graph("Gather", plan.slots, graph.take(entries, range(n_slotted, len(sizes))))
            rows = np.pad(embeddings[member], ((0, 1), (0, 0)))  # slot -1 is zeros
            inputs.append(graph("Flatten", graph("Gather", rows, slots)))
        if len(plan.sines):
            angles = graph("Mul", graph.take(numbers, plan.sines), frequencies[member])
            inputs.append(graph("Sin", graph("Add", angles, phases[member])))
        first: Any = layers[0][member] * np.append(scales[member], np.float32(1))[:, None]
        signal = graph("MatMul", graph("Concat", *inputs, axis=1), first[places])
        for layer in layers[1:]:
            units = graph("Sin" if network.shape.has_sine_units else "Relu", signal)
            signal = graph("Gemm", units, layer[member, :-1], layer[member, -1])
        return signal

    return graph.cast(graph("Mean", *map(scores_of, range(len(scales)))), np.float64)
