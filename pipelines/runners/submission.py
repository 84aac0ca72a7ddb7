"""One stage of a build, as a job of a runner."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

SECONDS_TO_CANCEL = 60


def _say_nothing(message: str) -> None:
    pass


@dataclass(frozen=True)
class Submission:
    """`say` tells the user about the job."""

    title: str = "job"
    parts: int = 1
    say: Callable[[str], None] = _say_nothing
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    def name(self, prefix: str | None) -> str:
        """Returns a name that no other job has, of the letters that Dataflow allows."""
        stage = "-".join(re.findall("[a-z0-9]+", self.title.lower()))
        return f"{prefix or 'shardmill'}-{stage}-{self.token}"
