"""The labels of each source, and whether those of several can be one dataset's."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap, is_one_to_one
from shardmill.model.text import listing
from shardmill.planning.classes import SeenLabels, is_fraction, is_number
from shardmill.planning.read import Survey
from shardmill.sources.base import OpenedSource
from shardmill.sources.several import members_of


@dataclass(frozen=True)
class OwnLabels:
    """One source's labels.

    Attributes:
        name: The source's, or "" if it is the only one.
        seen: Those that its rows have.
        ids: Its own classes and ids, if it has them.
        from_one: Whether those leave id 0 to the background.
    """

    name: str
    seen: set[str]
    ids: dict[str, int] | None
    from_one: bool
    label_type: str | None
    is_multi: bool = False
    map_labels: str | tuple[tuple[str, str], ...] = ()

    @property
    def known(self) -> set[str]:
        return self.seen.union(self.ids or ())

    def renamed(self, names: Mapping[str, str]) -> OwnLabels:
        ids = self.ids and {names.get(name, name): number for name, number in self.ids.items()}
        return replace(self, seen={names.get(name, name) for name in self.seen}, ids=ids)

    def without(self, dropped: Collection[str]) -> OwnLabels:
        ids = self.ids and {name: n for name, n in self.ids.items() if name not in dropped}
        return replace(self, seen=self.seen.difference(dropped), ids=ids)


def own_labels(source: OpenedSource, survey: Survey) -> list[OwnLabels]:
    if not (members := members_of(source)):
        return [_of("", source, survey.labels)]
    return [
        replace(
            _of(member.name, member.opened, survey.of_sources[member.name].labels),
            is_multi=member.options.multi_label,
            map_labels=member.map_labels,
        )
        for member in members
    ]


def _of(name: str, source: OpenedSource, seen: SeenLabels) -> OwnLabels:
    classes = source.classes
    ids, from_one = (classes.ids, classes.detection) if classes else (None, False)
    label_type = "class" if source.has_boxes else source.label_type
    return OwnLabels(name, seen.names | seen.fractions, ids, from_one, label_type)


def shared_ids(sources: list[OwnLabels]) -> LabelMap | None:
    """Returns the sources' own ids, if all have some and no two disagree."""
    pairs = {pair for own in sources for pair in (own.ids or {}).items()}
    if not is_one_to_one(pairs) or any(own.ids is None for own in sources):
        return None
    return LabelMap.from_ids(dict(pairs), detection=all(own.from_one for own in sources))


def check_agreement(
    sources: list[OwnLabels], *, has_masks: bool, warn: Callable[[str], None]
) -> None:
    """Raises `UsageError` where merging by name would change what a label or a pixel means."""
    if len(sources) < 2:
        return
    if has_masks and any(own.ids for own in sources) and shared_ids(sources) is None:
        legends = (f"{own.name!r} has {_legend(own)}" for own in sources)
        raise UsageError(
            f"The sources' masks do not number their classes alike: {'; '.join(legends)}. Give "
            "each a --legend in which a class has the same id, and no id has two classes."
        )
    words = [own.name for own in sources if not all(map(is_number, own.seen))]
    classes = [
        own.name
        for own in sources
        if own.seen and own.label_type != "float"
        if own.label_type or own.is_multi or own.name in words
    ]
    targets = [
        own.name
        for own in sources
        if own.name not in classes
        and (own.label_type == "float" or any(map(is_fraction, own.seen)))
    ]
    if classes and targets:
        raise UsageError(
            f"The labels of {classes[0]!r} are classes, and those of {targets[0]!r} are a "
            "regression target. Say what both are with --column-type, or build each by itself."
        )
    if words and not targets:
        for own in (own for own in sources if own.seen and own.name not in words):
            warn(
                f"The labels of {own.name!r} are numbers ({listing(sorted(own.seen), 3)}), and "
                f"those of {words[0]!r} are names, so they are separate classes. --map-labels "
                "gives numbers their names."
            )


def _legend(own: OwnLabels) -> str:
    by_id = sorted((number, name) for name, number in (own.ids or {}).items())
    return listing((f"{number} {name}" for number, name in by_id), 4) or "no legend"
