"""The lines of a results file: JSON, the plan and then a record a trial (docs/comparing.md)."""

import codecs
import dataclasses
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

from timedlearn.comparison._migrations import migrated
from timedlearn.comparison._records import STATUSES, DataSet, Plan, Record, Trial, unpack_bits

FORMAT = "timedlearn comparison"
VERSION = 2

_OPENING = json.dumps({"format": FORMAT}).encode()[:-1]


class Contents(NamedTuple):
    plan: Plan | None
    records: list[Record]
    #: The bytes that hold them, which is all but an unfinished last line.
    size: int


def settings_of(plan: Plan) -> dict[str, Any]:
    """Return what the caller chose, apart from the data."""
    names = [field.name for field in dataclasses.fields(plan)]
    return {name: getattr(plan, name) for name in names if name not in ("datasets", "anytime")}


def first_line(plan: Plan) -> dict[str, Any]:
    datasets = {name: vars(dataset) for name, dataset in plan.datasets.items()}
    fields = {"format": FORMAT, "version": VERSION, "datasets": datasets, "anytime": plan.anytime}
    return fields | settings_of(plan)


def parse(content: bytes, path: Any) -> Contents:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError(f"{path} is UTF-16 text, but a results file is UTF-8. Save it as UTF-8.")
    plan: Plan | None = None
    records: dict[Trial, Record] = {}
    size = 0
    for number, line in enumerate(content.splitlines(keepends=True), 1):
        text = line.removeprefix(codecs.BOM_UTF8).strip()
        fields = _decode(text)
        if text and fields is None and not line.endswith((b"\n", b"\r")):
            # Zeros are what a power cut leaves. Without a plan, the file may be somebody else's.
            start = text.rstrip(b"\0")[: len(_OPENING)]
            if plan is not None or (start and _OPENING.startswith(start)):
                break
        if text and plan is None:
            plan = _plan(fields, path, number)
        elif text and plan is not None:
            with _naming_line(
                path, number, " Delete that line, and resuming runs its trial again."
            ):
                record = _record(fields, plan)
                if records.setdefault(record.trial, record) is not record:
                    raise ValueError("it repeats the trial of an earlier line")
        size += len(line)
    return Contents(plan, list(records.values()), size)


def _decode(text: bytes) -> dict[str, Any] | None:
    try:
        fields = json.loads(text.decode())
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None


@contextmanager
def _naming_line(path: Any, number: int, advice: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}, line {number} is damaged: {error}.{advice}") from None


def _plan(fields: dict[str, Any] | None, path: Any, number: int) -> Plan:
    if fields is None or fields.get("format") != FORMAT:
        raise ValueError(
            f"{path} is not a results file: line {number} is not the plan of a comparison."
        )
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this timedlearn reads "
            f"up to version {VERSION}. Upgrade timedlearn."
        )
    with _naming_line(path, number):
        if version not in (1, VERSION):
            raise ValueError(f"version cannot be {version!r:.40}")
        plan = _build(Plan, migrated(fields))
        datasets = {name: _build(DataSet, each) for name, each in plan.datasets.items()}
        plan = dataclasses.replace(plan, datasets=datasets)
        sizes = [plan.n_trials, *plan.time_limits, *(each.n_rows for each in datasets.values())]
        if min(sizes) <= 0:
            raise ValueError("it plans no trials")
        if any(len(set(items)) < len(items) for items in (plan.selections, plan.time_limits)):
            raise ValueError("it lists a selection or a time limit twice")
    return plan


def _record(fields: dict[str, Any] | None, plan: Plan) -> Record:
    if fields is None:
        raise ValueError("it is not a JSON object in UTF-8")
    if len(plan.datasets) == 1:  # its name is a caption, which a resumed run may change
        fields = fields | {"dataset": next(iter(plan.datasets))}
    record = _build(Record, fields)
    if not plan.includes(record.trial):
        raise ValueError(f"{record.trial} is not in the plan")
    if record.status not in STATUSES or (record.score is None) != (record.status == "failed"):
        raise ValueError(f"status {record.status!r} does not go with score {record.score}")
    dataset = plan.datasets[record.dataset]
    if record.status != "failed":
        unpack_bits(record.support, dataset.n_rows)
    labels = range(-1, len(dataset.classes))
    if any(len(point) != 3 or point[2] not in labels for point in record.points or ()):
        raise ValueError("points must be lists of x, y and class")
    return record


def _build(kind: Any, fields: Any) -> Any:
    """Fill a dataclass. Keys that it lacks are passed over, so a later release may add some."""
    if not isinstance(fields, dict):
        raise ValueError(f"{fields!r:.40} is not a JSON object")
    values = {}
    for field in dataclasses.fields(kind):
        if field.name not in fields and field.default is not None:
            raise ValueError(f"{field.name} is missing")
        value = values[field.name] = fields.get(field.name)
        if not _conforms(value, field.type):
            raise ValueError(f"{field.name} cannot be {value!r:.40}")
    return kind(**values)


def _conforms(value: Any, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_conforms(value, option) for option in get_args(kind))
    if get_origin(kind) is list:
        (item_kind,) = get_args(kind)
        return isinstance(value, list) and all(_conforms(item, item_kind) for item in value)
    if kind is float:
        return type(value) is int or (type(value) is float and math.isfinite(value))
    return kind is Any or type(value) is (get_origin(kind) or kind)
