"""What the report opens with: the things to look into, the gravest first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from shardmill.health.quality import ISSUES
from shardmill.health.statistics import TINY_SIDE
from shardmill.model.rejections import Reason
from shardmill.model.text import count, listing
from shardmill.options.choice import by_cause
from shardmill.report.charts import ClassRow
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata

Level = Literal["serious", "warning", "note"]
_LEVELS = ("serious", "warning", "note")
_MOST_WARNINGS = 20
_EXCLUDE = "--exclude FILE", "leaves out the ids in a file"
_CHANGES = {
    **{kind: kind for kind in ("added", "removed", "edited", "relabelled")},
    "moved": "moved to another split",
}


@dataclass(frozen=True)
class Notice:
    """`section` is the anchor of the part of the page that has more.

    `flags` are the options that deal with it, each with what it does.
    """

    level: Level
    title: str
    detail: str = ""
    section: str = ""
    flags: tuple[tuple[str, str], ...] = ()


def notices(metadata: Metadata, classes: list[ClassRow]) -> list[Notice]:
    found = [
        *_duplicates(metadata),
        *_losses(metadata),
        *_classes(classes, "box" if metadata.task == "detect" else "record"),
        *_pictures(metadata),
        *(Notice("warning", "", warning) for warning in metadata.warnings[:_MOST_WARNINGS]),
        *_changes(metadata),
    ]
    return sorted(found, key=lambda notice: _LEVELS.index(notice.level))


def _tally(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return listing((f"{number:,} {name.replace('_', ' ')}" for name, number in ranked), 5) + "."


def what_was_looked_for(metadata: Metadata) -> tuple[list[str], list[str]]:
    """Returns what was and what was not, so that a clean report claims no more than is true."""
    done, undone = ["rows that cannot be read", "repeated rows", "rare classes"], ["wrong labels"]
    if metadata.image is None:
        return done, undone
    done += ["identical files", "copies that were re-encoded, resized, brightened or turned grey"]
    similar, kind = (
        metadata.options.get("similar"),
        "shifted, cropped, mirrored or recoloured copies",
    )
    plain = "such copies of mostly plain pictures, like a small thing on white"
    if similar == "all":
        done.append(kind)
        undone.append(plain)
    elif similar == "leaks" and len(metadata.splits) > 1:
        done.append(f"{kind} between splits")
        undone += ["such copies within a split, which --similar all finds", plain]
    else:
        undone.append(f"{kind}, which --similar all finds")
    done.append("blurry, dark, bright, flat and oddly shaped images")
    undone += ["rotated or heavily cropped copies", "other shots of the same thing"]
    return done, undone


def _duplicates(metadata: Metadata) -> Iterator[Notice]:
    counts, harm = Counter(metadata.duplicates), "Scores will look better than they are."
    keeps, refuses = "keeps only the evaluation copy", "refuses to publish them"
    if leaks := counts["leaks"]:
        title = f"{count(leaks, 'image leaks', 'images leak')} between splits"
        flags = ("--dedupe near", keeps), ("--fail-on-leak", refuses)
        yield Notice("serious", title, harm, "duplicates", flags)
    if leaks := counts["similar_leaks"]:
        title = f"{count(leaks, 'image has', 'images have')} a similar one in another split"
        flags = ("--dedupe similar", keeps), ("--fail-on-similar", refuses)
        yield Notice("serious", title, harm, "similar", flags)
    if conflicts := counts["label_conflicts"]:
        title = f"{count(conflicts, 'picture')} with conflicting labels"
        detail = "Copies of one picture disagree on its label. Correct it in the source."
        section = "duplicates" if counts["groups"] > counts["similar"] else "similar"
        yield Notice("serious", title, detail, section, (_EXCLUDE,))
    dedupe = metadata.options.get("dedupe", "off")
    groups = counts["exact"] + counts["near"]
    of_both = groups and counts["similar"] and dedupe == "similar"
    together = ", duplicates and similar ones together" if of_both else ""
    left_out = f"{count(counts['dropped'], 'copy', 'copies')} left out{together}."
    if groups:
        detail = f"{counts['exact']:,} exact and {counts['near']:,} near. "
        detail += left_out if counts["dropped"] else "All are stored."
        remedy = (("--dedupe near", "keeps one of each"),) * (dedupe in ("off", "exact"))
        yield Notice(
            "note", f"{count(groups, 'group')} of duplicates", detail, "duplicates", remedy
        )
    if counts["similar"] and (not counts["similar_leaks"] or metadata.options["similar"] == "all"):
        title, done = f"{count(counts['similar'], 'group')} of similar images", dedupe == "similar"
        remedy = (("--dedupe similar", "keeps one of each"),) * (not done)
        yield Notice("note", title, left_out if done else "", "similar", remedy)


def _losses(metadata: Metadata) -> Iterator[Notice]:
    if rejected := sum(metadata.faults.values()):
        title = f"{rejected:,} of {count(metadata.rows, 'row')} rejected"
        flags = (("--max-rejects 0", "refuses to publish with any"),)
        yield Notice("warning", title, _tally(metadata.faults), "rejections", flags)
    if excluded := metadata.rejections.get(Reason.EXCLUDED):
        causes = ", ".join(f"{n:,} {by_cause(cause)}" for cause, n in metadata.excluded.items())
        detail = f"As asked: {causes}." if causes else "As asked."
        yield Notice("note", f"{count(excluded, 'row')} excluded", detail, "rejections")
    if problems := sum(metadata.annotation_problems.values()):
        title = count(problems, "annotation problem")
        yield Notice(
            "warning",
            title,
            f"{_tally(metadata.annotation_problems)} Correct them in the source.",
            "annotations",
        )


def _classes(classes: list[ClassRow], noun: str) -> Iterator[Notice]:
    if rare := [row for row in reversed(classes) if row.rare]:
        names = listing((f"{row.name} ({row.total:,})" for row in rare), 6)
        flags = (("--stratify", "gives every split of --split its share of them"),)
        yield Notice(
            "warning",
            count(len(rare), "rare class", "rare classes"),
            f"{names}. Add examples if you can.",
            "classes",
            flags,
        )
    if empty := [row.name for row in classes if not row.total]:
        title = f"{count(len(empty), 'class', 'classes')} with no {noun}"
        yield Notice("note", title, listing(empty, 6), "classes")


def _pictures(metadata: Metadata) -> Iterator[Notice]:
    if poor := metadata.quality.get("images"):
        issues = {issue: n for issue in ISSUES if (n := metadata.quality[issue])}
        flags = ((f"--exclude OUTPUT/{metadata.version}/{layout.QUALITY}", "leaves them out"),)
        yield Notice("warning", count(poor, "poor image"), _tally(issues), "quality", flags)
    if blank := metadata.statistics.get("blank"):
        yield Notice(
            "warning",
            count(blank, "blank image"),
            "One flat colour, or nearly.",
            "odd",
            (_EXCLUDE,),
        )
    # Where most are tiny, as digits are, that is what the dataset is.
    if 0 < (tiny := metadata.statistics.get("tiny", 0)) < metadata.written / 2:
        detail = f"A side is under {TINY_SIDE} pixels."
        flags = ((f"--min-size {TINY_SIDE}", "rejects them"),)
        yield Notice("warning", count(tiny, "tiny image"), detail, "odd", flags)


def _changes(metadata: Metadata) -> Iterator[Notice]:
    if not (changes := metadata.changes):
        return
    counts = {words: changes[kind] for kind, words in _CHANGES.items() if changes.get(kind)}
    detail = _tally(counts) if counts else "The rows are the same."
    if added := changes.get("classes_added"):
        detail += f" New classes: {listing(added, 6)}."
    yield Notice("note", f"Since {changes['since']}", detail)
