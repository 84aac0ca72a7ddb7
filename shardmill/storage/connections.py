"""Each process's one client for each object store, and the buckets that share it."""

from __future__ import annotations

import os
import threading

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.storage.bucket import Bucket
from shardmill.storage.client import Client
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


_lock = threading.Lock()
_clients: dict[str, Client] = {}
_buckets: dict[tuple[str, str], Bucket] = {}
_settings: dict[str, list[str | None]] = {}
_VARIABLES = (
    "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "STORAGE_EMULATOR_HOST",
    "GOOGLE_APPLICATION_CREDENTIALS",
)  # fmt: skip


def connect(scheme: str, name: str) -> Bucket:
    """Returns the bucket, on this process's one client for its object store.

    The client is made anew once the environment names other credentials or another server, so
    that correcting them in a notebook takes effect.
    """
    settings = [os.environ.get(variable) for variable in _VARIABLES]
    with _lock:
        if _settings.get(scheme) != settings:
            kind = _client_class(scheme)
            try:
                _clients[scheme] = kind()
            except kind.setup_errors as error:
                raise EnvironmentFailure(
                    f"Cannot use {scheme}://{name}: {reason_of(error)}. {kind.credentials_hint}"
                ) from None
            _settings[scheme] = settings
            _buckets.clear()
        if (scheme, name) not in _buckets:
            _buckets[scheme, name] = Bucket(_clients[scheme], scheme, name)
        return _buckets[scheme, name]


def _forget() -> None:
    """A forked child must share neither its parent's sockets nor a lock that a thread held."""
    global _lock
    _lock = threading.Lock()
    _settings.clear()


os.register_at_fork(after_in_child=_forget)
