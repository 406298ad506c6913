"""What data files and saved models share about zip archives."""

import lzma
import struct
import zipfile
import zlib
from typing import IO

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


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Open a member that `zipfile` unpacks piece by piece, so that a size limit can hold."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("only the zip methods 'store' and 'deflate' are read")
    if member.header_offset < 0:
        raise zipfile.BadZipFile("a member starts before the file does")
    return archive.open(member)
