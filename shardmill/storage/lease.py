"""A lock in an object store: a small object that its holder keeps rewriting.

Every write is conditional on the version last seen, so of two builds only one can succeed. No
clocks are compared: a lease has expired once a rival has watched it stay the same for its term.
"""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.text import printable
from shardmill.storage.bucket import Bucket
from shardmill.storage.location import Lease

_log = logging.getLogger(__name__)

TERM_SECONDS = 30.0
_RENEWALS_PER_TERM = 10
_LONGEST_TERM = 600.0
_NO_SUCH_TAG = "1"

_held_here: set[str] = set()


@dataclass(frozen=True)
class _LeaseContent:
    """What the object holds. `renewal` makes each write differ, as S3's tag is a content hash."""

    holder: str = "an unknown build"
    token: str = ""
    machine: str = ""
    pid: int = 0
    seconds: float = 0.0
    renewal: int = 0
    released: bool = False

    def encode(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def decode(cls, data: bytes) -> _LeaseContent:
        """What cannot be understood counts as a lease of the usual term."""
        blank = cls(seconds=TERM_SECONDS)
        try:
            stored = json.loads(data)
            values = {k: type(v)(stored[k]) for k, v in dataclasses.asdict(blank).items()}
        except (ValueError, KeyError, TypeError):
            return blank
        return cls(**values)

    def is_over(self) -> bool:
        """Whether it is known, without waiting, that the holder has gone."""
        if self.released:
            return True
        if not self.machine or self.machine != _machine():
            return False
        if self.pid == os.getpid():
            return self.token not in _held_here
        return not os.path.exists(f"/proc/{self.pid}")


def _machine() -> str:
    """Names the processes that this one can see: a boot, a container and a user. Linux only."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        where = f"{os.uname().nodename} {boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return ""
    return uuid.uuid5(uuid.NAMESPACE_OID, where).hex


class _ObjectLease(Lease):
    def __init__(self, bucket: Bucket, key: str, holder: str) -> None:
        self._bucket = bucket
        self._key = key
        self._url = bucket.url(key)
        self.content = _LeaseContent(
            holder, uuid.uuid4().hex, _machine(), os.getpid(), TERM_SECONDS
        )
        self._writing = threading.Lock()
        self._lost = False

    def _look(self) -> tuple[str | None, _LeaseContent]:
        """Returns the tag and the content. If they disagree the tag is older, so a write fails."""
        stat = self._bucket.find(self._key)
        if stat is not None:
            with suppress(FileNotFoundError):
                data = self._bucket.fetch(self._key, lambda answer: b"".join(answer.chunks))
                return stat.tag, _LeaseContent.decode(data)
        return None, _LeaseContent(released=True)

    def _taken(self, other: _LeaseContent) -> EnvironmentFailure:
        return EnvironmentFailure(
            f"Another build holds the lock {self._url}: {printable(other.holder)}. Wait for it, "
            f"or stop it. The lock ends at most {other.seconds:g} seconds after its process."
        )

    def _outwait(self) -> str | None:
        """Returns the tag of a lease that has ended. Raises as soon as its holder shows life."""
        tag, other = self._look()
        if other.is_over():
            return tag
        term = min(other.seconds, _LONGEST_TERM)
        _log.warning(
            "%s is held by %s. Waiting up to %g seconds to see whether that build is alive.",
            self._url, printable(other.holder), term,
        )  # fmt: skip
        end = time.monotonic() + term
        while time.monotonic() < end:
            time.sleep(term / _RENEWALS_PER_TERM / 3)
            now, other = self._look()
            if other.is_over():
                return now
            if now != tag:
                raise self._taken(other)
        return tag

    def acquire(self) -> None:
        try:
            self._bucket.put_if(self._key, self.content.encode(), self._outwait())
            self.confirm()  # A server that cannot renew it is found out before any work.
        except (FileExistsError, FileNotFoundError):
            raise self._taken(self._look()[1]) from None
        except OSError as error:
            raise EnvironmentFailure(
                f"Cannot write the lock {self._url}: {error.strerror}. OUTPUT needs credentials "
                "that may write there, and a server with conditional writes."
            ) from None
        for false_condition in (None, _NO_SUCH_TAG):
            with suppress(OSError):
                self._bucket.put_if(self._key, self.content.encode(), false_condition)
                _log.warning(
                    "The server of %s ignores conditional writes, so two builds that start at the "
                    "same moment are not kept apart. Run one at a time.",
                    self._url,
                )
                break

    def _rewrite(self, *, released: bool) -> None:
        with self._writing:
            if not self._lost:
                # Whose it is comes from the object, not from memory: a renewal that seemed to
                # fail may have arrived.
                tag, current = self._look()
                if current.token == self.content.token and not current.released:
                    ours = dataclasses.replace(
                        self.content, renewal=current.renewal + 1, released=released
                    )
                    with suppress(FileExistsError, FileNotFoundError):
                        self._bucket.put_if(self._key, ours.encode(), tag)
                        return
                self._lost = True
        raise EnvironmentFailure(
            f"This build lost the lock {self._url}: it was silent for more than "
            f"{self.content.seconds:g} seconds and another took over, or the lock was removed. "
            "Run the same command again."
        )

    def confirm(self) -> None:
        """Renews the lease, which succeeds only if nobody else has held it since it was taken."""
        self._rewrite(released=False)

    def renew_until(self, finished: threading.Event) -> None:
        while not self._lost and not finished.wait(self.content.seconds / _RENEWALS_PER_TERM):
            # The build hears of a lasting failure from its own `confirm`.
            with suppress(EnvironmentFailure, OSError):
                self.confirm()
        # Marked, not deleted, because not every server can delete conditionally.
        with suppress(EnvironmentFailure, OSError):
            self._rewrite(released=True)


@contextmanager
def hold(bucket: Bucket, key: str, holder: str) -> Iterator[Lease]:
    """Takes the lease, renews it in the background, and gives it up at the end."""
    lease = _ObjectLease(bucket, key, holder)
    finished = threading.Event()
    keeper = threading.Thread(target=lease.renew_until, args=(finished,), daemon=True)
    _held_here.add(lease.content.token)
    try:
        lease.acquire()
        keeper.start()
        try:
            yield lease
        finally:
            finished.set()
            keeper.join(timeout=5)  # If the server is down, the lease expires instead.
    finally:
        _held_here.discard(lease.content.token)
