"""Slowing down for an object store that throttles."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_log = logging.getLogger(__name__)

PATIENCE_SECONDS = 120.0  # as long as Google's own client waits
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 16.0
_NARROWEST_GAP, _WIDEST_GAP = 0.001, 0.25
_RECOVERY = 0.95
_SECONDS_UNNOTICED = 10


class Pace:
    """Spaces the requests that one process's threads make of a bucket.

    The gap between them doubles with each round of refusals, and shrinks with each success.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._gap = self._next = self._widened = 0.0
        self._warned = False

    def run(self, action: Callable[[], T], may_wait_out: Callable[[Exception], bool]) -> T:
        """Returns `action()`, or raises its error if that is no throttling or does not end."""
        started, wait = time.monotonic(), _FIRST_WAIT
        while True:
            sent = self._take_turn()
            try:
                result = action()
            except Exception as error:
                if not may_wait_out(error) or sent - started >= PATIENCE_SECONDS:
                    raise
            else:
                self._speed_up()
                return result
            self._slow_down(sent)
            if sent - started > _SECONDS_UNNOTICED and not self._warned:
                self._warned = True
                _log.warning("%s is throttling requests, so they are slowed down.", self._url)
            # The random part keeps workers that were throttled together from returning together.
            time.sleep(random.uniform(wait / 2, wait))
            wait = min(2 * wait, _LONGEST_WAIT)

    def _take_turn(self) -> float:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next)
            self._next = turn + self._gap
        if turn > now:
            time.sleep(turn - now)
        return turn

    def _slow_down(self, sent: float) -> None:
        with self._lock:
            if sent >= self._widened:  # or it was sent at a pace that is corrected already
                self._gap = min(max(2 * self._gap, 4 * _NARROWEST_GAP), _WIDEST_GAP)
                self._widened = max(time.monotonic(), self._next)

    def _speed_up(self) -> None:
        with self._lock:
            self._gap = self._gap * _RECOVERY if self._gap > _NARROWEST_GAP else 0.0
