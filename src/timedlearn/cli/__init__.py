"""The ``timedlearn`` command.

A subcommand is a module ``_NAME`` with ``configure(parser)`` and ``run(args)``. Only the one that
was asked for is imported, so ``--help`` loads no NumPy. Results go to standard output, all else
to standard error. A user's mistake is a ValueError or an OSError, and ends as one line.
"""

import argparse
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from timedlearn import __version__
from timedlearn.cli._output import describe, note

__all__ = ["main"]

_COMMANDS = {
    "auto": "find the best model for a table within a time limit",
    "learn": "learn the best classifier that the time limit allows",
    "predict": "print a saved model's label for each row of a file",
    "score": "measure a saved model on a labelled file",
    "label": "label a file's rows in the terminal, the most useful ones first",
    "export": "write a saved model as ONNX, to run it without Python",
    "compare": "find which classifier is best within each time limit",
    "prune": "train a One-vs-One ensemble and drop the classifiers it does not need",
    "cluster": "group the rows of a file by their density",
    "segment": "cut objects out of an image from a few strokes",
    "convert": "write a data set or a model in another format",
    "info": "show the version, SIMD level and threads, or describe a file",
}
_MISTAKE, _USAGE, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE, f"timedlearn: error: {message} (see '{self.prog} --help')\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default the process's arguments; return its exit status."""
    owns_process = argv is None
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # so that labels survive a pipe in any locale
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, set())
            warnings.simplefilter("ignore", DeprecationWarning)  # nothing a user could act on
            args = _parser(argv).parse_args(argv)
            if owns_process:
                _import_libraries()
            status = args.run(args)
        sys.stdout.flush()
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else _MISTAKE
    except KeyboardInterrupt:
        note("timedlearn: interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has all it wants, as `head` has. Python would fail again in its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("TIMEDLEARN_TRACEBACK"):
            raise
        note(f"timedlearn: error: {describe(error)}")
        return _MISTAKE
    return status or 0


def _parser(argv: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="timedlearn",
        description="The best classifier you can have by a deadline.",
        epilog="Try: timedlearn auto digits --time-limit 1",
    )
    parser.add_argument("--version", action="version", version=f"timedlearn {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in _COMMANDS.items():
        sentence = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(name, help=purpose, description=sentence)
        if argv[:1] == [name]:
            module = import_module(f"timedlearn.cli._{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def _import_libraries() -> None:
    """Keep the garbage collector off their objects, which would take a tenth of a short run."""
    gc.disable()
    try:
        for name in ("pandas", "sklearn.metrics"):
            import_module(name)
        gc.freeze()
    finally:
        gc.enable()


def _show_warning(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    """Show each warning once, though a command may read the same rows several times."""
    if (text := describe(message)) not in shown:
        shown.add(text)
        note(f"timedlearn: warning: {text}")
