"""An ONNX graph in the making, whose columns are computed only if a model reads them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

#: The operator sets of ONNX 1.12, the first whose trees compare float64.
_OPSETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 3}, 8
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")


class Column(NamedTuple):
    """A place in a block, which adds a float64 matrix to the graph when first called."""

    block: Callable[[], str]
    place: int


def columns_of(block: Callable[[], str], width: int = 1) -> list[Column]:
    once = cache(block)
    return [Column(once, place) for place in range(width)]


class Graph:
    """Collects nodes. A value is named by a string, and anything else is a constant."""

    def __init__(self, inputs: dict[str, type]) -> None:
        """`inputs` are the names and types of one-dimensional tensors."""
        import onnx

        self._onnx, self.inputs, self._prefix = onnx, inputs, "_"
        while any(name.startswith(self._prefix) for name in inputs):
            self._prefix += "_"
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its result. An array attribute becomes a tensor."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self._onnx.numpy_helper.from_array(value)
        result = f"{self._prefix}n{len(self._nodes)}"
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else None
        node = self._onnx.helper.make_node(operator, names, [result], domain=domain, **attributes)
        self._nodes.append(node)
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._type(dtype))

    def take(self, matrix: str, places: Any) -> str:
        return self("Gather", matrix, np.array(places, np.int64), axis=1)

    def stack(self, columns: Sequence[Column]) -> str:
        """Return the matrix of these columns."""
        places: dict[Callable[[], str], dict[int, int]] = {}
        for block, place in columns:
            own = places.setdefault(block, {})
            own.setdefault(place, len(own))
        starts = dict(zip(places, np.cumsum([0, *map(len, places.values())]), strict=False))
        parts = [self.take(block(), list(own)) for block, own in places.items()]
        order = [starts[block] + places[block][place] for block, place in columns]
        return self.take(self("Concat", *parts, axis=1), order)

    def codes(self, matrix: str, lows: Any, sizes: Any) -> str:
        """Count each value from its column's lowest. A gap, or one out of range, gets the size."""
        offsets, sizes = self("Sub", matrix, lows), np.array(sizes, np.float64)
        is_inside = self("And", self("GreaterOrEqual", offsets, 0.0), self("Less", offsets, sizes))
        return self.cast(self("Where", is_inside, offsets, sizes), np.int64)

    def repeated(self, row: Any) -> str:
        """Return a matrix with this row for each of the inputs' rows."""
        count = self("Shape", next(iter(self.inputs)))
        return self("Expand", np.array(row, np.float64), self("Concat", count, [len(row)], axis=0))

    def serialized(self, outputs: dict[str, Any], **notes: str) -> bytes:
        """Check the graph and write it. An output is a value, its type and its later axes."""
        helper = self._onnx.helper

        def described(name: str, dtype: Any, axes: Sequence[int] = ()) -> Any:
            return helper.make_tensor_value_info(name, self._type(dtype), ["rows", *axes])

        ends = [helper.make_node("Identity", [end[0]], [name]) for name, end in outputs.items()]
        graph = helper.make_graph(
            self._nodes + ends,
            "timedlearn",
            [described(name, dtype) for name, dtype in self.inputs.items()],
            [described(name, *end[1:]) for name, end in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="timedlearn"
        )
        helper.set_model_props(model, notes)
        content = model.SerializeToString()
        self._onnx.checker.check_model(content, full_check=True)
        return content

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"{self._prefix}c{len(self._constants)}"
        if array.dtype.kind in "iu":  # whose size depends on the platform
            array = array.astype(np.int64)
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
