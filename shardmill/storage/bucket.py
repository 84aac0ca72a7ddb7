"""A bucket's requests with retries, and with faults sorted into one file's and the bucket's."""

from __future__ import annotations

import errno
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, TypeVar

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage.access import REQUESTER_PAYS
from shardmill.storage.client import Client, Download, Page, RequestFault, Stat
from shardmill.storage.pace import Pace
from shardmill.storage.retry import cannot_renew, keeps_failing, with_retries
from shardmill.storage.secrets import reason_of

T = TypeVar("T")
_Purpose = Literal["look", "read", "write"]

PAGE = 1000
RETRIES = 6  # about 8 seconds of waiting
_MEMORY_SECONDS = 10  # how long "the bucket exists" and "the server is down" are believed
_LONGEST_KEY = 1024

_PASSING = (RequestFault.TRANSIENT, RequestFault.THROTTLED, RequestFault.RENEWAL)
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
        self._pace = Pace(self._url)
        # Repeats the last request that succeeded, to tell a closed folder from bad credentials.
        self._last_allowed: Callable[[], object] | None = None
        self._exists_until = 0.0
        self._down_until = 0.0

    def url(self, key: str) -> str:
        return f"{self._url}/{key}"

    def _retried(self, key: str, action: Callable[[], T]) -> T:
        def may_wait_out(error: Exception) -> bool:
            throttled = self._client.classify(error) is RequestFault.THROTTLED
            return throttled and time.monotonic() >= self._down_until

        def is_transient(error: BaseException) -> bool:
            fault = self._client.classify(error)
            if fault not in _PASSING:
                return False
            # Without this memory every queued read, and then the clean-up, would wait in turn.
            if fault is RequestFault.THROTTLED or time.monotonic() < self._down_until:
                raise self._lasting(self.url(key), error) from None
            return True

        paced = partial(self._pace.run, partial(self._signed, action), may_wait_out)
        try:
            result = with_retries(paced, is_transient, self.url(key), RETRIES, self._lasting)
        except EnvironmentFailure:
            self._down_until = time.monotonic() + _MEMORY_SECONDS
            raise
        self._down_until = 0.0
        return result

    def _signed(self, action: Callable[[], T]) -> T:
        """Asks again with credentials, if it is refused without any and some are found then."""
        was_anonymous = self._client.anonymous
        try:
            return action()
        except Exception as error:
            refused = self._client.classify(error) in (RequestFault.DENIED, RequestFault.SETUP)
            if not (was_anonymous and refused and self._client.find_credentials()):
                raise
        return action()

    def _lasting(self, url: str, error: BaseException | None) -> EnvironmentFailure:
        fault = self._client.classify(error) if error else None
        if fault is RequestFault.THROTTLED:
            return EnvironmentFailure(
                f"Storage keeps failing at {url}: it is too busy, however slowly it is asked "
                f"({reason_of(error)}). Run the same command again later, or with fewer workers."
            )
        return (cannot_renew if fault is RequestFault.RENEWAL else keeps_failing)(url, error)

    def _unusable(self, fault: RequestFault, error: BaseException, key: str) -> EnvironmentFailure:
        if fault is RequestFault.MISSING:
            return EnvironmentFailure(
                f"The bucket {self._url} does not exist. Check its name, or create it."
            )
        remedy = self._client.credentials_hint
        if self._client.anonymous:
            remedy = f"It was asked without credentials, as a public bucket is. {remedy}"
        if fault is not RequestFault.SETUP:
            remedy += " The credentials must allow listing there."
            if self._name not in self._client.payers:
                project = "=PROJECT" * self._url.startswith("gs:")
                remedy += (
                    " If it is a requester-pays bucket, agree to pay with "
                    f"{REQUESTER_PAYS}={self._url}{project}."
                )
        return EnvironmentFailure(f"Cannot use {self.url(key)}: {reason_of(error)}. {remedy}")

    def _request(self, key: str, action: Callable[[], T], purpose: _Purpose = "write") -> T:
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
                raise self._unusable(fault, error, key) from None
            reason = reason_of(error)
        known = fault is RequestFault.MISSING and time.monotonic() < self._exists_until
        if not known and fault is not RequestFault.CONFLICT:
            # This raises if the trouble is with the bucket or the credentials.
            listed = next(self._pages(key, deep=True, most=1, looking=purpose == "look"))
            absent = not listed.next and not listed.objects
            absent |= any(stat.key != key for stat in listed.objects[:1])
            # Whoever may list only some folders is refused an object that does not exist.
            if fault is RequestFault.DENIED and purpose != "write" and absent:
                fault = RequestFault.MISSING
        reason = "No such object" if fault is RequestFault.MISSING else reason
        raise OSError(_ERRNO[fault], reason, self.url(key))

    def _pages(self, prefix: str, *, deep: bool, most: int, looking: bool) -> Iterator[Page]:
        """A refusal is a `PermissionError` for one who is `looking`, if other folders are open."""
        ask, token = partial(self._client.page, self._name, prefix, deep=deep), None
        while True:
            try:
                page = self._retried(prefix, partial(ask, most=most, token=token))
            except Exception as error:
                fault = self._client.classify(error)
                if fault is None:
                    raise
                if fault is RequestFault.DENIED and looking and self._is_open_elsewhere(prefix):
                    reason = "The credentials do not allow listing here"
                    raise PermissionError(errno.EACCES, reason, self.url(prefix)) from None
                raise self._unusable(fault, error, prefix) from None
            self._exists_until = time.monotonic() + _MEMORY_SECONDS
            self._last_allowed = partial(ask, most=1, token=None)
            yield page
            if not (token := page.next):
                return

    def _is_open_elsewhere(self, prefix: str) -> bool:
        """Credentials for `team/photos/` are refused `team/photos`, and all that is above it."""
        inside = partial(self._client.page, self._name, f"{prefix}/", deep=True, most=1, token=None)
        asks = [self._last_allowed] if self._last_allowed else []
        if not prefix.endswith("/"):
            asks.append(inside)
        for ask in asks:
            try:
                self._retried(prefix, ask)
            except Exception as error:
                if self._client.classify(error) is None:
                    raise
            else:
                return True
        return False

    def pages(self, prefix: str, *, deep: bool, most: int | None = None) -> Iterator[Page]:
        if _can_be_key(prefix):
            yield from self._pages(prefix, deep=deep, most=most or PAGE, looking=True)

    def head(self, key: str, purpose: _Purpose = "read") -> Stat:
        ask = partial(self._client.head, self._name, key)
        stat = self._request(key, ask, purpose)
        self._last_allowed = ask
        return stat

    def find(self, key: str) -> Stat | None:
        """Like `head`, but an object that is absent or out of the credentials' sight is None.

        One that may be listed but not read is still described.
        """
        try:
            return self.head(key, "look")
        except FileNotFoundError:
            return None
        except OSError:
            with suppress(PermissionError):
                listed = next(self.pages(key, deep=True, most=1)).objects
                return next((stat for stat in listed if stat.key == key), None)
            return None

    def fetch(self, key: str, consume: Callable[[Download], T], span: range | None = None) -> T:
        """Returns what `consume` makes of the answer. After a broken transfer it is called anew."""

        def attempt() -> T:
            with self._client.get(self._name, key, span) as download:
                return consume(download)

        return self._request(key, attempt, "read")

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
            if found is not None and found.tag == tag:
                reason = "The server refuses a conditional write although the condition holds"
                raise OSError(errno.ENOTSUP, reason, self.url(key)) from None
            if found is None or found.writer != writer:
                raise

    def copy(self, key: str, target: Bucket, target_key: str) -> None:
        source = self.head(key)
        target._request(
            target_key, lambda: target._client.copy(self._name, source, target._name, target_key)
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
