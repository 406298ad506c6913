"""What quotes and apostrophes mean in delimited text, beyond the usual double quotes.

Each rewriting keeps every cell on its line, so that messages still name the right one.
"""

import re

_SAMPLE_BYTES = 2**16
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+][.,]?\d[\d., ]*([eE][-+]?\d+)?", re.A)
_R_BARE_WORD = re.compile(rb"\b(?:NA|NaN|nan|Inf|TRUE|FALSE)\b|(?<=\d)[eETZ]")


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text


def with_double_quotes(data: bytes, separator: str, quote: str | None) -> bytes:
    """Turn 'in town' into "in town", if nearly all cells that start with ' also end with it."""
    sample = data[:_SAMPLE_BYTES]
    if quote == '"' or (quote is None and b"'" not in sample):
        return data
    parting = b" \t" if separator == " " else re.escape(separator.encode())
    start, end = rb"(?<![^%s\n]) *+" % parting, rb" *+(?![^%s\r\n])" % parting
    cell = re.compile(rb"%s'((?:[^'\n]++|''|'(?!%s)){0,50}+)'(?=%s)" % (start, end, end))
    if quote is None:
        rest, closed = cell.subn(b"", sample)
        if re.search(start + b'"', rest) or closed <= 10 * len(re.findall(start + b"'", rest)):
            return data

    def requoted(match: re.Match[bytes]) -> bytes:
        text = match[1].replace(b"''", b"'").replace(b"\\'", b"'")
        return b'"%s"' % text.replace(b'"', b'""')

    return cell.sub(requoted, data)


def with_r_gaps(data: bytes, start: int, has_header: bool) -> bytes:
    """Turn a bare NA or nan from the byte `start` on into ?, if all other text is quoted."""
    first = data.rfind(b"\n", 0, max(start - 1, 0)) + 1 if has_header else start
    sample = data[first : data.find(b"\n", start + _SAMPLE_BYTES) + 1 or None].split(b'"')
    # Text with a separator in it would be quoted by any program.
    is_by_choice = any(re.fullmatch(rb"[^,;|\t\n]+", text) for text in sample[1::2])
    if not is_by_choice or re.search(rb"[A-Za-z]", _R_BARE_WORD.sub(b"", b" ".join(sample[::2]))):
        return data
    if not any(word in data for word in (b"NA", b"NaN", b"nan")):
        return data
    parts = data[start:].split(b'"')
    parts[::2] = re.sub(
        rb"NA\b(?<!\wNA)|(?:nan|NaN)\b(?<!\w...)", b"?", b"\0".join(parts[::2])
    ).split(b"\0")
    return data[:start] + b'"'.join(parts)
