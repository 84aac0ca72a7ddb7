"""`--pattern`: a label, a split and columns from the path of each image."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from shardmill.model.annotations import Fault, Problem
from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import canonical_split
from shardmill.model.text import count
from shardmill.options.source import SourceOptions
from shardmill.sources.base import Item, OpenedSource, Remarks, SourcePart
from shardmill.sources.borrowed import those_of
from shardmill.sources.paths.names import row_id, split_in, words

_PIECE = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|\*\*/|[{}])")
_FIELD = re.compile(r"\{([^\W\d]\w*)?\}|\{(split):standard\}")
_EXTENSION = re.compile(r"\.\w+$")


class PathPattern:
    """A pattern, parsed. A field takes as little as it can, but all words before a number.

    So `{label}_{}.jpg` finds `great_dane` in `great_dane_12.jpg`.
    """

    def __init__(self, text: str) -> None:
        self.text, self.fields = text, list[str]()
        self.standard_splits = "{split:standard}" in text
        pieces = _PIECE.split(row_id(text.replace("\\", "/").removeprefix("./")))
        self._before_number, self._shortest, self._longest = (
            re.compile(self._expression(pieces, *how), re.DOTALL)
            for how in ((True, "+?"), (False, "+?"), (False, "+"))
        )

    def _expression(self, pieces: list[str], numbered: bool, repeat: str) -> str:
        self.fields, parts, after_label = [], [], False
        for place, piece in enumerate(pieces):
            if place % 2 == 0:
                ending = _EXTENSION.search(piece) if place == len(pieces) - 1 else None
                parts.append(re.escape(piece[: ending.start()] if ending else piece))
                parts.append(f"(?i:{re.escape(ending[0])})" if ending else "")
                after_label &= "/" not in piece
            elif piece in ("{{", "}}", "**/"):
                parts.append("(?:[^/]+/)*" if piece == "**/" else re.escape(piece[0]))
            elif (field := _FIELD.fullmatch(piece)) and (field[1] or "a").isidentifier():
                name = field[1] or field[2]
                parts.append(r"(?=\d)" * (numbered and after_label))
                if name in self.fields:
                    parts.append(f"(?P={name})")
                else:
                    parts.append(f"(?P<{name}>[^/]{repeat})" if name else "[^/]*?")
                    self.fields += [name] if name else []
                after_label = name == "label"
            else:
                raise UsageError(
                    f"--pattern cannot be {self.text!r}: {piece} is no field. Write {{label}}, "
                    "{split}, {a_name} or {}, and a brace of the path twice."
                )
        return "".join(parts)

    def match(self, path: str) -> tuple[dict[str, str], bool] | None:
        """Returns the fields, and whether the label could as well be a longer one."""
        if match := self._before_number.fullmatch(path):
            return match.groupdict(), False
        if not (match := self._shortest.fullmatch(path)):
            return None
        longest = self._longest.fullmatch(path) or match
        return match.groupdict(), match.groupdict().get("label") != longest.groupdict().get("label")


@dataclass
class _RowsWithFields:
    """Streams a part's rows with the fields of their paths."""

    part: SourcePart
    pattern: PathPattern
    root: str
    options: SourceOptions

    def __call__(self, remarks: Remarks) -> Iterator[Item]:
        for item in self.part.rows(remarks):
            yield self._filled(item, remarks) if isinstance(item, Row) else item

    def _filled(self, row: Row, remarks: Remarks) -> Item:
        options = self.options
        is_below = isinstance(row.image, str) and row.image.startswith(self.root)
        path = row_id(str(row.image)[len(self.root) :]) if is_below else row.filename
        fields, is_ambiguous = self.pattern.match(path) or (None, False)
        split = fields.pop(options.split_column or "split", None) if fields else None
        split = dict(options.split_names).get(split or "", split)
        if fields is None or (self.pattern.standard_splits and not split_in(split or "")):
            remarks.merge(Remarks(unmatched=1, first_unmatched={path}))
            return Problem(row.id, Fault.NOT_LISTED, "left out: it does not match --pattern")
        remarks.matched += 1
        if is_ambiguous:
            remarks.merge(Remarks(first_ambiguous={path}))
        if split:
            standard = self.pattern.standard_splits or len(words(split)) == 1
            row.split = (standard and split_in(split)) or canonical_split(split)
            if row.split is None:
                detail = f"{split!r} cannot name a split; use letters, digits and _"
                return Rejection(row.id, row.row, Reason.BAD_ROW, detail)
        row.group = fields.get(options.group_by or "", row.group)
        if (label := fields.pop(options.label_column or "label", None)) is not None:
            labels = label.split(options.label_separator) if options.label_separator else [label]
            row.labels = tuple(sorted({name.strip() for name in labels} - {""}))
        stored = {
            k: v for k, v in fields.items() if options.columns is None or k in options.columns
        }
        row.columns = {**row.columns, **stored} if stored else row.columns
        return row


def with_pattern(
    source: OpenedSource, pattern: PathPattern, root: str, options: SourceOptions
) -> None:
    """Gives the rows the fields of their paths below `root`, and leaves out the other rows."""
    options = those_of(options, pattern.fields.__contains__)
    cut, finish = source.parts, source.finish

    def matched(parts: list[SourcePart]) -> list[SourcePart]:
        return [replace(part, rows=_RowsWithFields(part, pattern, root, options)) for part in parts]

    def further(remarks: Remarks, *given: Any) -> list[SourcePart]:
        parts = matched(finish(remarks, *given))
        example = min(remarks.first_unmatched, default="")
        if remarks.unmatched and not remarks.matched:
            raise UsageError(
                f"No image matches --pattern {pattern.text!r}. It must fit a whole path below "
                f"SOURCE, such as {example!r}; **/ stands for any folders."
            )
        if remarks.unmatched:
            what = count(remarks.unmatched, "image that does", "images that do")
            source.warnings.append(f"Left out {what} not match --pattern, such as {example}.")
        for path in remarks.first_ambiguous:
            source.warnings.append(
                f"--pattern fits {path} in several ways, and the shortest label was taken. "
                "To say otherwise, write a {} for each further word."
            )
        return parts

    source.parts, source.finish = lambda *given: matched(cut(*given)), further
    source.detected["pattern"] = pattern.text
    source.heeded |= {"label_separator", "column_type", "decimal_mark"}
    if (options.split_column or "split") in pattern.fields:
        source.has_splits = True
        source.heeded.add("split_names")
    if (label := options.label_column or "label") in pattern.fields:
        if source.has_boxes:
            raise UsageError(f"The source has boxes, so an image has no {{{label}}}. Rename it.")
        is_float = dict(options.column_type).get(label) == "float"
        source.has_labels, source.classes = True, None
        source.label_type = "float" if is_float else "class"
