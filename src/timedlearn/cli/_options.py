"""Options that several commands share. Nothing here imports NumPy, so ``--help`` stays quick."""

import argparse
import math
import random
from collections.abc import Callable
from typing import Any, TypeVar

#: The options of `add_data` that are keywords of `read_table`.
_READING = (
    *("target", "ignore", "nominal", "missing", "unlabelled", "format", "sheet", "header"),
    *("separator", "quote", "decimal", "day_first", "encoding", "ignore_case", "zero_based"),
    *("force_classes", "max_bytes"),
)
_FORMATS = (
    *("csv", "excel", "parquet", "feather", "libsvm", "arff", "keel"),
    *("libopf", "libopf-text", "opfython"),
)

_Number = TypeVar("_Number", int, float)


def _bounded(
    kind: type[_Number], accepts: Callable[[_Number], bool], wanted: str
) -> Callable[[str], _Number]:
    def parse(text: str) -> _Number:
        try:
            if accepts(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return parse


seconds = _bounded(float, lambda value: 0 < value < math.inf, "a positive number of seconds")
count = _bounded(int, lambda value: value > 0, "a positive whole number")
share = _bounded(float, lambda value: 0 <= value < 1, "a share of at least 0 and below 1")
_seed = _bounded(int, lambda value: 0 <= value < 2**32, "a whole number from 0 to 4294967295")


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add the argument MODEL, and ``--trusted``."""
    parser.add_argument("model", metavar="MODEL", help="a saved model, or LibOPF's classifier.opf")
    parser.add_argument(
        "--trusted",
        metavar="TYPES",
        type=lambda names: names.split(","),
        default=[],
        help="further Python types that the model may hold, with commas between them",
    )


def add_data(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    """Add the argument DATA and the options that say how to read it."""
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?" if optional else None,
        help="a data file, - for standard input, or a name such as digits or covertype",
    )
    group = parser.add_argument_group("reading DATA (by default, worked out from its content)")
    add = group.add_argument
    add("--target", metavar="COLUMN", help="the column of labels, by name or number from 1")
    add("--ignore", metavar="COLUMN", action="append", default=[], help="leave a column out")
    add("--nominal", metavar="COLUMN", action="append", default=[], help="read it as categories")
    add(
        "--missing",
        metavar="WORD",
        action="extend",
        type=lambda words: [words, *words.split(",")],
        help="a further word that means a gap, such as unknown or -999",
    )
    add("--unlabelled", choices=("drop", "error"), help="for rows with no label (default: drop)")
    add("--format", choices=_FORMATS, metavar="NAME", help=", ".join(_FORMATS))
    add("--sheet", metavar="NAME", help="of a workbook, by name or number from 1")
    add("--header", action=argparse.BooleanOptionalAction, help="the first row holds names")
    add("--separator", metavar="CHAR", help="between cells: a character, tab or space")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--quote", choices=('"', "'"), metavar="MARK", help="the quotation mark: \" or '")
    add("--day-first", action=argparse.BooleanOptionalAction, help="01/02/2024 is in February")
    add("--encoding", metavar="NAME", help="the text encoding, such as cp1250")
    add("--ignore-case", action=argparse.BooleanOptionalAction, help="Yes and yes are one value")
    add("--zero-based", action=argparse.BooleanOptionalAction, help="LIBSVM indices start at 0")
    add("--force-classes", action="store_true", help="accept labels that look like a quantity")
    add("--max-bytes", type=count, metavar="N", help="the size limit (default: 2 GiB)")


def reading(args: argparse.Namespace) -> dict[str, Any]:
    """Gather the options of `add_data` as keywords of `read_table`."""
    return {name: value for name in _READING if (value := getattr(args, name)) is not None}


def add_learning(parser: argparse.ArgumentParser) -> None:
    """Add ``--output`` for the model, and ``--time-limit``."""
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="save the model, with its preprocessing, here")
    add(
        "-t",
        "--time-limit",
        type=lambda text: None if text == "none" else seconds(text),
        default=1.0,
        metavar="SECONDS",
        help="for learning, apart from reading and scoring; or none (default: 1)",
    )


def add_scale(parser: argparse.ArgumentParser) -> None:
    """Add ``--scale``, for `_data.fit_encoder`."""
    parser.add_argument(
        "--scale",
        choices=("standard", "range", "none"),
        default="standard",
        help="scale numeric columns to unit variance (the default), to 0..1, or not at all",
    )


def add_holdout(parser: argparse.ArgumentParser) -> None:
    """Add ``--holdout``, for `comparison.split_rows`."""
    parser.add_argument(
        "--holdout",
        type=share,
        default=0.2,
        metavar="SHARE",
        help="the share of each class that is kept back for the score (default: 0.2)",
    )


def add_seed(parser: argparse.ArgumentParser) -> None:
    """Add ``--seed``. Without it a seed is drawn, which the command reports."""
    parser.add_argument(
        "--seed",
        type=_seed,
        default=random.SystemRandom().randrange(100_000),
        metavar="N",
        help="repeat the split and the other random choices of an earlier run",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    """Add ``--jobs``, an estimator's `n_jobs`."""
    parser.add_argument("--jobs", type=count, metavar="N", help="threads (default: every core)")


def add_force(parser: argparse.ArgumentParser) -> None:
    """Add ``--force``, for `_overwrite.check_outputs`."""
    parser.add_argument(
        "--force", action="store_true", help="replace files that are not earlier outputs"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    """Add ``--json``, for `_output.report`."""
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
