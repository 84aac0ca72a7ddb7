"""A bucket's requests with retries, and with faults sorted into one file's and the bucket's."""

from __future__ import annotations

import errno
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage.client import Client, Download, Page, RequestFault, Stat
from shardmill.storage.retry import keeps_failing, with_retries
from shardmill.storage.secrets import reason_of

T = TypeVar("T")

PAGE = 1000
RETRIES = 6  # about 8 seconds of waiting
_MEMORY_SECONDS = 10  # how long "the bucket exists" and "the server is down" are believed
_LONGEST_KEY = 1024

_ERRNO = {
    RequestFault.MISSING: errno.ENOENT,
    RequestFault.DENIED: errno.EACCES,
    RequestFault.CONFLICT: errno.EEXIST,
    RequestFault.REFUSED: errno.EINVAL,
}


class Bucket:
    """Every method keeps the error contract of `Location`."""

    def __init__(self, client: Client, scheme: str, name: str) -> None:
        self._client = client
        self._name = name
        self._url = f"{scheme}://{name}"
        self._exists_until = 0.0
        self._down_until = 0.0

    def url(self, key: str) -> str:
        return f"{self._url}/{key}"

    def _retried(self, key: str, action: Callable[[], T]) -> T:
        def is_transient(error: BaseException) -> bool:
            if self._client.classify(error) is not RequestFault.TRANSIENT:
                return False
            if time.monotonic() < self._down_until:
                # Or every queued read, and then the clean-up, would wait out its own retries.
                raise keeps_failing(self.url(key), error) from None
            return True

        try:
            result = with_retries(action, is_transient, self.url(key), RETRIES)
        except EnvironmentFailure:
            self._down_until = time.monotonic() + _MEMORY_SECONDS
            raise
        self._down_until = 0.0
        return result

    def _unusable(self, fault: RequestFault, error: BaseException) -> EnvironmentFailure:
        if fault is RequestFault.MISSING:
            return EnvironmentFailure(
                f"The bucket {self._url} does not exist. Check its name, or create it."
            )
        return EnvironmentFailure(
            f"Cannot use {self._url}: {reason_of(error)}. {self._client.credentials_hint} "
            "The credentials must allow listing the bucket."
        )

    def _request(self, key: str, action: Callable[[], T]) -> T:
        """Runs a request about one object."""
        if not key or not _can_be_key(key):
            raise FileNotFoundError(errno.ENOENT, "No object can have this name", self.url(key))
        try:
            return self._retried(key, action)
        except Exception as error:
            fault = self._client.classify(error)
            if fault is None:
                raise
            if fault is RequestFault.SETUP:
                raise self._unusable(fault, error) from None
            reason = "No such object" if fault is RequestFault.MISSING else reason_of(error)
        known = fault is RequestFault.MISSING and time.monotonic() < self._exists_until
        if not known and fault is not RequestFault.CONFLICT:
            self._page(key, most=1)  # raises if the trouble is with the bucket or the credentials
        raise OSError(_ERRNO[fault], reason, self.url(key))

    def _page(self, prefix: str, *, most: int, deep: bool = True, token: str | None = None) -> Page:
        def ask() -> Page:
            return self._client.page(self._name, prefix, deep=deep, most=most, token=token)

        try:
            page = self._retried(prefix, ask)
        except Exception as error:
            fault = self._client.classify(error)
            if fault is None:
                raise
            raise self._unusable(fault, error) from None
        self._exists_until = time.monotonic() + _MEMORY_SECONDS
        return page

    def pages(self, prefix: str, *, deep: bool, most: int | None = None) -> Iterator[Page]:
        token, more = None, _can_be_key(prefix)
        while more:
            yield (page := self._page(prefix, most=most or PAGE, deep=deep, token=token))
            token, more = page.next, bool(page.next)

    def head(self, key: str) -> Stat:
        return self._request(key, lambda: self._client.head(self._name, key))

    def find(self, key: str) -> Stat | None:
        """Like `head`, but an absent object is None, and a forbidden one is still described."""
        try:
            return self.head(key)
        except FileNotFoundError:
            return None
        except OSError:
            return next((s for s in self._page(key, most=1).objects if s.key == key), None)

    def fetch(self, key: str, consume: Callable[[Download], T], span: range | None = None) -> T:
        """Returns what `consume` makes of the answer. After a broken transfer it is called anew."""

        def attempt() -> T:
            with self._client.get(self._name, key, span) as download:
                return consume(download)

        return self._request(key, attempt)

    def upload(self, key: str, path: str) -> None:
        self._request(key, lambda: self._client.upload(self._name, key, path))

    def put_if(self, key: str, data: bytes, tag: str | None) -> None:
        """Writes only over `tag`, or with None over nothing; else raises `FileExistsError`."""
        writer = uuid.uuid4().hex
        try:
            self._request(key, lambda: self._client.put_if(self._name, key, data, tag, writer))
        except FileExistsError:
            # If the answer to a first attempt was lost, the retry has run into our own write.
            found = self.find(key)
            if found is None or found.writer != writer:
                raise

    def copy(self, key: str, target: Bucket, target_key: str) -> None:
        source = self.head(key)
        target._request(
            target_key, lambda: self._client.copy(self._name, source, target._name, target_key)
        )

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            with suppress(FileNotFoundError):
                self._request(keys[0], lambda: self._client.delete(self._name, keys))


def _can_be_key(key: str) -> bool:
    try:
        return len(key.encode()) <= _LONGEST_KEY and "\0" not in key
    except UnicodeEncodeError:
        return False
