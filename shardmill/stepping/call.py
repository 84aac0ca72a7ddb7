"""What a step's process does with one row: decode it, call the step, and prepare its examples."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardmill.imaging.prepare import content_hash
from shardmill.model.hashes import numeric_id
from shardmill.model.rejections import Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.stepping.given import StepInput, given_of
from shardmill.stepping.job import SentJob, StepJob
from shardmill.stepping.outcomes import StepOutcome
from shardmill.stepping.returned import Returned, Unfit, checked
from shardmill.writing.decode import Alarm, Decoded, decode_images
from shardmill.writing.fetch import Content, Contents

_SAMPLES_IN_A_JPEG_BYTE = 10
_END = object()


@dataclass
class Called:
    """A row's outcome, the hashes of its files, and the stored image of each example by its id."""

    outcome: StepOutcome
    content: bytes
    images: dict[str, Decoded] = field(default_factory=dict)


def load_step(sent: SentJob) -> None:
    sent.load().code.load()


def call_step(
    sent: SentJob, row: Row, contents: Contents, only: Collection[str] | None
) -> Called | Rejection:
    """Prepares all examples, or `only` some. A call that takes too long ends the process.

    Raises:
        UsageError: The step raised, or returned something that is no example.
    """
    job = sent.load()
    function = job.code.load()
    try:
        with Alarm(job.spec.image.decode_timeout):
            given = given_of(row, contents, job.spec)
    except Rejected as why:
        return Rejection(row.id, row.row, why.reason, why.detail)
    outcome = StepOutcome(problems=[(str(p.problem), p.detail) for p in given.problems])
    called = Called(outcome, b"".join([content_hash(c) for c in contents if c is not None]))
    try:
        ids = set()
        for returned in _examples(job, function, row, given):
            if (own_id := returned.made.id) in ids:
                raise Unfit(f"the id {own_id!r} twice. Give each its own, or leave the row's")
            ids.add(own_id)
            if only is None or own_id in only:
                _prepare(returned, given, contents[0], job, called)
    except Unfit as unfit:
        raise job.code.error(f"returned {unfit}.\n{_place(row)}") from None
    return called


def _place(row: Row) -> str:
    return f"The step was given {row.id!r} (row {row.row:,})."


def _examples(
    job: StepJob, function: Callable[[Any], Any], row: Row, given: StepInput
) -> Iterator[Returned]:
    def run(action: Callable[..., Any], *arguments: Any) -> Any:
        with Alarm(job.spec.image.decode_timeout), job.code.blamed(lambda _: _place(row)):
            return action(*arguments)

    # So that a step which draws numbers gives the same bytes, whichever rows came before.
    random.seed(seed := numeric_id(row.id))
    np.random.seed(seed % 2**32)
    result = run(function, given.example)
    if isinstance(result, list | tuple | Iterator):
        items, number = iter(result), 0
        while (example := run(next, items, _END)) is not _END:
            number += 1
            if example is not None:
                yield checked(example, row, given, number)
    elif result is not None:
        yield checked(result, row, given, None)


def _prepare(
    returned: Returned, given: StepInput, source: Content, job: StepJob, called: Called
) -> None:
    made, options = returned.made, job.spec.image
    called.outcome.examples.append(made)
    # A picture that the step left alone is stored as it would be without one.
    image = source if given.has_pixels(returned.pixels) else returned.pixels
    (decoded,) = decode_images([Row(made.id, 0, image, mask=returned.mask)], options)
    if isinstance(decoded, Rejection):
        made.rejected = str(decoded.reason), f"after the step, {decoded.detail}"
        return
    facts = decoded.image.facts
    facts.source_format = given.format
    made.fingerprint = "step " + hashlib.sha256(facts.content_hash + decoded.mask_hash).hexdigest()
    made.size = facts.width * facts.height * options.channels // _SAMPLES_IN_A_JPEG_BYTE
    called.images[made.id] = decoded
