"""The container of a saved model: a zip archive that ends with its own SHA-256.

Only small models are compressed, so a small file cannot ask for much memory, and a large model is
saved quickly. Members have no dates, so equal models give equal files. docs/saved-models.md has
the layout.
"""

import hashlib
import io
import json
import zipfile
from typing import Any

from timedlearn._output import StrPath, atomic_write
from timedlearn.io._bytes import ARCHIVE_ERRORS, ZIP, open_member

FORMAT = "timedlearn-model"
#: Raised when a file can no longer be read by the releases before.
VERSION = 2

MANIFEST = "manifest.json"
_SEAL = b"sha256:"
_DIGITS = 64
_MOST_COMPRESSED = 2**26  # bytes, of all members once unpacked


def write_archive(path: StrPath, manifest: dict[str, Any], members: dict[str, bytes]) -> None:
    """Write the manifest, with the format's name and version added, and the members it names."""
    manifest = {"format": FORMAT, "version": VERSION, **manifest}
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":"))
    members, buffer = {MANIFEST: text.encode(), **members}, io.BytesIO()
    is_small = sum(map(len, members.values())) <= _MOST_COMPRESSED
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o100644 << 16  # a plain Unix file
            archive.writestr(member, content, zipfile.ZIP_DEFLATED if is_small else None)
        archive.comment = _SEAL + b"0" * _DIGITS
    body = buffer.getbuffer()[:-_DIGITS]
    with atomic_write(path) as file:
        file.write(body)
        file.write(hashlib.sha256(body).hexdigest().encode())


def read_archive(source: str, data: bytes) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the manifest and the other members of a file that is whole and not too new."""
    if not data.startswith(ZIP):
        hint = " It looks like a pickle, which is never loaded." * data.startswith(b"\x80")
        if ZIP.startswith(data):
            hint = " It is empty or truncated."
        raise ValueError(f"{source} is not a saved model.{hint}")
    try:
        members = stored_members(data)
    except ARCHIVE_ERRORS as error:
        raise ValueError(f"{source} is truncated or damaged: {error}.") from None
    try:
        manifest = json.loads(members.pop(MANIFEST))
        if manifest["format"] != FORMAT:
            raise ValueError
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ValueError(
            f"{source} is not a saved model, or was altered: it has no valid {MANIFEST}."
        ) from None
    # The version comes first, since a later format may be sealed in another way.
    version = manifest.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, from a newer timedlearn; this one reads up to "
            f"version {VERSION}. Upgrade timedlearn."
        )
    if hashlib.sha256(memoryview(data)[:-_DIGITS]).hexdigest().encode() != data[-_DIGITS:]:
        raise ValueError(f"{source} was altered or damaged: its checksum does not match.")
    if type(version) is not int or version < 1:
        raise ValueError(f"{source} is damaged: {version!r} is no format version.")
    return manifest, members


def stored_members(data: bytes) -> dict[str, bytes]:
    """Read a zip archive whose members together are small, or no larger than it is."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > max(len(data), _MOST_COMPRESSED):
            raise zipfile.BadZipFile("it was altered to hold far more than its own size")
        members = {}
        for member in archive.infolist():
            with open_member(archive, member) as stream:
                members[member.filename] = stream.read(member.file_size)
        return members
