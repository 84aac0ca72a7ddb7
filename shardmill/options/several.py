"""One of a dataset's several sources, as the user gives it."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.splits import canonical_split
from shardmill.model.text import did_you_mean
from shardmill.options.choice import ChoiceOptions, label_name
from shardmill.options.source import SourceOptions

OWN_OPTIONS = (*SourceOptions.declarations(), "map_labels")


class Source:
    """A source with options of its own. `shardmill.build` takes a list of them.

    Args:
        path: Whatever `shardmill.build` takes as its only source.
        name: What the column `source` holds for its rows. By default the end of the path.
        split: The split of all its rows, which `--split` leaves whole.
        **options: `map_labels`, and those that say how a source is read, such as `label_column`.
            Each replaces the build's own, except that the build's `map_labels` follows this one.
    """

    def __init__(
        self, path: object, *, name: str | None = None, split: str | None = None, **options: Any
    ) -> None:
        if name is not None and (not isinstance(name, str) or not name.strip() or ":" in name):
            raise UsageError(f"A source cannot be named {name!r}. Give some text without a colon.")
        self.path, self.name = path, name and label_name(name)
        self.split = canonical_split(split) if isinstance(split, str) else None
        if split is not None and self.split is None:
            raise UsageError(
                f"A source's split cannot be {split!r}. Give one name, such as train or test. "
                "Shares belong to the build's own split option."
            )
        for option in options:
            if option not in OWN_OPTIONS:
                raise UsageError(
                    f"A source has no option {option!r}.{did_you_mean(option, OWN_OPTIONS)} It "
                    "takes map_labels and the options that say how it is read. Give any other "
                    "to the whole build."
                )
        self.map_labels = ChoiceOptions(map_labels=options.pop("map_labels", ())).map_labels
        parsed = SourceOptions(**options)
        self.options = {option: getattr(parsed, option) for option in options}

    def __repr__(self) -> str:
        given = {"name": self.name, "split": self.split, "map_labels": self.map_labels}
        words = [f"{key}={value!r}" for key, value in (given | self.options).items() if value]
        path = repr(os.fspath(self.path)) if isinstance(self.path, str | os.PathLike) else "..."
        return f"Source({', '.join([path, *words])})"

    def options_after(self, shared: SourceOptions) -> SourceOptions:
        return replace(shared, **self.options)


def sources_in(source: object) -> list[Source] | None:
    """Returns None for the one source of an ordinary build, which a plain list of paths is."""
    items = source if isinstance(source, list | tuple) else [source]
    if not any(isinstance(item, Source) for item in items):
        return None
    if not all(isinstance(item, Source | str | os.PathLike) for item in items):
        raise UsageError("The list mixes sources with other things. Put each in shardmill.Source.")
    return [item if isinstance(item, Source) else Source(item) for item in items]
