"""Sources that are Python objects: DataFrames, arrays, and iterables of dicts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason, Rejected
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.options.source import SourceOptions
from shardmill.sources.tables.formats.arrays import arrays_table
from shardmill.sources.tables.lines import Span
from shardmill.sources.tables.pixels import is_embedded, snapshot
from shardmill.sources.tables.table import Cells, Numbered, Table, columns_of, sample_of, take_head

_KERAS_SPLITS = {2: ("train", "test"), 3: ("train", "validation", "test")}


def memory_table(source: Any, options: SourceOptions) -> Table:
    """Returns the table for an object. No library is imported that the caller has not."""
    if hasattr(source, "itertuples"):
        return _frame_table(source)
    if hasattr(source, "to_batches"):  # Arrow
        return _dicts_table(lambda: (r for b in source.to_batches(1024) for r in b.to_pylist()))
    if hasattr(source, "iter_rows"):  # Polars
        return _dicts_table(lambda: source.iter_rows(named=True))
    if (arrays := _named_arrays(source)) is not None:
        return arrays_table(arrays, options, "The source")
    if not isinstance(source, Iterable) or isinstance(source, bytes | Mapping):
        raise UsageError(
            f"This {type(source).__name__} cannot be a source. Give a path, a DataFrame, "
            "(images, labels), or an iterable of dicts."
        )
    # Only a list is sure to give the same rows again: a loader may shuffle, or be costly.
    return _dicts_table(lambda: source, once=not isinstance(source, list | tuple))


def _is_pair(value: Any) -> bool:
    """Whether it is `(images, labels)`, and not two rows."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    if any(
        isinstance(side, str | bytes | Mapping) or not hasattr(side, "__len__") for side in value
    ):
        return False
    if hasattr(value[0], "shape"):
        return isinstance(value, tuple) or len(value[0].shape) != len(
            getattr(value[1], "shape", ())
        )
    return isinstance(value, tuple) and isinstance(value[0], list)


def _named_arrays(source: Any) -> dict[str, Any] | None:
    if isinstance(source, tuple) and len(source) in _KERAS_SPLITS and all(map(_is_pair, source)):
        source = dict(zip(_KERAS_SPLITS[len(source)], source, strict=True))
    if _is_pair(source):
        return {"image": source[0], "label": source[1]}
    if hasattr(source, "shape") and hasattr(source, "dtype"):
        return {"image": source}
    if not isinstance(source, Mapping) or not source:
        return None
    arrays = {}
    for key, value in source.items():
        if str(key).lower() not in STANDARD_SPLITS:
            arrays[str(key)] = value
        elif _is_pair(value):
            arrays |= {f"{key}_image": value[0], f"{key}_label": value[1]}
        elif hasattr(value, "dtype"):
            arrays[f"{key}_image"] = value
        else:
            raise UsageError(
                f"Split {key!r} of the source must be (images, labels) or an array of images. "
                "Join other kinds of rows into one source, with a column named split."
            )
    return arrays


def _frame_table(frame: Any) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = tuple(str(name).strip() for name in frame.columns)
    if len(set(columns)) < len(columns):
        twice = next(name for name in columns if columns.count(name) > 1)
        raise UsageError(f"The DataFrame has two columns named {twice!r}. Rename one.")

    def records(_: Span) -> Iterator[Numbered]:
        for number, values in enumerate(frame.itertuples(index=False, name=None), 1):
            yield number, dict(zip(columns, values, strict=True))

    sample = sample_of(records(Span()))
    hidden = frozenset({"Unnamed: 0"})
    return Table("dataframe", "The DataFrame", columns, records, sample, typed=True, hidden=hidden)


def _record(item: Any, once: bool) -> Cells | Rejected:
    if hasattr(item, "_asdict"):
        item = item._asdict()
    elif isinstance(item, tuple | list) and len(item) == 2:
        item = {"image": item[0], "label": item[1]}
    elif isinstance(item, str | os.PathLike) or (not isinstance(item, dict) and is_embedded(item)):
        item = {"image": item}
    if not hasattr(item, "items"):
        return Rejected(Reason.BAD_ROW, f"a {type(item).__name__} in place of a dict")
    return {str(key): _kept(value, once) for key, value in item.items()}


def _kept(value: Any, once: bool) -> Any:
    """Copies what a generator may fill again for its next row."""
    if type(value) in (str, int, float, bytes):
        return value
    if once and hasattr(value, "getbands"):
        return snapshot(value)
    if hasattr(value, "numpy"):
        value = value.numpy()
    return value.copy() if isinstance(value, list | dict) or hasattr(value, "strides") else value


def _dicts_table(items: Callable[[], Iterable[Any]], *, once: bool = False) -> Table:
    def fresh(_: Span) -> Iterator[Numbered]:
        return enumerate((_record(item, once) for item in items()), 1)

    rest = fresh(Span())
    head = take_head(rest)
    sample = sample_of(head)
    if head and not sample:
        raise UsageError(
            f"The source gives {getattr(head[0][1], 'detail', '')}, such as "
            "{'path': 'a.jpg', 'label': 'cat'}."
        )
    records = (lambda _: chain(head, rest)) if once else fresh
    columns = columns_of(sample)
    return Table(
        "dicts", "The source", columns, records, sample, None, True, open_ended=True, once=once
    )
