"""Pickles for strict mode, which keep the identity of classes defined in a script or notebook.

Such classes travel to the worker by value. If they came back the same way, unpickling would
overwrite their methods with copies that see stale globals. So both sides number the classes and
functions of the first parcel, and later pickles name them by number.
"""

import io
import pickle
from types import FunctionType
from typing import IO, Any

import cloudpickle


def pack(value: Any) -> tuple[bytes, list[Any]]:
    """Pickle `value`, and list the classes and functions in it."""
    definitions = []

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, type | FunctionType):
                definitions.append(obj)
            return super().reducer_override(obj)

    pickler = Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dump(value)
    pickler.dump(listed := definitions.copy())  # the memo is shared: these are references
    return file.getvalue(), listed


def unpack(parcel: bytes) -> tuple[Any, list[Any]]:
    unpickler = pickle.Unpickler(io.BytesIO(parcel))
    return unpickler.load(), unpickler.load()


def dumps(value: Any, definitions: list[Any]) -> bytes:
    """Pickle `value`, naming each of `definitions` by its number."""
    numbers = {id(definition): number for number, definition in enumerate(definitions)}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, obj: Any) -> int | None:
            return numbers.get(id(obj))

    Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def load(file: IO[bytes], definitions: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return definitions[number]

    return Unpickler(file).load()
