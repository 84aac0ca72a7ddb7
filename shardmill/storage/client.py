"""What an object store must offer. Each method is one attempt, and raises its library's errors."""

from __future__ import annotations

import enum
import mimetypes
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import ClassVar

CONNECTIONS = 64
CONNECT_SECONDS = 5
SILENCE_SECONDS = 20  # how long a connected server may send nothing
CHUNK = 1 << 20
WRITER = "shardmill-writer"  # the metadata key that tells whose conditional write succeeded
_SECONDS_BEFORE_LOOKS = (0, 0.5, 1.5)


class RequestFault(enum.Enum):
    TRANSIENT = enum.auto()  # worth another attempt
    THROTTLED = enum.auto()  # worth many more, at a slower pace
    RENEWAL = enum.auto()  # the service that hands out credentials failed, and may recover
    SETUP = enum.auto()  # credentials or configuration: no request can succeed
    CONFLICT = enum.auto()  # the condition of a write did not hold
    # These three may be about one object or about the whole bucket; the answer seldom says which.
    MISSING = enum.auto()
    DENIED = enum.auto()
    REFUSED = enum.auto()


def fault_of_status(status: int) -> RequestFault:
    if status in (429, 503):
        return RequestFault.THROTTLED
    if status == 408 or (status >= 500 and status != 501):
        return RequestFault.TRANSIENT
    known = {
        401: RequestFault.SETUP,
        403: RequestFault.DENIED,
        404: RequestFault.MISSING,
        412: RequestFault.CONFLICT,
    }
    return known.get(status, RequestFault.REFUSED)


def content_type(key: str) -> str:
    """Returns a type under which a browser shows the report, rather than download it."""
    kind, packing = mimetypes.guess_type(key)
    return kind if kind and not packing else "application/octet-stream"


@dataclass(frozen=True, slots=True)
class Stat:
    """An object. `tag` names this content of it; `packed` means that readers must gunzip it."""

    key: str
    size: int
    tag: str
    writer: str | None = None
    packed: bool = False


@dataclass(frozen=True, slots=True)
class Page:
    """Part of a listing. `folders` are whole prefixes, each with its final slash."""

    objects: list[Stat]
    folders: list[str]
    next: str | None


@dataclass(frozen=True, slots=True)
class Download:
    """An answer whose body is still unread. `tag` and `size` are None where it omits them."""

    chunks: Iterator[bytes]
    size: int | None
    tag: str | None
    packed: bool = False


class Client(ABC):
    """An object store's client, safe to share between the threads of one process.

    Attributes:
        anonymous: Whether it sends no credentials: as it was told, or since it found none.
        payers: The buckets whose requests the user pays for, each with the project to bill.
    """

    credentials_hint: ClassVar[str]
    setup_errors: ClassVar[tuple[type[Exception], ...]]  # what the constructor may raise

    def __init__(self, anonymous: bool, payers: Mapping[str, str]) -> None:
        self.anonymous, self.payers = anonymous, payers
        self._looks = iter(() if anonymous else _SECONDS_BEFORE_LOOKS)
        self._looking = threading.Lock()

    def find_credentials(self) -> bool:
        """Looks again if it found none, as a machine's service that is down offers none."""
        with self._looking:
            while self.anonymous and (wait := next(self._looks, None)) is not None:
                time.sleep(wait)
                with suppress(*self.setup_errors):
                    self._sign_in()
            return not self.anonymous

    @abstractmethod
    def _sign_in(self) -> None:
        """Starts to send credentials, if there are some now."""

    @staticmethod
    @abstractmethod
    def classify(error: BaseException) -> RequestFault | None:
        """Returns None for an error that is not the object store's."""

    @abstractmethod
    def head(self, bucket: str, key: str) -> Stat: ...

    @abstractmethod
    def page(self, bucket: str, prefix: str, *, deep: bool, most: int, token: str | None) -> Page:
        """Lists keys by prefix. Unless `deep`, those past a further slash fold into folders."""

    @abstractmethod
    def get(self, bucket: str, key: str, span: range | None) -> AbstractContextManager[Download]:
        """Starts to fetch the stored bytes, or a span of them."""

    @abstractmethod
    def upload(self, bucket: str, key: str, path: str) -> None:
        """Stores a local file. The object appears whole or not at all."""

    @abstractmethod
    def put_if(self, bucket: str, key: str, data: bytes, tag: str | None, writer: str) -> None:
        """Stores `data` only if the object has `tag`, or with None is absent."""

    @abstractmethod
    def copy(self, bucket: str, source: Stat, to_bucket: str, to_key: str) -> None:
        """Copies inside the object store, without fetching the bytes."""

    @abstractmethod
    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        """Removes up to a page of objects. Those that are absent are no error."""
