"""Gathers the parts of the report and renders them."""

from __future__ import annotations

from functools import cache, partial

import jinja2
from markupsafe import Markup

from shardmill.model.release import VERSION
from shardmill.model.splits import split_order
from shardmill.model.text import byte_size, count, printable
from shardmill.processes.workers import Workers, report_progress
from shardmill.report import attention, charts, findings, snippets
from shardmill.report.command import excluding_command
from shardmill.report.samples import choose_samples
from shardmill.versions import layout
from shardmill.versions.version import Version

_MOST_BYTES = 5_000_000


def write_report(version: Version, output_name: str, workers: Workers) -> None:
    """Writes the report into the version's folder. Its code loads the path `output_name`.

    Its size, and the records read for it, are bounded however large the dataset is.
    """
    rows = version.metadata.rows
    workers.map_light("Writing the report", partial(write_page, output_name), [version], rows)


def write_page(output: str, version: Version) -> int:
    """Returns the size of the page."""
    metadata = version.metadata
    classes = charts.class_rows(metadata)
    shown = charts.shown_classes(classes)
    groups = findings.duplicate_groups(version)
    similar, poor = findings.similar_pairs(version), findings.poor_images(version)
    looked_for, not_looked_for = attention.what_was_looked_for(metadata)
    samples = choose_samples(
        version,
        [row.name for row in shown],
        [member.id for group in groups + similar for member in group.members]
        + [id for images in poor.values() for id, _ in images],
    )
    render = partial(
        _template().render,
        name=output.rstrip("/").rpartition("/")[2] or output,
        metadata=metadata,
        statistics=metadata.statistics,
        splits=sorted(metadata.splits, key=split_order),
        stored_bytes=sum(shard.bytes for shard in metadata.shards),
        notices=attention.notices(metadata, classes),
        classes=classes,
        shown_classes=shown,
        histograms=charts.histograms(metadata.statistics),
        looked_for=looked_for,
        not_looked_for=not_looked_for,
        groups=groups,
        similar=similar,
        poor=poor,
        excluding_command=excluding_command(metadata, output) if poor else "",
        rejections=findings.rejections(version),
        problems=findings.annotation_problems(version),
        snippets=snippets.loading_code(metadata, output),
        layout=layout,
        release=VERSION,
    )
    page = render(samples=samples).encode()
    while len(page) >= _MOST_BYTES and any(samples.by_class.values()):
        # Long names, in a script of several bytes a letter, have taken the pictures' room.
        shown_so_far = [name for name, pictures in samples.by_class.items() if pictures]
        samples.by_class |= {name: [] for name in shown_so_far[len(shown_so_far) * 3 // 4 :]}
        page = render(samples=samples).encode()
    (version.folder / layout.REPORT).write_bytes(page)
    report_progress(metadata.rows)
    return len(page)


def _as_text(value: object) -> object:
    """Control characters, and file names that are not UTF-8, are shown as their escapes."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return printable(value)
    return value


def _clip(text: object, most: int = 80) -> str:
    """Shortens in the middle, as the end of a path says the most."""
    line = printable(str(text))
    return line if len(line) <= most else f"{line[: most // 2 - 1]}…{line[-most // 2 :]}"


def _percent(part: float, whole: float) -> str:
    share = 100 * part / (whole or 1)
    return "<0.1%" if 0 < share < 0.1 else f"{share:.1f}".removesuffix(".0") + "%"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shardmill.report"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format, counted=count, byte_size=byte_size, clip=_clip, percent=_percent
    )
    return environment.get_template("report.html")
