"""Parts of an HTML report: one page, with no script and no outside reference.

Users' text stays text. In the page all of it passes `tag`; in a picture a name passes `label`,
and the figure `without_tex`. Matplotlib is imported only when a figure is at hand.
"""

import base64
import html
import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

AnyFigure = TypeVar("AnyFigure")

_LONGEST_LABEL = 40

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em;
  color: #1a1a1a; background: white; }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc; }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums; }
th, td { padding: .2em .8em; border-bottom: 1px solid #e4e4e4; text-align: left;
  vertical-align: top; overflow-wrap: break-word; max-width: 42em; }
figure { margin: 1.5em 0; }
figcaption { color: #555; font-size: .9em; }
img { max-width: 100%; }
"""


def page(title: str, parts: Iterable[str]) -> bytes:
    """Join the results of `tag`, `table` and `picture` into a file's content."""
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        tag("title", title),
        f"<style>{_STYLE}</style>\n</head>\n<body>",
        tag("h1", title),
        *parts,
        "</body>\n</html>\n",
    ]
    return "\n".join(lines).encode(errors="xmlcharrefreplace")


def tag(name: str, text: Any) -> str:
    return f"<{name}>{html.escape(str(text))}</{name}>"


def table(headings: Sequence[Any], rows: Iterable[Iterable[Any]]) -> str:
    lines = ["".join(tag("th", heading) for heading in headings)]
    lines += ["".join(tag("td", cell) for cell in row) for row in rows]
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def picture(draw: Callable[[], Any], caption: str) -> str:
    """Embed the figure that `draw` makes, in Matplotlib's default style whatever the user's is.

    It is SVG whose text stays text, so that the browser's fonts serve any script.
    """
    from matplotlib import style

    content = io.BytesIO()
    with style.context(["default", {"svg.fonttype": "none"}]), ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # filters are the process's
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(content, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
    image = f'<img alt="{html.escape(caption)}" src="{source}">'
    return f"<figure>{image}{tag('figcaption', caption)}</figure>"


def label(name: str, line: int = _LONGEST_LABEL) -> str:
    """Keep a user's name from being read as a formula, breaking an SVG or filling the figure."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    if len(name) > _LONGEST_LABEL:
        name = f"{name[: _LONGEST_LABEL // 2]}…{name[-_LONGEST_LABEL // 2 + 1 :]}"
    return textwrap.fill(name, line).replace("$", r"\$")


def without_tex(figure: AnyFigure) -> AnyFigure:
    """Keep a finished figure's or Axes' text from TeX, which ``text.usetex`` would run on it."""
    from matplotlib.text import Text

    for text in figure.findobj(Text):  # type: ignore[attr-defined]
        text.set_usetex(False)
    return figure
