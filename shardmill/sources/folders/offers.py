"""The readings of a folder that are worth offering, where the one that was found is in doubt."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice

from shardmill.model.text import listing
from shardmill.sources.annotations.coco_file import is_coco
from shardmill.sources.base import OpenedSource
from shardmill.sources.doubts import Choice
from shardmill.sources.folders.layout import Layout
from shardmill.sources.folders.mentions import Mention, mentions_in
from shardmill.sources.join import split_of_list, texts_of
from shardmill.sources.paths.files import File, entries
from shardmill.sources.paths.look import FirstLook
from shardmill.sources.paths.names import is_aside, may_hold_labels, role_of, split_in, stem_of

_NAMED = re.compile(r"([^\W\d_][^\d.]*?)([._ -])\d.*")
_SPLITS = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?|dev")
_CAMERA_WORDS = frozenset({
    "img", "image", "images", "dsc", "dscn", "pxl", "frame", "photo", "pic", "screenshot", "scan",
})  # fmt: skip
_LEVELS_ABOVE, _MOST_OFFERS = 4, 4


def _joining(files: list[Mention], **options: object) -> Choice:
    paths = tuple(mention.file.location.path for mention in files)
    return Choice(f"it with {listing((m.file.name for m in files), 3)}", {"join": paths, **options})


def offers(
    look: FirstLook, source: OpenedSource, doubted: list[Mention], unread: list[Mention]
) -> list[Choice]:
    """Returns ways to read the `doubted` files, together with the lists among the `unread`."""
    lists = [m for m in unread if m.key and split_of_list(m.file.name) and not source.has_splits]
    folds = defaultdict(list)  # train1.txt goes with test1.txt
    for mention in lists:
        rest = re.findall(r"\d+|[a-z]+", _SPLITS.sub("", mention.file.name.lower()))
        folds[mention.file.location.parent, *rest].append(mention)
    tables, choices = [m for m in doubted if m.key and m not in lists], []
    for fold in islice(folds.values() or [[]], _MOST_OFFERS):
        if not source.has_labels and (pattern := pattern_in_names(look)):
            options = _joining(fold).options if fold else {}
            choices.append(Choice(pattern.meaning, {**pattern.options, **options}))
        choices += [_joining(tables + fold)] if tables + fold else []
        if len(tables) > 1 and len(folds) < 2:
            choices += [_joining([table, *fold]) for table in tables[:_MOST_OFFERS]]
    for mention in doubted:
        if mention.key is None:
            choices += [_joining([names, mention]) for names in unread if _numbers(names, mention)]
            if mention.path.endswith(".json") and is_coco(mention.file.location):
                choices.append(Choice("it as COCO", {"source_format": "coco"}))
        elif mention.has_boxes:
            choices.append(Choice(f"{mention.path} alone", source=mention.file.location.path))
    return choices


def _numbers(names: Mention, other: Mention) -> bool:
    """Whether one table numbers the images, and the `other` is about those numbers."""
    if not (names.table and names.key and other.table) or len(names.table.columns) != 2:
        return False
    numbers = texts_of(names.table, next(c for c in names.table.columns if c != names.key))
    return bool(numbers) and numbers == texts_of(other.table, other.table.columns[0])


def tables_above(look: FirstLook) -> list[Choice]:
    """Offers the tables in the folders around the source that name its unlabelled images."""
    files, folder = [], look.location
    for _ in range(_LEVELS_ABOVE):
        folder = folder.parent
        children = islice(entries(folder, look.exclude), 1000)
        names = (c.name for c in children if not c.is_dir and may_hold_labels(c.name))
        files += [File(name, folder / name, None) for name in sorted(names) if split_in(name)]
    naming = [m for m in mentions_in(look, files[:20]) if m.key and m.has_more]
    naming.sort(key=lambda mention: split_in(mention.file.name) == "train")
    return [_joining([mention], task="classify") for mention in naming[:1]]


def pattern_in_names(look: FirstLook) -> Choice | None:
    """Offers a pattern where nearly all names are one of a few words, and then a number."""
    images = [file for file in look.images if not is_aside(file.relative)]
    matches = [(f, match) for f in images if (match := _NAMED.fullmatch(stem_of(f.name)))]
    labels = Counter(match[1] for _, match in matches)
    are_words = all(n.lower() not in _CAMERA_WORDS and not split_in(n) for n in labels)
    if not (
        are_words and 1 < len(labels) <= len(matches) / 2 and len(matches) >= 0.9 * len(images)
    ):
        return None
    folders = {_as_pattern(file.folders) for file, _ in matches}
    suffixes = {file.name.rpartition(".")[2].lower() for file, _ in matches}
    pattern = (folders.pop() if len(folders) == 1 else "**/") + "{label}" + matches[0][1][2] + "{}"
    pattern += f".{suffixes.pop()}" if len(suffixes) == 1 else ""
    return Choice(f"the classes {listing(sorted(labels), 3)}", {"pattern": pattern})


def classes_below(layout: Layout, look: FirstLook) -> Choice | None:
    """Offers the next level as the classes, where a few domains each have all of them."""
    tops = sorted({b.classes for b in layout.branches.values() if b.classes is not None})
    above = tuple(tops[0].split("/")[:-1]) if tops else None
    seen = [own for own in look.everywhere if own.parts and own.parts[:-1] == above]
    seen = [own for own in seen if own.parts[-1] in layout.classes]
    if len(seen) < 2 or any(own.images or own.folders != seen[0].folders for own in seen):
        return None
    inner = seen[0].folders
    if len(inner) < len(seen) or any(role_of(n) or split_in(n) or n[-1].isdigit() for n in inner):
        return None
    start = _as_pattern(above or ())
    return Choice(f"the classes {listing(inner, 3)}", {"pattern": start + "{domain}/{label}/**/{}"})


def _as_pattern(folders: Iterable[str]) -> str:
    """Returns the start of a `--pattern` for these folders, with `{split}` for that of a split."""
    return "".join(
        "{split}/" if split_in(name) else name.replace("{", "{{").replace("}", "}}") + "/"
        for name in folders
    )
