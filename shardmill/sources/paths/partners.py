"""Which mask or label file belongs to which image, whatever their folders are called."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache

from shardmill.model.splits import STANDARD_SPLITS
from shardmill.sources.paths.files import split_named
from shardmill.sources.paths.names import role_of, stem_of

# A word at the start or the end of a name, with its separator. More digits make it an id.
_WORD = r"(?=[^\W_]*[^\W\d_])[^\W\d_]*\d?[^\W\d_]*"
_LAST_WORD = re.compile(rf"(?<=.)[_. -]{_WORD}$|(?<=\d)[^\W\d_]+$")
_FIRST_WORD = re.compile(r"[^\W\d_]+([_. -](?=.)|(?=\d))")
_MOST_WORDS = 3
_USUAL_MARK = re.compile(r"[_.-](mask|seg|segmentation|label|labels|gt)$", re.IGNORECASE)
# Of several renderings of one mask, these hold its classes, and these do not.
_CLASS_IDS = re.compile(r"label_?ids?|mask|seg|class|gt$|label$", re.IGNORECASE)
_RENDERING = re.compile(r"colou?r|inst|vis|rgb|overlay|edge|depth|parts|panoptic", re.IGNORECASE)


def partners(
    images: Collection[str],
    others: Collection[str],
    name_of: Callable[[str], str],
    image_name: Callable[[str], str] = stem_of,
) -> dict[str, list[str]]:
    """Returns, by their paths, those of the `others` that are named like each image.

    A folder's name counts where both sides have it: `a/cat/1` goes with `b/cat/1`, not `b/dog/1`.
    """
    sides = [{f for path in side for f in path.split("/")[:-1]} for side in (images, others)]
    shared = {name for name in sides[0] & sides[1] if not role_of(name)} - {*STANDARD_SPLITS}
    splits = set.intersection(*(set(map(split_named, side)) for side in sides))

    @cache
    def telling(folder: str) -> tuple[str, ...]:
        names = {spelt for name in folder.split("/") for spelt in (name, split_named(name))}
        return tuple(sorted(filter(None, names & (shared | splits))))

    by_key = defaultdict(list)
    for path in others:
        by_key[telling(path.rpartition("/")[0]), name_of(path)].append(path)
    found = {}
    for path in images:
        name = image_name(path)
        own = by_key.get((telling(path.rpartition("/")[0]), name)) or by_key.get(((), name), [])
        if own := [other for other in own if other != path]:
            found[path] = own
    return found


def named_like(path: str) -> str:
    """Returns the image's name in `a.txt` and in `a.jpg.txt`."""
    return stem_of(path.rpartition("/")[2].rpartition(".")[0])


def files_for(images: Collection[str], others: Collection[str]) -> dict[str, list[str]]:
    """Pairs label files. One that is named for the whole stem is preferred: `a.webp.txt`."""
    exact = partners(images, others, lambda path: path.rpartition("/")[2].rpartition(".")[0])
    taken = {path for paths in exact.values() for path in paths}
    loose = partners(images, [path for path in others if path not in taken], named_like)
    return loose | exact


def _marks(stem: str) -> Iterator[tuple[str, str]]:
    """Yields each mark that a name may have, such as `*_mask`, and the rest of the name."""
    yield "*", stem
    rest = stem
    for _ in range(_MOST_WORDS):
        if not (last := _LAST_WORD.search(rest)):
            break
        rest = rest[: last.start()]
        yield f"*{stem[len(rest) :]}", rest
    if first := _FIRST_WORD.match(stem):
        yield f"{first[0]}*", stem[first.end() :]


def _by_mark(paths: Iterable[str]) -> Mapping[str, dict[str, str]]:
    marked: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        for mark, rest in _marks(stem_of(stem_of(path))):
            marked[mark][path] = rest
    return marked


def _rank(mark: str) -> int:
    if _RENDERING.search(mark):
        return 3
    return 0 if mark == "*" else 1 if _CLASS_IDS.search(mark) else 2


def masks_for(
    images: Collection[str], masks: Collection[str]
) -> tuple[dict[str, list[str]], set[str]]:
    """Pairs masks, whose names may differ from their images' by marks that are learnt from all.

    Returns:
        The best masks of each image, and every mask that has an image.
    """
    of_masks = _by_mark(masks)
    common = {m: r for m, r in _by_mark(images).items() if m == "*" or 2 * len(r) > len(images)}
    scores: Counter[tuple[str, str]] = Counter()
    for own, rests in common.items():
        known = set(rests.values())
        for mark, theirs in of_masks.items():
            scores[own, mark] = sum(
                rest in known and rests.get(path) != rest for path, rest in theirs.items()
            )
    if not (most := max(scores.values(), default=0)):
        return {}, set()
    own = min((m for (m, _), score in scores.items() if score == most), key=len)
    names, ranks, known = {}, {}, set(common[own].values())
    for mark in sorted(of_masks, key=lambda mark: (-scores[own, mark], len(mark)), reverse=True):
        score = scores[own, mark]
        if 2 * score > most or (score and (mark == "*" or _USUAL_MARK.search(mark))):
            for path, rest in of_masks[mark].items():
                if rest in known and common[own].get(path) != rest:
                    names[path], ranks[path] = rest, (_rank(mark), not path.lower().endswith("png"))
    found = partners(images, names, names.__getitem__, lambda path: common[own].get(path, "/"))
    best = {
        image: [mask for mask in own_masks if ranks[mask] == min(map(ranks.__getitem__, own_masks))]
        for image, own_masks in found.items()
    }
    return best, {mask for own_masks in found.values() for mask in own_masks}
