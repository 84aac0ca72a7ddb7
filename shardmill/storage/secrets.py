"""Keeping credentials out of messages, which end up in logs and in rejects.jsonl."""

from __future__ import annotations

import os
import re

_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SHORTEST = 8  # Anything shorter is a placeholder, and hiding it would garble ordinary words.
_PATTERNS = (
    re.compile(r"(://)(?:[^/\s:@]+:(?!\d+/)\S*|[^/\s]+)(?=@)"),  # user:password@, not host:port/
    re.compile(r"(\?)[\w.-]+=[^\s\"']*"),  # the query of a signed URL
    re.compile(r"(Credential=|Signature=|Bearer )[^\s,\"']+"),  # headers that a client quotes
)


def without_secrets(text: str) -> str:
    """Returns `text` with passwords, signatures and this process's keys replaced by stars."""
    for name in _VARIABLES:
        if len(value := os.environ.get(name, "").strip()) >= _SHORTEST:
            text = text.replace(value, "***")
    for pattern in _PATTERNS:
        text = pattern.sub(r"\1***", text)
    return text


def reason_of(error: BaseException | None) -> str:
    """Returns a library's error as a clause that is safe to put in a message."""
    return without_secrets(str(error)).rstrip(".")
