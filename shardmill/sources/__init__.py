"""Reading what users have, as parts that each give a stream of rows.

`tables` turns manifests and Python objects into rows, `folders` does the same for folders of
images, `annotations` for boxes and masks, and `records` for TFRecords. `detection` chooses among
them, and `settling` refuses a choice that does not account for the source's files.
"""

import os

from shardmill.options.source import SourceOptions
from shardmill.sources.base import OpenedSource
from shardmill.sources.commands import Command
from shardmill.sources.detection import FORMATS
from shardmill.sources.settling import EarlierReading, Settlement
from shardmill.storage import Location

__all__ = ["FORMATS", "Command", "EarlierReading", "OpenedSource", "open_source"]


def open_source(
    source: object,
    options: SourceOptions,
    *,
    exclude: Location | None = None,
    command: Command | None = None,
    earlier: EarlierReading | None = None,
) -> OpenedSource:
    """Detects what `source` is, from a sample of it.

    Args:
        source: A path, URL or glob, a DataFrame, arrays, or an iterable of dicts.
        exclude: A folder that is never read, as no output of Shardmill is.
        command: What a refusal adds its flags to.
        earlier: A reading to keep, with a warning in place of any refusal.

    Raises:
        UsageError: The source is missing, empty or in doubt, or lacks a named column. Its `parts`
            and `finish` may raise it too.
    """
    if command is None:
        is_path = isinstance(source, str | os.PathLike | Location)
        given = {name: value for name, value in vars(options).items() if value}
        command = Command(str(source) if is_path else None, options=given)
    return Settlement(source, options, exclude, command, earlier).open()
