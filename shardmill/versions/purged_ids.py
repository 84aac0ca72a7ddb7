"""The ids that were purged, known only by their hashes."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from shardmill.model.errors import DataError
from shardmill.model.rejections import Reason, Rejection
from shardmill.storage import Location

DETAIL = "it was purged"
_HIDDEN = "(purged)"
_STAND_IN = re.compile(r"purged:[0-9a-f]{16}")
_LINE = re.compile(r"([0-9a-f]{64}) (\d{1,9})")
_WORD_START = re.compile(r"(?<![^\W_])")


def _hash(row_id: str) -> str:
    return hashlib.sha256(row_id.encode(errors="surrogatepass")).hexdigest()


def stand_in(row_id: str) -> str:
    """Returns what `rejects.jsonl` has in place of a purged id."""
    return f"purged:{_hash(row_id)[:16]}"


def is_stand_in(row_id: str) -> bool:
    return _STAND_IN.fullmatch(row_id) is not None


@dataclass(frozen=True)
class PurgedIds:
    """The SHA-256 and the length of each id. With the length, an id can be found within a text."""

    hashes: frozenset[tuple[str, int]] = frozenset()

    @staticmethod
    def of(ids: Iterable[str]) -> PurgedIds:
        return PurgedIds(frozenset((_hash(row_id), len(row_id)) for row_id in ids if row_id))

    @staticmethod
    def read(file: Location | None) -> PurgedIds:
        """A file that is absent holds none."""
        if file is None or not file.is_file():
            return PurgedIds()
        text = file.read_bytes().decode(errors="replace")
        lines = [_LINE.fullmatch(line) for line in text.splitlines()]
        if not (text.endswith("\n") and all(lines)):
            raise DataError(
                f"{file} is damaged, and without it purged rows could come back. Restore it, or "
                "copy the file of that name from the newest version."
            )
        return PurgedIds(frozenset((line[1], int(line[2])) for line in lines if line))

    def to_bytes(self) -> bytes:
        return "".join(f"{digest} {length}\n" for digest, length in sorted(self.hashes)).encode()

    def __or__(self, other: PurgedIds) -> PurgedIds:
        return PurgedIds(self.hashes | other.hashes)

    def __le__(self, other: PurgedIds) -> bool:
        return self.hashes <= other.hashes

    def __len__(self) -> int:
        return len(self.hashes)

    def __contains__(self, text: str) -> bool:
        return len(text) in self._lengths and (_hash(text), len(text)) in self.hashes

    @cached_property
    def _lengths(self) -> frozenset[int]:
        return frozenset(length for _, length in self.hashes)

    @staticmethod
    def rejection(row_id: str, row: int) -> Rejection:
        """Accounts for a purged row without naming it."""
        return Rejection(stand_in(row_id), row, Reason.EXCLUDED, DETAIL)

    def hidden_in(self, text: str) -> str:
        """Returns the text without the purged ids that stand in it as whole words or paths."""
        pieces, done, lengths = list[str](), 0, sorted(self._lengths, reverse=True)
        for start in (match.start() for match in _WORD_START.finditer(text)) if self else ():
            for end in (start + length for length in lengths) if start >= done else ():
                if (
                    end <= len(text)
                    and not text[end : end + 1].isalnum()
                    and text[start:end] in self
                ):
                    pieces += text[done:start], _HIDDEN
                    done = end
                    break
        return "".join([*pieces, text[done:]])
