"""The options that say how a source is read, where detection would not do."""

from __future__ import annotations

from dataclasses import dataclass

from shardmill.options.declare import OptionGroup, names, one_of, option, pairs, path, switch, text


@dataclass(frozen=True)
class SourceOptions(OptionGroup):
    """Overrides of what is detected."""

    title = "source (detected unless given)"

    source_format: str | None = option(None, "the kind of source", text, "FORMAT")
    task: str | None = option(
        None,
        "which annotations to use where a source has several",
        one_of("classify", "detect", "segment"),
        "classify|detect|segment",
    )
    image_root: str | None = option(None, "the folder that image paths start from", path, "DIR")
    masks: str | None = option(None, "a folder of class masks, named like the images", path, "DIR")
    path_column: str | None = option(None, "the column of image paths", text, "COLUMN")
    label_column: str | None = option(None, "the column of labels", text, "COLUMN")
    split_column: str | None = option(None, "the column of splits", text, "COLUMN")
    id_column: str | None = option(None, "the column that names a row for good", text, "COLUMN")
    group_by: str | None = option(None, "keep rows that share it in one split", text, "COLUMN")
    no_image: bool = option(False, "the rows have no image", switch)
    multi_label: bool = option(False, "an image may have several labels", switch)
    columns: tuple[str, ...] | None = option(
        None, "the other columns to store (default: all)", names, "A,B"
    )
    column_type: tuple[tuple[str, str], ...] = option(
        (), "store a column as int64, float or bytes", pairs, "NAME=TYPE", repeatable=True
    )
