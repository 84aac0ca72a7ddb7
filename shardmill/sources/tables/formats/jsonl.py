"""JSON Lines, and the same objects in one JSON array or spread over several lines each."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.options.source import SourceOptions
from shardmill.sources.tables.cells import MAX_NESTING
from shardmill.sources.tables.lines import MAX_LINE, Span, TextFile
from shardmill.sources.tables.table import Cells, Numbered, Table, columns_of, text_table
from shardmill.storage import Location

_BLOCK = 1 << 16
_BETWEEN = re.compile(r"[\s,\[\]]*")
_NOT_BY_LINE = re.compile(r"\s*(\[\s*[{\]]|\{[ \t]*[\r\n])")
_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
_decode = json.JSONDecoder(strict=False).raw_decode


def read_json(location: Location, options: SourceOptions) -> Table:
    file = TextFile.detect(location, options)
    with file.open() as text:
        by_value = _NOT_BY_LINE.match(text.read(_BLOCK))
    if by_value:
        file.size = file.expected_lines = None
        file.settle(0)
    table = text_table("jsonl", file, (), partial(_by_value if by_value else _by_line, file))
    if not table.sample and (first := next(table.records(Span()), None)):
        raise UsageError(
            f"{location}, line {first[0]:,}: {getattr(first[1], 'detail', '')}. JSON Lines has "
            'an object such as {"path": "a.jpg", "label": "cat"} on each line. '
            "For another kind of file, pass --source-format."
        )
    table.columns, table.typed, table.open_ended = columns_of(table.sample), True, True
    return table


def _record(value: Any) -> Cells | Rejected:
    return value if type(value) is dict else Rejected(Reason.BAD_ROW, "not a JSON object")


def _by_line(file: TextFile, span: Span) -> Iterator[Numbered]:
    for number, line in enumerate(file.lines(span), span.before + 1):
        text = line.strip().lstrip("\ufeff")
        if not text:
            continue
        try:
            value, end = _decode(text)
        except RecursionError:
            yield number, Rejected(Reason.BAD_ROW, _TOO_DEEP)
        except ValueError as error:
            cause = str(error).replace("line 1 ", "").partition(" (char")[0]
            yield number, Rejected(Reason.BAD_ROW, f"not JSON ({cause})")
        else:
            if end < len(text) and text[end:] != ",":
                yield number, Rejected(Reason.BAD_ROW, "not JSON (more follows the first value)")
            else:
                yield number, _record(value)


def _by_value(file: TextFile, _: Span) -> Iterator[Numbered]:
    """Rows are numbered by position, since an array may be all on one line."""
    with file.open() as text:
        buffer, position, number, depth = "", 0, 1, 0
        while True:
            between = _BETWEEN.match(buffer, position)
            assert between
            depth += between[0].count("[") - between[0].count("]")
            position = between.end()
            try:
                value, position = _decode(buffer, position)
            except RecursionError:
                raise UsageError(f"{file.location}: object {number:,} is {_TOO_DEEP}.") from None
            except ValueError as error:
                rest = buffer[position:]
                more = text.read(max(_BLOCK, len(rest))) if len(rest) <= MAX_LINE else ""
                if not more and not rest and not depth:
                    return
                if not more:
                    raise UsageError(
                        f"{file.location}: object {number:,} is not JSON, is cut short, or is "
                        f"longer than the limit of {MAX_LINE:,} characters "
                        f"({getattr(error, 'msg', error)}, near {rest[:60]!r}). Correct the file."
                    ) from None
                buffer, position = rest + more, 0
            else:
                yield number, _record(value)
                number += 1
