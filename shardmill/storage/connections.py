"""Each process's client for each object store, and the buckets that share it."""

from __future__ import annotations

import os
import threading
from functools import partial

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.storage.access import ANONYMOUS, REQUESTER_PAYS, buckets_in
from shardmill.storage.bucket import Bucket
from shardmill.storage.client import Client, RequestFault
from shardmill.storage.retry import cannot_renew, with_retries
from shardmill.storage.secrets import reason_of


def _client_class(scheme: str) -> type[Client]:
    try:
        if scheme == "s3":
            from shardmill.storage.s3 import S3Client

            return S3Client
        from shardmill.storage.gcs import GcsClient

        return GcsClient
    except ImportError as error:
        extra = "s3" if scheme == "s3" else "gcs"
        raise UsageError(
            f"{scheme}:// needs Shardmill's {extra} extra, here and on every worker ({error}). "
            f"In Shardmill's folder, run: pip install '.[{extra}]'"
        ) from None


def _new_client(scheme: str, name: str, anonymous: bool) -> Client:
    kind, url = _client_class(scheme), f"{scheme}://{name}"
    try:
        return with_retries(
            partial(kind, anonymous, buckets_in(REQUESTER_PAYS, scheme)),
            lambda error: kind.classify(error) is RequestFault.RENEWAL,
            url,
            failure=cannot_renew,
        )
    except UsageError:
        raise
    except kind.setup_errors as error:
        raise EnvironmentFailure(
            f"Cannot use {url}: {reason_of(error)}. {kind.credentials_hint}"
        ) from None


_lock = threading.Lock()
_clients: dict[tuple[str, bool], Client] = {}
_buckets: dict[tuple[str, str], Bucket] = {}
_settings: list[str | None] = []
_VARIABLES = (
    "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "STORAGE_EMULATOR_HOST",
    "GOOGLE_APPLICATION_CREDENTIALS", ANONYMOUS, REQUESTER_PAYS,
)  # fmt: skip


def connect(scheme: str, name: str) -> Bucket:
    """Returns the bucket, on this process's client for its object store.

    The client is made anew once the environment names other credentials or another server, so
    that correcting them in a notebook takes effect.
    """
    settings = [os.environ.get(variable) for variable in _VARIABLES]
    with _lock:
        if _settings != settings:
            _settings[:] = settings
            _clients.clear()
            _buckets.clear()
        if (scheme, name) not in _buckets:
            anonymous = name in buckets_in(ANONYMOUS, scheme)
            if (scheme, anonymous) not in _clients:
                _clients[scheme, anonymous] = _new_client(scheme, name, anonymous)
            _buckets[scheme, name] = Bucket(_clients[scheme, anonymous], scheme, name)
        return _buckets[scheme, name]


def _forget() -> None:
    """A forked child must share neither its parent's sockets nor a lock that a thread held."""
    global _lock
    _lock = threading.Lock()
    _settings.clear()


os.register_at_fork(after_in_child=_forget)
