"""Bytes as text, for every file that a source has."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress

from shardmill.model.errors import UsageError
from shardmill.storage import Location

SAY_ENCODING = "Save it as UTF-8, or name its encoding with --text-encoding."

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
# A few characters are enough to tell by, if they are not lost among a million plain ones.
_TELLING = re.compile(rb"[^\x01-\x7f]")
_CONTEXT, _SAMPLE = 64, 1 << 16


class NotText(UsageError):
    """A file is binary, or not in the encoding that it starts in or was said to be in."""


def is_plain(data: bytes) -> bool:
    """Whether the bytes are ASCII, and so say nothing of a file's encoding."""
    return data.isascii() and b"\0" not in data


def encoding_of(data: bytes, name: object, given: str | None) -> str:
    """Returns the codec of a file that holds `data`, unless `--text-encoding` has `given` it."""
    if given or not (first := _TELLING.search(data)):
        return codecs.lookup(given or "utf-8").name
    import chardet

    start = max(first.start() - _CONTEXT, 0)
    sample = data[start : start + _SAMPLE]
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise NotText(f"{name} is binary or damaged: it holds bytes such as NUL. {SAY_ENCODING}")
    # Any bytes pass for Windows-1252. A file with whole UTF-8 characters in it has a stray byte.
    is_utf8 = found == "utf-8-sig" or (found == "cp1252" and _UTF8_CHARACTER.search(sample))
    return "utf-8" if is_utf8 else codecs.lookup(found).name


def not_text(name: object, encoding: str, error: UnicodeError) -> NotText:
    if not isinstance(error, UnicodeDecodeError):
        return NotText(f"{name}: {error}. {SAY_ENCODING}")
    near = error.object[max(error.start - 30, 0) : error.end + 10]
    return NotText(f"{name} is not {encoding} throughout: see {near!r}. {SAY_ENCODING}")


def decode(data: bytes, name: object, given: str | None) -> str:
    """Returns a whole file as text, without a byte order mark. Raises `NotText`."""
    encoding = encoding_of(data, name, given)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise not_text(f"{name}, line {line:,},", encoding, error) from None


def xml_text(data: bytes, name: object, given: str | None) -> str:
    """Like `decode`. XML declares its encoding, but editors leave declarations that are untrue."""
    if not given and (declared := _DECLARED.match(data)):
        with suppress(LookupError, UnicodeError):
            if (text := data.decode(declared[1].decode())).startswith("<?xml"):
                return text
    return decode(data, name, given).lstrip()


def glimpse(data: bytes) -> str:
    """Returns the start of any file as text to recognise it by. A binary one has none."""
    try:
        return data.decode(encoding_of(data, "", None), "replace").removeprefix("\ufeff")
    except NotText:
        return ""


def read_text(file: Location, given: str | None) -> str:
    """Returns a file that the whole source depends on, or raises `UsageError`."""
    try:
        return decode(file.read_bytes(), file, given)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from None


def read_lines(file: Location, given: str | None) -> list[str]:
    """Like `read_text`, as stripped lines, less the empty ones."""
    return [stripped for line in read_text(file, given).splitlines() if (stripped := line.strip())]
