"""Files that appear whole or not at all, and the parts of an HTML page."""

from timedlearn._output import pages
from timedlearn._output.files import StrPath, atomic_write, check_writable
from timedlearn._output.pages import label, page, picture, table, tag, without_tex

__all__ = [
    "StrPath",
    "atomic_write",
    "check_writable",
    "label",
    "page",
    "pages",
    "picture",
    "table",
    "tag",
    "without_tex",
]
