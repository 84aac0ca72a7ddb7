"""Which split an image is in, where a source has a list of images for each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from shardmill.model.annotations import Fault, Problem
from shardmill.model.splits import split_order
from shardmill.model.text import count


@dataclass
class Membership:
    """Each listed image's one split, and what had to be settled to give it only one."""

    splits: dict[str, str | None] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def settle(lists: Mapping[str | None, Iterable[str]]) -> Membership:
    """Puts each image in one split, so that overlapping lists cannot leak.

    A list that only repeats an earlier one is ignored. Otherwise evaluation keeps the image.
    """
    result = Membership()
    earlier: dict[str | None, set[str]] = {}
    for split in sorted(lists, key=lambda name: split_order(name) if name else (-1, "")):
        images = set(lists[split])
        same = next((name for name, known in earlier.items() if name and known == images), None)
        if same and images:
            result.warnings.append(
                f"The {split} split lists the same images as {same}, so it was left out. "
                "Make one with --split."
            )
            continue
        earlier[split] = images
        for image in sorted(images):
            if other := result.splits.get(image):
                detail = f"listed in both {other} and {split}; kept in {split}"
                result.problems.append(Problem(image, Fault.REPEATED, detail))
            result.splits[image] = split
    if result.problems:
        result.warnings.append(
            f"{count(len(result.problems), 'image')} in the lists of two splits: "
            "each was kept in the evaluation split only."
        )
    return result
