"""An archive as a source: its paths are made to lead into it, and any reader does the rest."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from shardmill.options.source import SourceOptions
from shardmill.processes.workers import Workers
from shardmill.sources.base import OpenedSource, SourcePart
from shardmill.storage import Location, locate, locate_given
from shardmill.storage.archives.paths import MARK, archive_stem

PATH_OPTIONS = ("image_root", "masks", "legend")  # those of a source that name one path


class Archives:
    """The archives that one source's paths go through."""

    def __init__(self) -> None:
        self._entered: dict[str, list[str]] = {}  # with their warnings

    def enter(self, path: str | os.PathLike[str] | Location) -> Location:
        """Returns where a path such as `data.zip` or `data.zip/train` leads."""
        steps = locate_given(path).path.split("/")
        for number, step in enumerate(steps):
            if archive_stem(name := step.removesuffix(MARK)):
                file = locate("/".join([*steps[:number], name]))
                if file.is_file():
                    from shardmill.storage.archives.opened import open_archive

                    self._entered[file.path] = open_archive(file.path, anew=True).index.warnings()
                    steps[number] = name + MARK
        return locate("/".join(steps) or "/")

    def enter_options(self, options: SourceOptions) -> SourceOptions:
        def entered(path: str) -> str:
            location = self.enter(path)
            return path if location == locate(path) else location.path

        changes: dict[str, Any] = {
            n: entered(p) for n in PATH_OPTIONS if (p := getattr(options, n))
        }
        return replace(options, join=tuple(map(entered, options.join)), **changes)

    def attend(self, source: OpenedSource) -> None:
        """Adds their warnings, and has them shared with workers on other machines."""
        entered, cut = self._entered, source.parts
        source.warnings += [f"{path}: {text}" for path, texts in entered.items() for text in texts]

        def parts(workers: Workers, folder: Location) -> list[SourcePart]:
            for path in () if workers.are_on_this_machine else entered:
                from shardmill.storage.archives.opened import open_archive

                open_archive(path).share(folder)
            return cut(workers, folder)

        source.parts = parts
