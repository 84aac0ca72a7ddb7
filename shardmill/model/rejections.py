"""Why a row was not written: the stable codes of `rejects.jsonl`, and what to do about each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

PURGE = "purge"  # among the options by which rows are excluded


class Reason(StrEnum):
    """The values are public: programs read them from `rejects.jsonl`."""

    MISSING = "missing"
    UNREADABLE = "unreadable"
    EMPTY = "empty"
    TRUNCATED = "truncated"
    UNDECODABLE = "undecodable"
    UNSUPPORTED_FORMAT = "unsupported_format"
    FILE_TOO_LARGE = "file_too_large"
    TOO_MANY_PIXELS = "too_many_pixels"
    TOO_SMALL = "too_small"
    DECODER_CRASHED = "decoder_crashed"
    DECODER_TIMEOUT = "decoder_timeout"
    BAD_ROW = "bad_row"
    NO_LABEL = "no_label"
    UNKNOWN_LABEL = "unknown_label"
    REPEATED_ROW = "repeated_row"
    LABEL_CONFLICT = "label_conflict"
    ROW_CONFLICT = "row_conflict"
    BAD_ANNOTATION = "bad_annotation"
    BAD_MASK = "bad_mask"
    MASK_SIZE = "mask_size"
    DUPLICATE = "duplicate"
    EXCLUDED = "excluded"


# The reasons that the user asked for. No gate counts them.
ASKED_FOR = frozenset({Reason.DUPLICATE, Reason.EXCLUDED})

REMEDIES = {
    Reason.MISSING: "Restore the file, correct its path, or name its folder with --image-root.",
    Reason.UNREADABLE: "Check that the path is an ordinary file that this user may read.",
    Reason.EMPTY: "The file has no bytes. Copy or download it again.",
    Reason.TRUNCATED: "The file ends early. Copy or download it again.",
    Reason.UNDECODABLE: "The file is damaged or is no image. Replace or remove it.",
    Reason.UNSUPPORTED_FORMAT: "Install the extra that the detail names, or convert the file.",
    Reason.FILE_TOO_LARGE: "Raise --max-file-mb if the file really is an image.",
    Reason.TOO_MANY_PIXELS: "Raise --max-pixels if there is memory for it, or shrink the image.",
    Reason.TOO_SMALL: "Lower --min-size to keep it.",
    Reason.DECODER_CRASHED: "The file is damaged, or memory ran out. Save it again or remove it.",
    Reason.DECODER_TIMEOUT: "Raise --decode-timeout if the image is sound, else remove it.",
    Reason.BAD_ROW: "Correct the row of the manifest.",
    Reason.NO_LABEL: "Give the row a label, or move it to a split that has no labels at all.",
    Reason.UNKNOWN_LABEL: "Correct the label, or add it to the --labels file.",
    Reason.REPEATED_ROW: "Remove the repeat. The first copy was kept.",
    Reason.LABEL_CONFLICT: "Keep one label, or pass --multi-label if the image has several.",
    Reason.ROW_CONFLICT: "Keep one of the rows, or give each its own id with --id-column.",
    Reason.BAD_ANNOTATION: "Correct the image's annotation file.",
    Reason.BAD_MASK: "Supply the mask as an image whose pixel values are class ids.",
    Reason.MASK_SIZE: "Export the mask at the size of its image.",
    Reason.DUPLICATE: "Nothing to do: the copy that the detail names was kept.",
    Reason.EXCLUDED: "To keep it, change the option or the step that the detail names.",
}


@dataclass(frozen=True, slots=True)
class Rejection:
    """One line of `rejects.jsonl`. `row` is the row's place in its source, counted from 1."""

    id: str
    row: int
    reason: Reason
    detail: str

    @staticmethod
    def from_line(line: Mapping[str, Any]) -> Rejection:
        return Rejection(line["id"], line["row"], Reason(line["reason"]), line["detail"])


class Rejected(Exception):
    """Raised where one row turns out to be bad. Whoever knows the row makes it a `Rejection`."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


def explain(lines: Iterable[Mapping[str, Any]]) -> str:
    """Returns each reason among lines of `rejects.jsonl`, with its count, a case and the remedy."""
    counts: Counter[str] = Counter()
    first: dict[str, Mapping[str, Any]] = {}
    for line in lines:
        counts[line["reason"]] += 1
        first.setdefault(line["reason"], line)
    return "\n".join(
        f"  {number:,} {reason}, such as {first[reason]['id']!r} (row {first[reason]['row']}): "
        f"{first[reason]['detail']}\n    {REMEDIES[Reason(reason)]}"
        for reason, number in counts.most_common()
    )
