"""Retries with backoff, for faults that may pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage.secrets import reason_of

T = TypeVar("T")

RETRIES = 5  # after waits of about 0, 0.25, 0.5, 1 and 2 seconds
PATIENCE = 15  # seconds of retrying; what stops first when each attempt runs into a timeout


def keeps_failing(place: str, error: BaseException | None) -> EnvironmentFailure:
    return EnvironmentFailure(
        f"Storage keeps failing at {place}: {reason_of(error)}. "
        "Run the same command again when it is back."
    )


def cannot_renew(place: str, error: BaseException | None) -> EnvironmentFailure:
    return EnvironmentFailure(
        f"The service that hands out the credentials for {place} keeps failing: "
        f"{reason_of(error)}. Run the same command again when it is back."
    )


def with_retries(
    action: Callable[[], T],
    is_transient: Callable[[BaseException], bool],
    place: str,
    retries: int = RETRIES,
    failure: Callable[[str, BaseException | None], EnvironmentFailure] = keeps_failing,
) -> T:
    """Returns `action()`. A transient fault that outlasts retries is an `EnvironmentFailure`."""
    try:
        return action()
    except Exception as error:
        if not is_transient(error):
            raise
    # Only now, because setting up the retries costs more than reading a small file.
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        # The random part keeps workers that failed together from returning together.
        wait=tenacity.wait_exponential(multiplier=0.25) + tenacity.wait_random(0, 0.1),
        stop=tenacity.stop_after_attempt(retries) | tenacity.stop_after_delay(PATIENCE),
    )
    try:
        return retrying(action)
    except tenacity.RetryError as gave_up:
        raise failure(place, gave_up.last_attempt.exception()) from None
