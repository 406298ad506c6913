"""Reading a results file, and adding to it under a lock. `_format` says what its lines hold.

A record is on the disk before the next is taken. The only bytes ever removed are a last line
that a killed run left unfinished; any other damage is reported, and the file is left as it is.
"""

import dataclasses
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from timedlearn._output import StrPath
from timedlearn.comparison._fingerprint import difference
from timedlearn.comparison._format import FORMAT, first_line, parse, settings_of
from timedlearn.comparison._records import Plan, Record


def read(path: StrPath) -> tuple[Plan, list[Record]]:
    """Read a results file, even one that a run is adding to."""
    plan, records, _ = parse(Path(path).read_bytes(), path)
    if plan is None:
        raise ValueError(f"{path} holds no comparison: it is empty or its first line is cut short.")
    return plan, records


def is_results_file(path: StrPath) -> bool:
    """Tell a results file of `compare` from any other, by its first bytes.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    bool
        True also if the file is damaged or in UTF-16; `Comparison.load` then says so.
    """
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(128).replace(b"\0", b"")


class ResultsFile:
    """A results file that this run alone may add to."""

    def __init__(self, file: FileIO) -> None:
        self._file = file
        file.seek(0)
        content = file.readall()
        self.plan, self.records, self._size = parse(content, file.name)
        self._unterminated = self._size > 0 and content[self._size - 1] not in b"\r\n"

    @classmethod
    @contextmanager
    def open(cls, path: StrPath) -> Iterator["ResultsFile"]:
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"{path} cannot keep results: it is not a regular file.")
        with FileIO(os.fspath(path), "a+") as file, _locked(path):
            results = cls(file)
            try:
                yield results
            finally:
                # A call that was wrong from its first trial must not bind the file to its plan.
                if results.plan is None and not results.records:
                    with suppress(OSError):
                        file.truncate(0)

    def begin(self, plan: Plan) -> Plan:
        """Start a new file with `plan`, or require that an old one was started with it.

        Return the plan to follow: trials go on in the way that the file's earlier ones ran.
        """
        if (old := self.plan) is None:
            self._write(first_line(plan))
            return plan
        if len(old.datasets) == len(plan.datasets) == 1:  # then its name is only a caption
            (name,) = plan.datasets
            old = dataclasses.replace(old, datasets={name: next(iter(old.datasets.values()))})
            self.records = [dataclasses.replace(record, dataset=name) for record in self.records]
        if found := _difference(old, plan):
            raise ValueError(
                f"{self._file.name} holds a comparison with {found}. "
                "Resume with the same data and settings, or choose another results file."
            )
        return dataclasses.replace(plan, anytime=old.anytime)

    def append(self, record: Record) -> None:
        self._write(vars(record))
        self.records.append(record)

    def _write(self, fields: dict[str, Any]) -> None:
        line = ("\n" * self._unterminated + json.dumps(fields, allow_nan=False) + "\n").encode()
        try:
            self._file.truncate(self._size)
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
            os.fsync(self._file.fileno())
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self._size)
            advice = "The trials in the file are safe, and the same call resumes from them"
            raise OSError(error.errno, f"{error.strerror}. {advice}", self._file.name) from error
        self._size += len(line)
        self._unterminated = False


@contextmanager
def _locked(path: StrPath) -> Iterator[None]:
    """Hold a lock file beside `path`. The death of the process releases it too."""
    lock = FileLock(f"{os.path.realpath(path)}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ValueError(
            f"Another run is writing to {path}. Wait for it, or choose another file."
        ) from None
    except (OSError, NotImplementedError) as error:
        warnings.warn(
            f"{path} cannot be locked ({error}): start no second run on it.", stacklevel=2
        )
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def _difference(old: Plan, new: Plan) -> str | None:
    if old.datasets.keys() != new.datasets.keys():
        return f"other data: the sets are {list(old.datasets)} there and {list(new.datasets)} here"
    for name, dataset in old.datasets.items():
        if dataset.data != new.datasets[name].data:
            size = f"{dataset.n_rows} rows by {dataset.n_columns}"
            return f"other data ({f'{name}: ' * bool(name)}{size}; values and order count too)"
    found = difference(settings_of(old), settings_of(new))
    return found and f"other settings: {found}"
