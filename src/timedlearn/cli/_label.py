"""``timedlearn label``: show the rows that a `Labeler` asks for, and take one key for each."""

import argparse
import os
import shutil
import string
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from timedlearn.cli import _options
from timedlearn.cli._overwrite import Output, check_outputs

_NEW, _SKIP, _UNDO, _QUIT = "nsuq"
_KEYS = [key for key in f"1234567890{string.ascii_letters}" if key.lower() not in "nsuq"]
_MOST_COLUMNS, _MOST_LINES = 40, 8  # that are shown of a row, and of a cell


def configure(parser: argparse.ArgumentParser) -> None:
    _options.add_data(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="LABELS", help="a CSV file to write, or resume")
    add(
        "--classes",
        type=lambda names: [name.strip() for name in names.split(",") if name.strip()],
        default=[],
        metavar="NAMES",
        help="the classes that get the first keys, with commas between them",
    )
    _options.add_seed(parser)
    _options.add_jobs(parser)
    _options.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from timedlearn import Labeler
    from timedlearn.cli._labels_file import LabelsFile, is_labels_file
    from timedlearn.io import read_table

    if "-" in (args.data, args.output):
        raise ValueError("The terminal is needed for the keys, so DATA and LABELS must be files.")
    output = Output(args.output, "file of labels", is_earlier=is_labels_file)
    check_outputs(args, [output], [args.data])
    options: dict[str, Any] = _options.reading(args) | {"labels": False}
    table = read_table(args.data, **options)
    target = [table.schema.target] if table.schema.target else []
    cells = read_table(args.data, **options, keep=[*table.X, *target]).kept
    given = [cell.strip() or None for cell in cells.pop(*target)] if target else [None] * len(cells)
    file = LabelsFile(args.output, cells, args.data)
    labeler = Labeler(table.X, n_jobs=args.jobs, random_state=args.seed)
    _ask(labeler, cells, given, file, args.classes)
    print(f"{len(file.labels):,} labels are in {_plain(args.output)}.")


def _ask(labeler: Any, cells: Any, given: list[Any], file: Any, first_classes: list[str]) -> None:
    """Ask until the user quits. `given` has the labels that DATA itself holds."""
    known = [*first_classes, *sorted(filter(None, set(given))), *file.labels.values()]
    classes, skipped, again = list(dict.fromkeys(known)), set[int](), None
    while True:
        labels = list(given)
        for row, label in file.labels.items():
            labels[row] = label
        rows = labeler.update(labels).suggest(len(skipped) + 1).tolist()
        row = next((row for row in [again, *rows] if row is not None and row not in skipped), None)
        keys = dict(zip(_KEYS, classes, strict=False)) if row is not None else {}
        again = row
        with _single_keys() as next_key:
            print(_screen(labeler, cells, row, keys), flush=True)
            allowed = {*keys, _UNDO, _QUIT, *([] if row is None else [_NEW, _SKIP])}
            key = next(key for key in iter(next_key, None) if key in allowed)
        if key == _QUIT:
            return
        if key == _UNDO:
            again = file.undo() if file.labels else row
        elif key == _SKIP and row is not None:
            skipped.add(row)
        elif label := _class_named(classes) if key == _NEW else keys[key]:
            file.add(row, label)
            classes, again = list(dict.fromkeys([*classes, label])), None


def _class_named(classes: list[str]) -> str:
    """Read a name. One that differs from a class only in its case is that class."""
    print("Name of the class: ", end="", flush=True)
    name = _plain(sys.stdin.readline()).strip()
    return next((known for known in classes if known.casefold() == name.casefold()), name)


def _screen(labeler: Any, cells: Any, row: int | None, keys: dict[str, str]) -> str:
    import textwrap

    scores = labeler.scores_
    status = f"{scores['n_labels']:,} labelled"
    if "interval" in scores:
        status += "; right on {:.0%} to {:.0%} of random rows".format(*scores["interval"])
    if row is None:
        return f"\nNo row is left; {status}.\n[{_UNDO}] undo  [{_QUIT}] quit"
    names = [_plain(name)[:24] for name in cells.columns[:_MOST_COLUMNS]]
    indent = max(map(len, names)) + 4
    width = max(indent + 20, shutil.get_terminal_size().columns - 1)
    lines = [f"\nRow {row + 1:,} of {len(cells):,}; {status}"]
    for name, cell in zip(names, cells.iloc[row], strict=False):
        wrapper = textwrap.TextWrapper(
            width, f"  {name}".ljust(indent), " " * indent, max_lines=_MOST_LINES
        )
        text = _plain(str(cell)[: width * _MOST_LINES])
        lines += wrapper.wrap(text) or [f"  {name}"]
    if hidden := cells.shape[1] - len(names):
        lines.append(f"  and {hidden:,} more columns")
    choices = "  ".join(f"[{key}] {_plain(label)}" for key, label in keys.items())
    actions = f"[{_NEW}] new class  [{_SKIP}] skip  [{_UNDO}] undo  [{_QUIT}] quit"
    return "\n".join([*lines, *filter(None, [choices]), actions])


def _plain(text: str) -> str:
    """Put a space for each character that could steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


@contextmanager
def _single_keys() -> Iterator[Callable[[], str]]:
    """Yield a function that waits for one key. The end of the input quits."""

    def next_key() -> str:
        return (sys.stdin.read(1) or _QUIT).replace("\x04", _QUIT)

    if not os.isatty(sys.stdin.fileno()):
        yield next_key
    elif sys.platform == "win32":
        import msvcrt

        yield lambda: msvcrt.getwch().replace("\x03", _QUIT)
    else:
        import termios
        import tty

        usual = termios.tcgetattr(sys.stdin)
        try:
            tty.setcbreak(sys.stdin, termios.TCSANOW)
            yield next_key
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, usual)
