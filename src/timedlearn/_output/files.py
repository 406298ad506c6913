"""The one way to write a file: whole or not at all.

The bytes go to a temporary file beside the target, which takes the target's name only once it is
complete and on disk. A crash, a full disk or Ctrl-C leaves the earlier file as it was. A writer
holds a lock on its temporary file, so the next one can tell what a killed process left behind.
"""

import errno
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

StrPath = str | os.PathLike[str]


def check_writable(path: StrPath) -> None:
    """Raise the OSError that writing `path` would, so that it can come before long work."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        code, reason = errno.EISDIR, "Is a folder"
    elif _is_stream(path):
        return
    elif not target.parent.is_dir():
        code, reason = errno.ENOENT, "Its folder does not exist"
    elif not all(os.access(each, os.W_OK) for each in (target.parent, target) if each.exists()):
        code, reason = errno.EACCES, "Permission denied"
    else:
        return
    raise OSError(code, reason, os.fspath(path))


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` if the block ends without an exception.

    A symbolic link is followed, and a replaced file keeps its permissions. A device or a pipe
    cannot be replaced, so it is written directly.
    """
    check_writable(path)
    if _is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    prefix = f".{target.name[:40]}."
    _clear_abandoned(target.parent, prefix)
    with _draft(target.parent, prefix) as (draft, file):
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


@contextmanager
def _draft(folder: Path, prefix: str) -> Iterator[tuple[Path, BinaryIO]]:
    """Make a temporary file that stays locked until the block ends, even once it is closed."""
    while True:
        draft = folder / f"{prefix}{os.urandom(6).hex()}.tmp"
        with ExitStack() as stack:
            stack.callback(draft.unlink, missing_ok=True)
            file = stack.enter_context(open(draft, "x+b"))
            if sys.platform != "win32":
                stack.callback(os.close, lock := os.dup(file.fileno()))
                with suppress(OSError):  # where there are no locks, nothing is cleared either
                    fcntl.flock(lock, fcntl.LOCK_EX)
            if draft.exists():  # another writer may have cleared it before it was locked
                yield draft, file
                return


def _clear_abandoned(folder: Path, prefix: str) -> None:
    pattern = re.compile(re.escape(prefix) + r"[0-9a-f]{12}\.tmp")
    for name in filter(pattern.fullmatch, os.listdir(folder) if os.access(folder, os.R_OK) else ()):
        with suppress(OSError), ExitStack() as stack:
            if sys.platform != "win32":  # Windows itself refuses to delete a file that is open
                stack.callback(os.close, lock := os.open(folder / name, os.O_RDWR | os.O_NONBLOCK))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(folder / name)


def _is_stream(path: StrPath) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)
