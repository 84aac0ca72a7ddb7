"""Carrying an error that is meant for the user out of a DoFn, on any runner.

Runners hand a DoFn's exception back as text, wrapped and escaped in their own ways. So the error
travels inside its own message, in a form that no escaping changes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from shardmill.model.errors import (
    DataError,
    EnvironmentFailure,
    NotShared,
    ShardmillError,
    UsageError,
    explained_os_errors,
)

_KINDS = {kind.__name__: kind for kind in (DataError, UsageError, EnvironmentFailure, NotShared)}
_MARK = re.compile(rf"shardmill-failure-({'|'.join(_KINDS)})-([0-9a-f]+)-end")


@contextmanager
def marked_failures() -> Iterator[None]:
    """Wraps the work of a DoFn."""
    try:
        with explained_os_errors():
            yield
    except ShardmillError as error:
        coded = str(error).encode(errors="backslashreplace").hex()
        raise RuntimeError(
            f"{error} [shardmill-failure-{type(error).__name__}-{coded}-end]"
        ) from error


def recover_failure(text: str) -> ShardmillError | None:
    """Returns the error that `marked_failures` put into a runner's message, if there is one."""
    mark = _MARK.search(text)
    return _KINDS[mark[1]](bytes.fromhex(mark[2]).decode()) if mark else None
