"""What the commands print: results on standard output, everything else on standard error."""

import argparse
import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# The readers' messages name Python keywords in backticks, such as `header=False`.
_KEYWORD = re.compile(r"`([a-z_]+)=([^`]*)`")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


def note(text: str) -> None:
    """Print progress or a remark on standard error."""
    print(text, file=sys.stderr, flush=True)


def write_text(output: str | None, text: str) -> None:
    from timedlearn.io import open_output

    if output is None or output == "-":
        sys.stdout.write(text)
        return
    with open_output(output) as file:
        file.write(text.encode())


def report(args: argparse.Namespace, result: Mapping[str, Any], text: str) -> None:
    """Print `result` as one JSON object if ``--json`` was given, and `text` otherwise."""
    print(as_json(result) if args.json else text)


def as_json(result: Mapping[str, Any]) -> str:
    return json.dumps(_plain(result), ensure_ascii=False)


def aligned(rows: Iterable[tuple[str, Any]]) -> str:
    """Lay out (heading, value) pairs as two columns."""
    rows = list(rows)
    width = max(len(heading) for heading, _ in rows)
    return "\n".join(f"{heading:<{width}}  {one_line(str(value))}" for heading, value in rows)


def some_of(names: Sequence[Any], most: int = 8) -> str:
    """Quote the first few names."""
    shown = ", ".join(repr(str(name)[:40]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def one_line(text: str) -> str:
    """Spell out line breaks and other control characters, which a label from a file may hold."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def describe(problem: BaseException | str) -> str:
    """Put an error or a warning on one line, with options in place of Python keywords."""
    if isinstance(problem, OSError) and problem.filename and problem.strerror:
        text = f"{problem.filename}: {problem.strerror}."
    elif isinstance(problem, MemoryError):
        text = f"Out of memory. {problem}"
    else:
        text = str(problem)
    return one_line(_KEYWORD.sub(_as_option, re.sub(r"\s*\n\s*", " ", text.strip())))


def _as_option(match: re.Match[str]) -> str:
    name, value = match[1].replace("_", "-"), match[2].strip("[]").replace("', '", ",")
    if value in ("True", "False"):
        return f"--{name}" if value == "True" else f"--no-{name}"
    return f"--{name} {value}".rstrip()


def _plain(value: Any) -> Any:
    """Turn NumPy values into JSON's, and NaN and infinity, which JSON lacks, into null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
