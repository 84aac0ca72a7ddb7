"""The options that say how a source is read, where detection would not do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from shardmill.model.splits import canonical_split
from shardmill.options.declare import (
    OptionGroup,
    names,
    one_of,
    option,
    pairs,
    path,
    paths,
    switch,
    text,
)

_TYPES = {
    **dict.fromkeys(("int64", "int"), "int64"),
    **dict.fromkeys(("float", "float32"), "float"),
    **dict.fromkeys(("bytes", "string", "str", "text"), "bytes"),
}


def _column_types(value: Any) -> tuple[tuple[str, str], ...]:
    given = pairs(value)
    if not all(kind.lower() in _TYPES for _, kind in given):
        raise ValueError("the types are int64, float and bytes")
    return tuple((name, _TYPES[kind.lower()]) for name, kind in given)


def _text_encoding(value: Any) -> str:
    try:
        "a".encode(text(value))
    except LookupError:
        raise ValueError("give an encoding such as utf-8, cp1251 or shift_jis") from None
    return str(value)


def _shape(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else text(value)


def _character(value: Any) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(value, text(value))
    if len(character) != 1 or character in '"\r\n':
        raise ValueError("give one character, or tab or space")
    return character


def _split_names(value: Any) -> tuple[tuple[str, str], ...]:
    given = pairs(value)
    if not all(canonical_split(name) for _, name in given):
        raise ValueError("name each split with letters, digits and _")
    return given


def _swaps(value: Any) -> tuple[tuple[str, str], ...]:
    return () if value == "none" else pairs(value)


@dataclass(frozen=True)
class SourceOptions(OptionGroup):
    """Overrides of what is detected."""

    title = "source (detected unless given)"

    source_format: str | None = option(None, "the kind of source", text, "FORMAT")
    task: str | None = option(
        None,
        "which annotations to use where a source has several",
        one_of("classify", "detect", "segment", "instances", "keypoints"),
        "classify|detect|segment|instances|keypoints",
    )
    image_root: str | None = option(None, "the folder that image paths start from", path, "DIR")
    masks: str | None = option(None, "a folder of class masks, named like the images", path, "DIR")
    legend: str | None = option(
        None, "the classes of the masks' values or colours", path, "FILE|auto"
    )
    pattern: str | None = option(
        None, "fields in an image's path, as in '{split}/{label}.{}.jpg'", text, "PATTERN"
    )
    join: tuple[str, ...] = option(
        (), "a table that gives images labels, splits or columns", paths, "FILE", repeatable=True
    )
    path_column: str | None = option(None, "the column of image paths", text, "COLUMN")
    label_column: str | None = option(
        None, "the column of labels, several one-hot columns, or none", text, "COLUMN"
    )
    split_column: str | None = option(None, "the column of splits", text, "COLUMN")
    split_names: tuple[tuple[str, str], ...] = option(
        (), "what the values of the split column mean", _split_names, "0=train,1=test"
    )
    id_column: str | None = option(None, "the column that names a row for good", text, "COLUMN")
    group_by: str | None = option(None, "keep rows that share it in one split", text, "COLUMN")
    no_image: bool = option(False, "the rows have no image", switch)
    multi_label: bool = option(False, "an image may have several labels", switch)
    columns: tuple[str, ...] | None = option(
        None, "the other columns to store (default: all)", names, "A,B"
    )
    column_type: tuple[tuple[str, str], ...] = option(
        (), "store a column as int64, float or bytes", _column_types, "NAME=TYPE", repeatable=True
    )
    box_format: str | None = option(
        None,
        "what a box's values are: xyxy, xywh or cxcywh; with an angle, xywhr or cxcywha",
        one_of("xyxy", "xywh", "cxcywh", "xywhr", "cxcywha"),
        "FORM",
    )
    swap_points: tuple[tuple[str, str], ...] | None = option(
        None, "the keypoints that trade places in a flip", _swaps, "A=B,C=D|none"
    )
    shape: str | tuple[int, ...] | None = option(
        None, "of raw pixels in records that do not state it", _shape, "H,W,C"
    )
    runs_along: str | None = option(
        None, "how run-length masks count pixels", one_of("columns", "rows"), "columns|rows"
    )
    label_separator: str | None = option(
        None, "what stands between the labels of one cell", _character, "CHAR"
    )
    header: str | None = option(
        None, "whether a table's first row names its columns", one_of("yes", "no"), "yes|no"
    )
    delimiter: str | None = option(None, "what stands between a table's cells", _character, "CHAR")
    decimal_mark: str | None = option(
        None, "how a table writes fractions", one_of("point", "comma"), "point|comma"
    )
    text_encoding: str | None = option(
        None, "the encoding of text, unless Unicode or Windows-1252", _text_encoding, "NAME"
    )
