"""Retries with backoff, for faults that may pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from shardmill.errors import EnvironmentFailure

T = TypeVar("T")

RETRIES = 5  # after waits of 0, 0.25, 0.5, 1 and 2 seconds


def with_retries(
    action: Callable[[], T], is_transient: Callable[[BaseException], bool], place: str
) -> T:
    """Returns `action()`. A transient fault that outlasts the retries is an `EnvironmentFailure`."""
    try:
        return action()
    except Exception as error:
        if not is_transient(error):
            raise
    # Only now, because setting up the retries costs more than reading a small file.
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=tenacity.wait_exponential(multiplier=0.25),
        stop=tenacity.stop_after_attempt(RETRIES),
    )
    try:
        return retrying(action)
    except tenacity.RetryError as gave_up:
        raise EnvironmentFailure(
            f"Storage keeps failing at {place}: {gave_up.last_attempt.exception()}. "
            "Run the same command again when it is back."
        ) from None
