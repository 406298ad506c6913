"""Other libraries' estimators, stored by skops.

Estimators of ours inside one, as in a GridSearchCV, are lifted out and stored in our own way, so
that their state is always checked. skops vouches for types but not for contents; `foreign_checks`
sees to the contents that scikit-learn's compiled code would follow blindly.
"""

import copy
import json
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from timedlearn.io._arrays import parse_npy
from timedlearn.io._models import foreign_checks
from timedlearn.io._models.archive import stored_members

_SLOT = "timedlearn.inner"
# Plain Python helpers, scikit-learn's and ours, that skops does not list.
_HARMLESS = re.compile(
    r"numpy\.dtype|timedlearn\.io\._libopf\.libopf_accuracy|sklearn\.("
    r"calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)"
    r"|compose\._column_transformer\.(_RemainderColsList|make_column_selector)"
    r"|metrics\._scorer\._(Passthrough)?Scorer"
    r"|metrics\._(classification|ranking)\.[a-z1_]+_(score|loss)"
    r"|model_selection\._split\.[A-Za-z]+(Fold|Split|Out)"
    r"|neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer"
    r"|utils\._metadata_requests\.(Method)?MetadataRequest"
    r"|utils\._bunch\.Bunch)"
)


def dumps(value: Any, is_ours: Callable[[Any], bool]) -> tuple[bytes, list[Any]]:
    """Return the skops file of `value`, and the estimators of ours that it has slots for."""
    import skops.io

    name = type(value).__name__
    inner = [part for part, _ in _parts(value, is_ours) if is_ours(part)]
    try:
        slots = {id(part): (_SLOT, number) for number, part in enumerate(inner)}
        data = skops.io.dumps(copy.deepcopy(value, slots) if inner else value)
        # Better to learn now than next year that it cannot be loaded, as a lambda cannot.
        unknown = _unknown_types(data)
        loads(data, inner, unknown)
    except Warning:
        raise
    except Exception as error:
        raise ValueError(f"The {name} in this model cannot be saved: {error}") from error
    if unknown:
        warnings.warn(f"Loading this model will need load(path, trusted={unknown}).", stacklevel=2)
    return data, inner


def loads(data: bytes, inner: list[Any], trusted: Collection[str]) -> Any:
    """Undo `dumps`, refusing types that are neither known nor `trusted`."""
    import skops.io

    members = stored_members(data)
    arrays = {name: parse_npy(members[name]) for name in members if name.endswith(".npy")}
    foreign_checks.check_schema(json.loads(members["schema.json"]), arrays)
    types = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in types if not _is_known(name) and name not in trusted]:
        raise ValueError(
            "It holds types that could run code or cannot be checked. If you trust whoever wrote "
            f"the file, pass `trusted={unknown}`."
        )
    value = skops.io.loads(data, trusted=types)
    slots = {}
    for part, owner in _parts(value, _is_slot):
        if _is_slot(part):
            slots[id(part)] = inner[part[1]]
        else:
            foreign_checks.check(part, owner)
    return copy.deepcopy(value, slots) if slots else value


def _unknown_types(data: bytes) -> list[str]:
    import skops.io

    return [name for name in skops.io.get_untrusted_types(data=data) if not _is_known(name)]


def _is_known(name: str) -> bool:
    return bool(_HARMLESS.fullmatch(name) or foreign_checks.CHECKED.fullmatch(name))


def _is_slot(value: Any) -> bool:
    return type(value) is tuple and len(value) == 2 and type(value[0]) is str and value[0] == _SLOT


def _parts(root: Any, is_leaf: Callable[[Any], bool]) -> Iterator[tuple[Any, Any]]:
    """Yield all that `root` holds, each part with the nearest object that has it as an attribute.

    A part that two objects share is yielded once for each.
    """
    seen = set()
    pending = [(root, None)]
    while pending:
        part, owner = pending.pop()
        if isinstance(part, str | int | float | type) or (id(part), id(owner)) in seen:
            continue
        seen.add((id(part), id(owner)))
        yield part, owner
        if is_leaf(part):
            continue
        if isinstance(part, dict):
            pending += [(item, owner) for item in part.values()]
        elif isinstance(part, list | tuple | set):
            pending += [(item, owner) for item in part]
        elif isinstance(part, np.ndarray) and part.dtype == object:
            pending += [(item, owner) for item in part.flat]
        elif hasattr(part, "__dict__"):
            pending += [(item, part) for item in vars(part).values()]
