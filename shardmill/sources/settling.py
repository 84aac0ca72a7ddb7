"""A guess is never published: a reading that is in doubt stops the build, or has been chosen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.options.source import SourceOptions
from shardmill.processes.workers import Workers
from shardmill.sources.annotations.mask_classes import is_auto
from shardmill.sources.base import OpenedSource, Remarks, SourcePart
from shardmill.sources.commands import Command
from shardmill.sources.detection import detect
from shardmill.sources.doubts import Choice, Doubt, Unsettled
from shardmill.sources.folders.layout import FOLDERS, LAYOUTS
from shardmill.storage import Location, locate
from shardmill.storage.archives.paths import archive_stem
from shardmill.storage.scratch import scratch_folder

# With any of these, the user has said how the source is to be read.
SETTLING = ("source_format", "pattern", "join", "masks", "label_column", "path_column", "no_image")
_MOST_CHOICES, _MOST_STEPS, _MOST_TRIALS = 10, 3, 30


@dataclass(frozen=True)
class EarlierReading:
    """How the last version's source was read. `is_same_path` compares it with today's."""

    version: str
    format: str
    joined: Sequence[str] = ()
    is_same_path: bool = True
    class_ids: Mapping[str, int] = field(default_factory=dict)


@dataclass
class Settlement:
    """Opens one source, and turns the doubts about it into a refusal or into warnings."""

    source: object
    options: SourceOptions
    exclude: Location | None
    command: Command
    earlier: EarlierReading | None
    _is_kept: bool = False
    _trials: int = 0

    def open(self) -> OpenedSource:
        with self._offering():
            opened = self._detect()
        self._judge(opened)
        cut, finish = opened.parts, opened.finish

        def parts(workers: Workers, folder: Location) -> list[SourcePart]:
            with self._offering():
                return cut(workers, folder)

        def further(remarks: Remarks, workers: Workers, folder: Location) -> list[SourcePart]:
            with self._offering():
                more = finish(remarks, workers, folder)
            self._judge(opened)
            self._check_colours(opened)
            return more

        opened.parts, opened.finish = parts, further
        return opened

    def _detect(self) -> OpenedSource:
        earlier = None if self.options.source_format else self.earlier
        try:
            opened = detect(self.source, self.options, self.exclude)
        except Unsettled as error:
            if not (earlier and (kept := self._as_before(earlier))):
                raise
            kept.doubts.append(Doubt(str(error), error.choices))
            return kept
        if earlier is None:
            return opened
        self._is_kept = (opened.format, [*opened.joined]) == (earlier.format, list(earlier.joined))
        if not self._is_kept and earlier.is_same_path and (kept := self._as_before(earlier)):
            joins = f", with {', '.join(opened.joined)}" * bool(opened.joined)
            cause = f"A new OUTPUT would read the source as {opened.format}{joins}."
            files = tuple(opened.joined.values())
            now = Choice("it in that way", {"source_format": _name_of(opened), "join": files})
            kept.doubts += opened.doubts or [Doubt(cause, [now])]
            return kept
        return opened

    def _as_before(self, earlier: EarlierReading) -> OpenedSource | None:
        """Returns None if the source has changed so much that it can no longer be read so."""
        if self.command.source is None:
            return None
        with suppress(UsageError):
            kept = detect(
                self.source,
                replace(self.options, source_format=_name_of(earlier)),
                self.exclude,
                joined=earlier.joined,
                kept=earlier.format,
            )
            if kept.format == earlier.format:
                self._is_kept, kept.doubts[:] = True, []
                return kept
        return None

    def _judge(self, opened: OpenedSource) -> None:
        doubts, opened.doubts[:] = list(opened.doubts), []
        if not doubts:
            return
        causes = " ".join(dict.fromkeys(doubt.cause for doubt in doubts))
        if _is_settled(self.options, doubts):
            opened.warnings += [] if self.options.source_format else [causes]
        elif self._is_kept and self.earlier:
            text = f"{causes} The source is read as it was for {self.earlier.version}."
            opened.warnings.append(self._with_commands(text, _choices(doubts, opened)))
        else:
            raise UsageError(self._with_commands(causes, _choices(doubts, opened)))

    def _check_colours(self, opened: OpenedSource) -> None:
        """Classes keep their ids, and a mask's pixels have to agree with them."""
        before = self.earlier.class_ids if self.earlier and is_auto(self.options) else {}
        ids = (
            {number: name for name, number in opened.classes.ids.items()} if opened.classes else {}
        )
        if any(name[0] == "#" and ids.get(number, name) != name for name, number in before.items()):
            lines = ", ".join(f"'{number} {name}'" for name, number in before.items())
            raise UsageError(
                "The masks have other colours than before, and --legend auto would number them "
                f"anew. Give --legend a file with the lines {lines} and one for each new colour."
            )

    @contextmanager
    def _offering(self) -> Iterator[None]:
        try:
            yield
        except Unsettled as error:
            raise UsageError(self._with_commands(str(error), error.choices)) from None

    def _with_commands(self, cause: str, choices: Sequence[Choice]) -> str:
        lines: dict[str, str] = {}
        for choice in choices:
            for whole in self._completed(choice, _MOST_STEPS):
                lines.setdefault(self.command.text(whole), whole.meaning)
        shown = list(lines.items())
        shown = shown[: _MOST_CHOICES - 1] + shown[_MOST_CHOICES - 1 :][-1:]
        return cause + "".join(f"\n  To read {meaning}:\n    {text}" for text, meaning in shown)

    def _completed(self, choice: Choice, steps: int) -> Iterator[Choice]:
        """Tries a choice. One that needs another gives several, and one that fails none."""
        self._trials += 1
        is_packed = archive_stem(choice.source or "")  # Trying it might take hours.
        if is_packed or self.command.source is None or self._trials > _MOST_TRIALS:
            yield choice
            return
        changes: dict[str, Any] = dict(choice.options)
        options = replace(self.options, **changes)
        try:
            opened = detect(choice.source or self.source, options, self.exclude)
            if options.join or options.masks:  # they meet the images only once those are listed
                with scratch_folder() as folder:
                    opened.parts(Workers(), locate(folder))
            further = [] if _is_settled(options, opened.doubts) else _choices(opened.doubts, opened)
        except Unsettled as error:
            if not (further := list(error.choices)):
                return
        except UsageError:
            return
        if not further:
            yield choice
        for step in further if steps else ():
            both = Choice(
                f"{choice.meaning}, and {step.meaning}",
                {**choice.options, **step.options},
                step.source or choice.source,
            )
            if (both.options, both.source) != (choice.options, choice.source):
                yield from self._completed(both, steps - 1)


def _is_settled(options: SourceOptions, doubts: list[Doubt]) -> bool:
    has_task = options.task not in (None, "classify")
    given = has_task or any(getattr(options, name) for name in SETTLING)
    return all(given and not doubt.is_about_cells for doubt in doubts)


def _name_of(reading: OpenedSource | EarlierReading) -> str:
    """Returns its name for `--source-format`, which all layouts of folders share."""
    return FOLDERS if reading.format in LAYOUTS else reading.format


def _choices(doubts: list[Doubt], opened: OpenedSource) -> list[Choice]:
    """Returns the likely readings, with the one that is in doubt last."""
    as_found = Choice(f"it as {opened.format} all the same", {"source_format": _name_of(opened)})
    choices = [choice for doubt in doubts for choice in doubt.choices]
    choices += (doubt.confirm or as_found for doubt in doubts[:1])
    # With a flag that settles the reading, nothing is joined unasked.
    joins = tuple(opened.joined.values())
    return [
        replace(c, options={**c.options, "join": (*joins, *c.options.get("join", ()))})
        if joins and not c.source and not c.options.keys().isdisjoint(SETTLING)
        else c
        for c in choices
    ]
