"""What an archive lists, and the errors of an archive as a whole."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from shardmill.model.errors import UsageError
from shardmill.model.text import printable
from shardmill.storage.location import Location

# An archive may expand to this many times its size, or to this many bytes if that is more.
MOST_TIMES, ALWAYS_ALLOWED = 100, 1_000_000_000


class Held(IntEnum):
    """Where the content of an entry is."""

    FOLDER = 0
    NOWHERE = 1  # a device, or a link that leads out of the archive
    ZIP = 2  # after the local header at the offset
    TAR = 3  # at the offset
    COPY = 4  # at the offset of the unpacked copy


class Member(NamedTuple):
    """One entry. `packed` and `method` are a zip's: its compressed size, and by what."""

    held: Held
    offset: int = 0
    size: int = 0
    crc: int = 0
    packed: int = 0
    method: int = 0


class NamedMember(NamedTuple):
    """An entry under its own name. `link` is what it stands for, from the archive's top.

    `is_guessed` says that the name is in an encoding which the archive does not state.
    A hard link stands for the content that `link` has at this point of the archive, and any other
    link for what it has at the end.
    """

    name: str
    member: Member
    link: str | None = None
    is_guessed: bool = False
    is_hard_link: bool = False


def unusable(file: Location, cause: str, remedy: str) -> UsageError:
    return UsageError(printable(f"{file} {cause}. {remedy}"))


def damaged(file: Location, how: object) -> UsageError:
    cause = f"is cut short or damaged ({str(how).rstrip('.')})"
    return unusable(file, cause, "Copy or download it again.")


def check_expansion(file: Location, own_size: int, unpacked: int) -> None:
    if unpacked > (most := max(MOST_TIMES * own_size, ALWAYS_ALLOWED)):
        cause = (
            f"has {own_size:,} bytes and expands to over {most:,}. The limit is {MOST_TIMES} "
            f"times its size, or {ALWAYS_ALLOWED / 1e9:g} GB if that is more"
        )
        raise unusable(file, cause, "If you trust it, unpack it and give the folder.")
