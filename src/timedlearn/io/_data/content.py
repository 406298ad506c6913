"""From a file to its bytes: unpacked within a size limit and, for text, as UTF-8."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from codecs import BOM_UTF8
from typing import IO, Any

from charset_normalizer import from_bytes

from timedlearn._table import listed
from timedlearn.io._bytes import ARCHIVE_ERRORS, ZIP, open_member
from timedlearn.io._data.sheet import MAX_BYTES, too_large

#: Members that mark a zip archive as an Excel or OpenDocument file.
WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}

_STREAMS: dict[bytes, Any] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
# A table is no prose, so none of it is judged by its likeness to a language (`chunk_size`). That
# leaves a byte-order mark, and then the first of these encodings in which every byte is valid.
_DETECTION: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"],
    "chunk_size": 0,
    "preemptive_behaviour": False,
}
_BLOCK = 2**23
# Beyond this size, data that swells this many times over is refused without unpacking the rest.
_ANY_RATIO_BYTES, _MAX_RATIO = 2**27, 300


def read_bytes(path: str, max_bytes: int) -> bytes:
    """Read a file, or standard input for "-"."""
    if path == "-":
        return _read_all(sys.stdin.buffer, "Standard input", max_bytes)
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > max_bytes:
            raise too_large(f"{path}: its size", max_bytes)
        return file.read() if size else _read_all(file, f"{path}: its size", max_bytes)


def unpack(source: str, data: bytes, max_bytes: int) -> bytes:
    """Undo gzip, bzip2, xz or a zip archive of one file. Other data comes back as it is."""
    what, max_bytes = f"{source}: its unpacked size", unpacked_limit(data, max_bytes)
    try:
        for magic, opener in _STREAMS.items():
            if re.match(magic, data):
                with opener(io.BytesIO(data)) as stream:
                    return _read_all(stream, what, max_bytes)
        if data.startswith(ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                member = _only_member(source, archive)
                if member is None:
                    return data
                if member.file_size > max_bytes:
                    raise too_large(what, max_bytes)
                with open_member(archive, member) as stream:
                    return _read_all(stream, what, max_bytes)
    except ARCHIVE_ERRORS as error:
        raise ValueError(f"{source} is truncated or damaged: {error}") from None
    return data


def unpacked_limit(packed: bytes, max_bytes: int) -> int:
    """Return how large `packed` may become: `max_bytes`, or less if that is just the default."""
    if max_bytes != MAX_BYTES:
        return max_bytes
    return min(max_bytes, max(_ANY_RATIO_BYTES, _MAX_RATIO * len(packed)))


def as_utf8(source: str, data: bytes, encoding: str | None) -> bytes:
    """Return text as UTF-8 with no byte-order mark, and LF or CRLF at the ends of lines."""
    try:
        name = encoding or from_bytes(data, **_DETECTION)[0].encoding
        if encoding or name != "utf_8":
            data = data.decode(name).encode()
    except (LookupError, ValueError):
        raise ValueError(
            f"{source} is a binary file, or is not {encoding or 'Unicode or Windows-1252'} text. "
            "Save it as UTF-8, or pass `encoding=NAME`."
        ) from None
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(
            f"{source}, line {line}: it holds a NUL character, as a binary file does. Remove it, "
            "or if the text is UTF-16 or UTF-32, pass `encoding=NAME`."
        )
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        data = re.sub(rb"\r\n?", b"\n", data)
    return data.removeprefix(BOM_UTF8).removesuffix(b"\x1a")  # DOS ends a file with Ctrl-Z


def _only_member(source: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/") and not member.filename.startswith("__MACOSX/")
    ]
    names = [member.filename for member in members]
    if "manifest.json" in names:
        raise ValueError(f"{source} is a saved model, not a data set.")
    if all(name.endswith(".npy") for name in names) or WORKBOOK_PARTS.intersection(names):
        return None
    if len(members) > 1:
        raise ValueError(f"{source} holds several files ({listed(names)}). Unpack the one to read.")
    return members[0]


def _read_all(stream: IO[bytes], what: str, max_bytes: int) -> bytes:
    content = io.BytesIO()
    while block := stream.read(_BLOCK):
        if content.tell() + len(block) > max_bytes:
            raise too_large(what, max_bytes)
        content.write(block)
    return content.getvalue()
