"""Asking the web interface of Flink or Spark."""

from __future__ import annotations

import json
import urllib.request
from http.client import HTTPException
from typing import Any

_SECONDS_TO_ANSWER = 20
NO_ANSWER = (OSError, ValueError, HTTPException)


def ask(url: str, method: str = "GET") -> Any:
    """Returns the JSON answer, or raises one of `NO_ANSWER`. Like Java, it takes no proxy."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, method=method)
    with opener.open(request, timeout=_SECONDS_TO_ANSWER) as answer:
        return json.load(answer)
