"""A manifest's bytes as lines of text, gzipped or not, with a limit on their length."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple, TextIO, cast

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.sources.encoding import encoding_of, is_plain, not_text
from shardmill.storage import Location

MAX_LINE = 4_000_000  # characters

_BLOCK = 1 << 16
_FIRST_LINES, _FIRST_BYTES = 30_000, 500_000
_MOST_BYTES = 64_000_000  # more than a sample of rows can hold
_HEAD_CHARACTERS = 500_000
_HEAD_LINES = 1000


@contextmanager
def open_bytes(file: Location) -> Iterator[BinaryIO]:
    """Opens a manifest, unzipping it if its first bytes say so."""
    try:
        with file.open() as stream:
            zipped = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if zipped else stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{file} is damaged or cut short ({error}). Copy it again.") from None
    except (PermissionError, FileNotFoundError) as error:
        raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from None


def first_bytes(file: Location, length: int) -> bytes:
    with open_bytes(file) as stream:
        return stream.read(length)


class Span(NamedTuple):
    """`length` lines of a file from the byte `start`, which has so many lines `before` it.

    In Parquet and WebDataset they are rows, and `start` is the number of a row group or a tar.
    """

    start: int = 0
    before: int = 0
    length: int | None = None


def _telling(block: bytes, stream: BinaryIO) -> bytes:
    """Returns the block in whole characters, or nothing if it is plain ASCII."""
    if is_plain(block):
        return b""
    while block[-1] >= 0x80 and len(block) < 2 * _BLOCK and (more := stream.read(2)):
        block += more
    return block


@dataclass
class TextFile:
    """A manifest and its encoding, which its first block that is not plain ASCII shows.

    Attributes:
        is_settled: False while that block may be yet to come.
        size: Its bytes. None if it can only be read from the start.
        delimiter: What stands between cells, if a quoted one may hold a line break.
        spaced: Whether spaces may stand before a cell.
    """

    location: Location
    encoding: str
    is_settled: bool
    size: int | None
    expected_lines: int | None
    delimiter: str | None = None
    spaced: bool = False

    @staticmethod
    def detect(file: Location, options: SourceOptions) -> TextFile:
        """Looks at the start of the file, which is well beyond what a sample of rows takes."""
        telling, lines = b"", 0
        with open_bytes(file) as stream:
            while block := stream.read(_BLOCK):
                lines += block.count(b"\n") or block.count(b"\r")
                telling = telling or _telling(block, stream)
                if stream.tell() > (_FIRST_BYTES if lines > _FIRST_LINES else _MOST_BYTES):
                    break
            seen = stream.tell()
            size = None if isinstance(stream, gzip.GzipFile) else stream.seek(0, io.SEEK_END)
        expected = (size and lines * size // seen) if block else lines + 1
        is_settled = bool(options.text_encoding or telling) or not block
        encoding = encoding_of(telling, file, options.text_encoding)
        return TextFile(file, encoding, is_settled, size, expected)

    def settle(self, start: int | None) -> None:
        """Takes the byte before which all is plain ASCII, or None if the whole file is."""
        if not self.is_settled and start is not None:
            with open_bytes(self.location) as stream:
                stream.seek(start - start % _BLOCK)
                blocks = (_telling(b, stream) for b in iter(partial(stream.read, _BLOCK), b""))
                self.encoding = encoding_of(next(filter(None, blocks), b""), self.location, None)
        self.is_settled = True

    @property
    def detected(self) -> dict[str, str]:
        if self.encoding == "cp1252":
            return {"text encoding": "Windows-1252 (if names look wrong, pass --text-encoding)"}
        return {} if self.encoding == "utf-8" else {"text encoding": self.encoding}

    @contextmanager
    def open(self, start: int = 0) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" and not start else self.encoding
        with open_bytes(self.location) as stream:
            if start and stream.seek(0, io.SEEK_END) != self.size:
                raise UsageError(f"{self.location} changed while it was read. Run again.")
            stream.seek(start)
            try:
                yield io.TextIOWrapper(stream, encoding, newline="")
            except UnicodeError as error:
                raise not_text(self.location, self.encoding, error) from None

    def lines(self, span: Span) -> Iterator[str]:
        """Streams the lines with their endings. One that is too long is refused, mostly unread."""
        with self.open(span.start) as text:
            lines = islice(iter(partial(text.readline, MAX_LINE + 2), ""), span.length)
            for number, line in enumerate(lines, span.before + 1):
                if len(line) > MAX_LINE and len(line.rstrip("\r\n")) > MAX_LINE:
                    raise UsageError(
                        f"{self.location}, line {number:,}, is longer than the limit of "
                        f"{MAX_LINE:,} characters. Put each row on a line of its own, and keep "
                        "large values in files."
                    )
                yield line

    def head(self) -> list[str]:
        """Returns the first lines. A file with nothing in it is refused."""
        head, size = [], 0
        for line in self.lines(Span()):
            head.append(line)
            size += len(line)
            if len(head) >= _HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) >= 5):
                break
        if not any(line.strip() for line in head):
            raise UsageError(
                f"{self.location} is empty. Give a manifest with a row for each image."
            )
        return head
