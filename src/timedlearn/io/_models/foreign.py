"""Other libraries' estimators, stored by skops.

Estimators of ours inside one, as in a GridSearchCV, are lifted out and stored in our own way, so
that their state is always checked. skops vouches for types but not for contents; `foreign_checks`
sees to the contents that scikit-learn's compiled code would follow blindly.

Those checks read private attributes, which any release may change. So a check that fails is tried
on a model fitted here and now. If that passes, the file is at fault and is refused. If it fails
too, the check is out of date, and the file loads with a warning.
"""

import copy
import functools
import inspect
import json
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import sklearn

from timedlearn.io._arrays import parse_npy
from timedlearn.io._models import foreign_checks
from timedlearn.io._models.archive import stored_members
from timedlearn.io._models.foreign_checks import Check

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
    r"|utils\._bunch\.Bunch|utils\.validation\.check_array)"
)


def dumps(value: Any, is_ours: Callable[[Any], bool]) -> tuple[bytes, list[Any]]:
    """Return the skops file of `value`, and the estimators of ours that it has slots for."""
    import skops.io

    name = type(value).__name__
    inner = list({id(part): part for part, _ in _parts(value, is_ours) if is_ours(part)}.values())
    try:
        slots = {id(part): (_SLOT, number) for number, part in enumerate(inner)}
        data = skops.io.dumps(copy.deepcopy(value, slots) if inner else value)
        # Better to learn now than next year that it cannot be loaded, as a lambda cannot.
        stored = _Stored(data)
        stored.build(_run)
    except Warning:
        raise
    except Exception as error:
        raise ValueError(f"The {name} in this model cannot be saved: {error}") from error
    if unknown := stored.unknown_types():
        warnings.warn(f"Loading this model will need load(path, trusted={unknown}).", stacklevel=2)
    return data, inner


def loads(data: bytes, inner: list[Any], trusted: Collection[str]) -> Any:
    """Undo `dumps`, refusing types that are neither known nor `trusted`."""
    stored = _Stored(data)
    if unknown := [name for name in stored.unknown_types() if name not in trusted]:
        raise ValueError(
            "It holds types that could run code or cannot be checked. If you trust whoever wrote "
            f"the file, pass `trusted={unknown}`."
        )
    value = stored.build(_run)
    slots = {id(part): inner[part[1]] for part, _ in _parts(value, _is_slot) if _is_slot(part)}
    return copy.deepcopy(value, slots) if slots else value


class _Stored:
    """A skops file, of which nothing is built until `build` is called."""

    def __init__(self, data: bytes) -> None:
        import skops.io

        self.data, self.members = data, stored_members(data)
        self.nodes = list(_nodes(json.loads(self.members["schema.json"])))
        self.types = skops.io.get_untrusted_types(data=data)

    def unknown_types(self) -> list[str]:
        # Boosted trees with categories hold a partial of check_array; others could call anything.
        partials = (node for node in self.nodes if node.get("__loader__") == "PartialNode")
        is_tame = all(node["content"]["func"]["__class__"] == "check_array" for node in partials)
        return [
            name
            for name in self.types
            if not (_HARMLESS.fullmatch(name) or foreign_checks.CHECKED.fullmatch(name))
            and not (name == "functools.partial" and is_tame)
        ]

    def build(self, run: Callable[[Check, Any, Any], None]) -> Any:
        """Build the object, and hand `run` each check that is due, with its two arguments."""
        import skops.io

        arrays = {name: parse_npy(part) for name, part in self.members.items() if ".npy" in name}
        for node in self.nodes:
            if check := foreign_checks.for_node(node):
                run(check, node, arrays)
        value = skops.io.loads(self.data, trusted=self.types)
        for part, owner in _parts(value, _is_slot):
            if check := foreign_checks.for_part(part, owner):
                run(check, part, owner)
        return value


def _run(check: Check, first: Any, second: Any) -> None:
    try:
        check.run(first, second)
    except Warning:
        raise
    except Exception:
        if not _is_out_of_date(check):
            raise
        warnings.warn(
            f"This timedlearn cannot check the {check.subject} of scikit-learn "
            f"{sklearn.__version__}. Load only files whose origin you know, or upgrade timedlearn.",
            stacklevel=2,
        )


@functools.cache
def _is_out_of_date(check: Check) -> bool:
    """Tell whether the check refuses even a model that the installed scikit-learn has just made."""
    import skops.io

    failures = []

    def try_only_this(due: Check, first: Any, second: Any) -> None:
        try:
            if due is check:
                check.run(first, second)
        except Exception as error:
            failures.append(error)

    if check.sound_model is not None:
        _Stored(skops.io.dumps(check.sound_model())).build(try_only_this)
    return bool(failures)


def _is_slot(value: Any) -> bool:
    return type(value) is tuple and len(value) == 2 and type(value[0]) is str and value[0] == _SLOT


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    pending = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _parts(root: Any, is_leaf: Callable[[Any], bool]) -> Iterator[tuple[Any, Any]]:
    """Yield all that `root` holds, each part with the nearest object that has it as an attribute.

    A part that two objects share is yielded once for each. Modules, classes and functions belong
    to the program, not to the model, and the walk never enters them.
    """
    seen = {}  # it holds the parts, so that a check which replaces one does not free its id
    pending = [(root, None)]
    while pending:
        part, owner = pending.pop()
        if inspect.ismethod(part):
            part = part.__self__
        if isinstance(part, str | int | float) or _is_code(part) or (id(part), id(owner)) in seen:
            continue
        seen[id(part), id(owner)] = part
        yield part, owner
        if is_leaf(part):
            continue
        if isinstance(part, dict):
            pending += [(item, owner) for item in part.values()]
        elif isinstance(part, list | tuple | set):
            pending += [(item, owner) for item in part]
        elif isinstance(part, np.ndarray) and part.dtype == object:
            pending += [(item, owner) for item in part.flat]
        elif isinstance(part, functools.partial):
            pending += [(item, owner) for item in (part.func, part.args, part.keywords)]
        elif hasattr(part, "__dict__"):
            pending += [(item, part) for item in vars(part).values()]


def _is_code(value: Any) -> bool:
    if isinstance(value, functools.partial):  # a routine too, from Python 3.14 on
        return False
    return isinstance(value, type | np.ufunc) or inspect.ismodule(value) or inspect.isroutine(value)
