"""The options that choose which of a source's rows are built."""

from __future__ import annotations

from dataclasses import dataclass

from shardmill.options.declare import OptionGroup, option, paths


@dataclass(frozen=True)
class ChoiceOptions(OptionGroup):
    title = "choosing rows"

    exclude: tuple[str, ...] = option(
        (),
        "leave out these ids: one on each line, or a quality.jsonl",
        paths,
        "FILE",
        repeatable=True,
    )
