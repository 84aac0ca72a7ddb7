"""Class names and their ids."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

BACKGROUND = "__background__"
_PLACEHOLDER = re.compile(r"__unused_\d+__")


def is_one_to_one(pairs: Set[tuple[Hashable, Hashable]]) -> bool:
    """Whether, of these pairs of a name and an id or the like, no two share either."""
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


@dataclass(frozen=True)
class LabelMap:
    """`names[id]` is the name of class `id`, always.

    An id that no class has holds a placeholder: `__background__` for id 0 of a detection dataset,
    and `__unused_12__` for a gap in COCO's ids.
    """

    names: tuple[str, ...] = ()
    detection: bool = False

    @staticmethod
    def from_ids(ids: Mapping[str, int], *, detection: bool = False) -> LabelMap:
        """Returns the map that gives each name its id, with placeholders in the gaps."""
        by_id = {0: BACKGROUND} if detection else {}
        by_id |= {number: name for name, number in ids.items()}
        size = max(by_id, default=-1) + 1
        names = tuple(by_id.get(number, f"__unused_{number}__") for number in range(size))
        return LabelMap(names, detection)

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each real class."""
        classes = list(enumerate(self.names))[self.detection :]
        return {name: number for number, name in classes if not _PLACEHOLDER.fullmatch(name)}
