"""What `--map-labels`, `--drop-labels` and `--keep-labels` make of the sources' classes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap
from shardmill.model.progress import Reporter
from shardmill.model.rows import Row
from shardmill.model.text import did_you_mean, listing
from shardmill.options import BuildOptions
from shardmill.options.declare import flag
from shardmill.planning.classes import SeenLabels, aliases_for, is_number
from shardmill.planning.mapping_file import read_mapping
from shardmill.planning.merged_classes import OwnLabels, check_agreement, own_labels, shared_ids
from shardmill.planning.read import Survey
from shardmill.sources.base import OpenedSource
from shardmill.sources.several import naming, source_of
from shardmill.versions.metadata import Metadata

_OPTIONS = ("map_labels", "drop_labels", "keep_labels")


@dataclass(frozen=True)
class Relabelling:
    """What is done to the labels and boxes of each row.

    Attributes:
        names: New names by old, for each source by its name. The only source has the name "".
        dropped: The option that leaves out each class, by its new name.
    """

    names: dict[str, dict[str, str]] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.dropped) or any(self.names.values())

    def apply(self, row: Row) -> list[str]:
        """Changes the row, and returns the class of each label or box that it lost."""
        names = self.names[""] if "" in self.names else self.names[source_of(row.columns)]
        if row.objects is None:
            labels = list(dict.fromkeys(names.get(label, label) for label in row.labels))
            row.labels = tuple(label for label in labels if label not in self.dropped)
        else:
            boxes = [
                replace(box, label=names[box.label]) if box.label in names else box
                for box in row.objects.boxes
            ]
            labels = [box.label for box in boxes]
            kept = tuple(box for box in boxes if box.label not in self.dropped)
            row.objects = replace(row.objects, boxes=kept)
        return [label for label in labels if label in self.dropped]


@dataclass(frozen=True)
class ChosenLabels:
    """The labels that classes are made of.

    Attributes:
        seen: Those that rows have.
        own_ids: The sources' own classes and ids, where they still hold.
        declared: Otherwise the sources' own classes, which no row need have.
        names_numbers: The options that pick labels by a number, which suits no regression.
    """

    relabelling: Relabelling
    seen: SeenLabels
    own_ids: LabelMap | None
    declared: set[str] = field(default_factory=set)
    names_numbers: list[str] = field(default_factory=list)


def choose_labels(
    source: OpenedSource,
    survey: Survey,
    options: BuildOptions,
    given: tuple[str, ...] | None,
    previous: Metadata | None,
    reporter: Reporter,
) -> ChosenLabels:
    """Raises `UsageError` where an option names no label, or cannot apply to this source."""
    choice, originals = options.choice, own_labels(source, survey)
    asked = [name for name in _OPTIONS if getattr(choice, name)]
    asked += ["map_labels"] * any(own.map_labels for own in originals)
    if not asked and not survey.of_sources:
        return ChosenLabels(Relabelling(), survey.labels, source.classes)
    if asked:
        _check_source(source, originals, flag(asked[0]))
    spelling = _Spelling(options, previous, reporter)
    names = _new_names(originals, options, spelling)
    mapped = [own.renamed(names[own.name]) for own in originals]
    known = {name for own in mapped for name in own.known}
    original_ids = shared_ids(originals)
    aliases = aliases_for(known, replace(source, classes=original_ids), given)
    old_names = {old: new for own in names.values() for old, new in own.items()}
    dropped = _dropped(known, aliases, old_names, options, spelling)
    if dropped and not known - dropped.keys():
        raise UsageError(f"{flag(asked[-1])} leaves no class. Keep at least one.")

    kept = [own.without(dropped) for own in mapped]
    check_agreement(kept, has_masks=source.has_masks, warn=reporter.warn)
    seen, declared = SeenLabels(), {name for own in kept for name in own.ids or ()}
    is_class = source.has_boxes or any(own.is_multi for own in kept) or options.source.multi_label
    for own in kept:
        seen.add(own.seen, source.label_type or ("class" if is_class else None))
    if aliases:  # Whether boxes count from 0 decides which line of --labels names each number.
        seen.add(["0"] * any("0" in own.known for own in originals), "class")
    is_whole = all(
        len(a.ids or ()) == len(b.ids or ()) for a, b in zip(originals, kept, strict=True)
    )
    own_ids = original_ids if aliases else shared_ids(kept) if is_whole else None
    numbers = ["--map-labels"] * any(map(is_number, old_names))
    numbers += [flag(why) for name, why in dropped.items() if is_number(name)][:1]
    numbers += ["--keep-labels"] * bool(choice.keep_labels)
    return ChosenLabels(Relabelling(names, dropped), seen, own_ids, declared, numbers)


def _check_source(source: OpenedSource, originals: list[OwnLabels], option: str) -> None:
    has_labels = any(own.seen for own in originals)
    if source.has_masks and (source.has_boxes or not has_labels or any(o.ids for o in originals)):
        boxes = " For the boxes alone, pass --task detect." * source.has_boxes
        raise UsageError(
            f"{option} cannot change class masks, whose pixels hold the class ids. Name the "
            f"classes with --legend, or change the pixels in a --step.{boxes}"
        )
    if not any(own.known for own in originals):
        raise UsageError(f"{option} needs labels, and the source has none. Leave it out.")


class _Spelling:
    """Refuses a name that is no label, unless the last version had the same option and passed."""

    def __init__(self, options: BuildOptions, last: Metadata | None, reporter: Reporter) -> None:
        now, before = options.to_flat(), last.options if last else {}
        self._reporter = reporter
        self._proven = {
            name
            for name in _OPTIONS
            if now[name] == before.get(name) and type(now[name]) is not str
        }

    def check(
        self, option: str, names: Iterable[str], known: Collection[str], mapped: dict[str, str]
    ) -> None:
        if not (unknown := sorted(set(names).difference(known))):
            return
        if option in self._proven:
            self._reporter.warn(_cause(option, unknown))
        elif new := mapped.get(unknown[0]):
            raise UsageError(f"{_cause(option, unknown[:1])} Mapping comes first: it is {new!r}.")
        else:
            raise _no_such_labels(option, unknown, known)


def _cause(option: str, unknown: list[str]) -> str:
    return f"{flag(option)} names {listing(map(repr, unknown), 5)}, which no row has."


def _no_such_labels(option: str, unknown: list[str], known: Collection[str]) -> UsageError:
    alike = [name for name in known if name.casefold() == unknown[0].casefold()]
    hint = f" Did you mean {min(alike)!r}?" if alike else did_you_mean(unknown[0], known)
    return UsageError(
        f"{_cause(option, unknown)}{hint} The labels are {listing(sorted(known), 12)}."
    )


def _new_names(
    originals: list[OwnLabels], options: BuildOptions, spelling: _Spelling
) -> dict[str, dict[str, str]]:
    """A source's own mapping comes first. Within one mapping, all pairs apply at once."""
    encoding, first = options.source.text_encoding, {}
    for own in originals:
        with naming(own.name):
            mapping = first[own.name] = read_mapping(own.map_labels, encoding)
            if unknown := sorted(mapping.keys() - own.known):
                raise _no_such_labels("map_labels", unknown, own.known)
    then = read_mapping(options.choice.map_labels, encoding)
    known = {first[own.name].get(name, name) for own in originals for name in own.known}
    spelling.check("map_labels", then, known, {})
    return {
        name: then | {old: then.get(new, new) for old, new in mapping.items()}
        for name, mapping in first.items()
    }


def _dropped(
    known: set[str],
    aliases: dict[str, str],
    mapped: dict[str, str],
    options: BuildOptions,
    spelling: _Spelling,
) -> dict[str, str]:
    """A number that `--labels` names may be given as either."""
    spellings, named = known | set(aliases.values()), {}
    for option in ("drop_labels", "keep_labels"):
        names = set(_separated(getattr(options.choice, option) or (), spellings))
        spelling.check(option, names, spellings, mapped)
        named[option] = {label for label in known if {label, aliases.get(label)} & names}
    if both := sorted(named["drop_labels"] & named["keep_labels"]):
        raise UsageError(f"--drop-labels and --keep-labels both name {both[0]!r}. Remove one.")
    others = known - named["keep_labels"] if options.choice.keep_labels else set()
    return dict.fromkeys(others, "keep_labels") | dict.fromkeys(named["drop_labels"], "drop_labels")


def _separated(items: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for item in items:
        yield from [item] if item in known else filter(None, map(str.strip, item.split(",")))
