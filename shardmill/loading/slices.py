"""What `split=` can say: a name, a slice such as `train[:10%]`, or several joined by `+`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from shardmill.model.errors import UsageError
from shardmill.model.text import count, printable

EVERY_SPLIT = "all"

_NUMBER = r"-?\d+(?:_\d+)*"
_BOUND = re.compile(rf"(?P<percent>-?(?:\d+\.?\d*|\.\d+))%|(?P<whole>{_NUMBER})(?P<shard>shard)?")
_SLICED = re.compile(r"([^\[\]]+?)\s*(?:\[([^\[\]]*)\])?")
_FORMS = "Write it as 'train', 'train[:10%]', 'train[100:200]', 'train[:2shard]' or 'train+test'."


@dataclass(frozen=True)
class Slice:
    """Some of the split `name`. `unit` is `%`, `shard`, or empty for records."""

    text: str
    name: str
    start: float | None = None
    stop: float | None = None
    unit: str = ""

    @property
    def is_whole(self) -> bool:
        return self.start is None and self.stop is None

    def in_shards(self, records: Sequence[int]) -> list[range]:
        """Returns which records of each shard it holds, given how many each has."""
        starts = [0, *accumulate(records)]
        first = 0 if self.start is None else self._position(self.start, starts)
        last = starts[-1] if self.stop is None else self._position(self.stop, starts)
        if first >= last and not self.is_whole:
            raise UsageError(
                f"{self.text!r} holds none of the {count(starts[-1], 'record')} of that split. "
                "Widen the slice."
            )
        return [
            range(max(first - start, 0), max(min(last - start, size), 0))
            for start, size in zip(starts, records, strict=False)
        ]

    def _position(self, bound: float, starts: list[int]) -> int:
        total = starts[-1]
        most = {"%": 100, "shard": len(starts) - 1, "": total}[self.unit]
        if abs(bound) > most:
            has = "100%" if self.unit == "%" else count(most, self.unit or "record")
            raise UsageError(f"{self.text!r} reaches beyond the {has} of that split.")
        if self.unit == "shard":
            return starts[int(bound) if bound >= 0 else int(bound) + most]
        # Rounded as TFDS does, so that both give the same records.
        position = round(bound * total / 100) if self.unit == "%" else int(bound)
        return position + total if bound < 0 else position


def parse_split(split: object) -> list[Slice]:
    """Returns the slices that `split` joins. Raises `UsageError` if it is misspelt."""
    if not isinstance(split, str):
        raise UsageError(printable(f"split cannot be {split!r}. {_FORMS}"))
    return [_parse(text.strip(), split) for text in split.split("+")]


def _parse(text: str, split: str) -> Slice:
    fault = UsageError(printable(f"The split {split!r} cannot be understood. {_FORMS}"))
    if not (sliced := _SLICED.fullmatch(text)):
        raise fault
    name, selector = sliced.groups()
    if selector is None:
        return Slice(text, name)
    bounds: list[float | None] = []
    units = set()
    for written in "".join(selector.split()).split(":"):
        if not written:
            bounds.append(None)
            continue
        if not (bound := _BOUND.fullmatch(written)):
            raise fault
        bounds.append(float(bound["percent"]) if bound["percent"] else int(bound["whole"]))
        units.add("%" if bound["percent"] else bound["shard"] or "")
    units = units - {""} or {""}  # as in TFDS, [10:20%] is in per cent at both ends
    if units == {"shard"} and len(bounds) == 1 and bounds[0] is not None:
        bounds.append(bounds[0] + 1 or None)
    if len(bounds) != 2 or len(units) != 1:
        raise fault
    return Slice(text, name, bounds[0], bounds[1], units.pop())
