"""From a file to its bytes: unpacked within a size limit and, for text, as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import struct
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np

from timedlearn._columns.messages import listed
from timedlearn._engine.threads import thread_count
from timedlearn.io._table import MAX_BYTES, too_large

#: What the standard library raises on a damaged archive.
ARCHIVE_ERRORS = (
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    UnicodeDecodeError,
    lzma.LZMAError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)
ZIP = b"PK\x03\x04"

_STREAMS: dict[bytes, Any] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"PAR1\x15": "a Parquet file. Read it with pandas, or save it as CSV",
    b"\x93NUMPY": "a single NumPy array. Save X and y together, with numpy.savez",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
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
        if size > _BLOCK and hasattr(os, "preadv") and (data := _read_in_parts(file, size)):
            return data
        return file.read() if size else _read_all(file, f"{path}: its size", max_bytes)


def _read_in_parts(file: IO[bytes], size: int) -> bytes | None:
    """Read on every core, since fresh memory is what takes the time. None if the size changed."""
    result = io.BytesIO(bytes(size))  # which hands its bytes back without a copy
    with result.getbuffer() as view, ThreadPoolExecutor(thread_count(None)) as pool:

        def read(start: int) -> int:
            return os.preadv(file.fileno(), [view[start : start + _BLOCK]], start)

        total = sum(pool.map(read, range(0, size, _BLOCK)))
    return result.getvalue() if total == size == os.fstat(file.fileno()).st_size else None


def unpack(source: str, data: bytes, max_bytes: int) -> bytes:
    """Undo gzip, bzip2, xz or a zip archive of one file. Other data, .npz too, comes back as is."""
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


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Open a member that `zipfile` unpacks piece by piece, so that a size limit can hold."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("only the zip methods 'store' and 'deflate' are read")
    if member.header_offset < 0:
        raise zipfile.BadZipFile("a member starts before the file does")
    return archive.open(member)


def as_utf8(source: str, data: bytes, encoding: str | None) -> bytes:
    """Return text as UTF-8 with no byte-order mark, and LF or CRLF at the ends of lines."""
    if encoding is None:
        encoding = _marked_encoding(data)
    if encoding is None:
        _refuse_binary(source, data)
    if encoding is not None or not data.isascii():
        data = _decode(source, data, encoding).lstrip("\ufeff").encode()
    if _has_lone_cr(data):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(f"{source}, line {line}: it holds a NUL character, which text does not.")
    return data.removesuffix(b"\x1a")  # DOS programs end a file with Ctrl-Z


def _has_lone_cr(data: bytes) -> bool:
    """Tell old Mac line ends from CRLF, which every reader takes and would be slow to replace."""
    if b"\r" not in data:
        return False
    content = np.frombuffer(data, np.uint8)
    blocks = (content[start : start + 2**18 + 1] for start in range(0, len(data), 2**18))
    return data.endswith(b"\r") or any(((b[:-1] == 13) & (b[1:] != 10)).any() for b in blocks)


def _refuse_binary(source: str, data: bytes) -> None:
    for magic, what in _UNREAD.items():
        if data.startswith(magic):
            raise ValueError(f"{source} is {what}.")
    if len(re.findall(rb"[\0-\x08]", data[:1000])) > 5:
        raise ValueError(f"{source} is a binary file in none of the formats that can be read.")


def _marked_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[:400:2], data[1:400:2]
    for low, high, encoding in ((even, odd, "utf-16-le"), (odd, even, "utf-16-be")):
        if 2 * high.count(0) > len(high) and 0 not in low:
            return encoding
    return None


def _decode(source: str, data: bytes, encoding: str | None) -> str:
    try:
        try:
            return data.decode(encoding or "utf-8")
        except UnicodeDecodeError:
            # Accents that are valid UTF-8 beside others that are not: two files were joined.
            if encoding or not data.decode(errors="ignore").isascii():
                raise
            return data.decode("cp1252")
    except LookupError:
        raise ValueError(f"There is no text encoding called {encoding!r}.") from None
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding or "utf-8", errors="replace").split("\n")
        raise ValueError(
            f"{source}, line {len(before)}, character {len(before[-1]) + 1}: this is not "
            f"{encoding or 'UTF-8'} text. Save the file as UTF-8, or pass `encoding=NAME`."
        ) from None


def _only_member(source: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/") and not member.filename.startswith("__MACOSX/")
    ]
    names = [member.filename for member in members]
    if "manifest.json" in names:
        raise ValueError(f"{source} is a saved model, not a data set.")
    if all(name.endswith(".npy") for name in names):
        return None
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise ValueError(f"{source} is an Excel or OpenDocument file. Save the sheet as CSV.")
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
