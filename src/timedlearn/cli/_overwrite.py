"""Which files a command may replace, checked before it does any work.

Invariant: without ``--force``, a file is replaced only if the user named it and its content is of
the kind that would be written. An input is never replaced, and no two outputs share a file.
"""

import argparse
import os
import re
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Output(NamedTuple):
    """A file that a command will write. A `path` of None or "-" is no file."""

    path: str | os.PathLike[str] | None
    #: One of `_KINDS`, or any word if `is_earlier` is given.
    kind: str
    #: False if the command made the name up.
    named: bool = True
    #: Tells an earlier output from other files, where the format does not.
    is_earlier: Callable[[str], bool] | None = None


def check_outputs(
    args: argparse.Namespace,
    outputs: Iterable[Output],
    inputs: Iterable[str | os.PathLike[str] | None] = (),
) -> None:
    """Refuse outputs that cannot be written, that clash, or that would destroy something."""
    from timedlearn.io import open_output

    read = {_identity(path) for path in inputs if path and os.path.isfile(path)}
    written: dict[object, str] = {}
    for output in outputs:
        if output.path is None or (path := os.fspath(output.path)) == "-":
            continue
        open_output(path)  # which checks at once, and writes nothing until it is entered
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe
            continue
        if (identity := _identity(path)) in read:
            raise ValueError(f"{path} is also an input; choose another name for the output.")
        if identity in written:
            raise ValueError(
                f"The {written[identity]} and the {output.kind} would go to the same file, {path}. "
                "Choose another name for one."
            )
        written[identity] = output.kind
        if not args.force and os.path.exists(path):
            _check_replaceable(path, output)


def _check_replaceable(path: str, output: Output) -> None:
    if not output.named:
        raise ValueError(f"{path} exists already. Move it, or add --force to replace it.")
    is_earlier = output.is_earlier or _KINDS[output.kind]
    if os.path.getsize(path) and not is_earlier(path):
        raise ValueError(
            f"{path} holds something other than an earlier {output.kind}. Choose another name, or "
            "add --force to replace it."
        )


def _identity(path: str | os.PathLike[str]) -> object:
    """Return what all names of a file share, links and other spellings too."""
    if os.path.exists(path) and (status := os.stat(path)).st_ino:
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def _starts(pattern: bytes) -> Callable[[str], bool]:
    def test(path: str) -> bool:
        with open(path, "rb") as file:
            return re.match(pattern, file.read(512), re.S) is not None

    return test


def _is_model(path: str) -> bool:
    from timedlearn.io import is_model_file

    return is_model_file(path)


def _is_results(path: str) -> bool:
    from timedlearn.comparison import is_results_file

    return is_results_file(path)


def _is_data_set(path: str) -> bool:
    """Tell whether a file reads as features and labels. A workbook may hold more than that."""
    from timedlearn.io import read_table

    if _starts(rb"\xd0\xcf\x11\xe0|PK(?!.*\.npy)")(path):
        return False
    with warnings.catch_warnings(action="ignore"):
        try:
            read_table(path, force_classes=True)
        except ValueError:
            return False
    return True


_KINDS: dict[str, Callable[[str], bool]] = {
    "model": _is_model,
    "ONNX model": _starts(rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a]"),  # its first two fields
    "data set": _is_data_set,
    "results file": _is_results,
    "report": _starts(rb"(?i)\s*<(!DOCTYPE )?html"),
    "picture": _starts(rb"\x89PNG|%PDF|.*<svg"),
    "image": _starts(rb"\x89PNG|II[*+]\0|MM\0[*+]"),
}
