"""The one way to write a file: whole or not at all.

The bytes go to a temporary file beside the target, which takes the target's name only once it is
complete and on disk. A crash, a full disk or Ctrl-C leaves the earlier file as it was.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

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
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "x+b") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: StrPath) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)
