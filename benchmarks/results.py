"""The runs of a comparison: their file, their table and their plot."""

from __future__ import annotations

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.tools import SHARDMILL, TOOLS


@dataclass(frozen=True)
class Run:
    """One line of the results file: a run that wrote `count` records, as it had to."""

    workload: str
    count: int
    tool: str
    version: str
    wall: float
    cpu: float
    peak_memory: int
    machine: str


def read_runs(file: Path) -> list[Run]:
    lines = file.read_text().splitlines() if file.exists() else []
    return [Run(**json.loads(line)) for line in lines]


def write_runs(file: Path, runs: Iterable[Run], *, append: bool) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a" if append else "w") as opened:
        opened.writelines(json.dumps(dataclasses.asdict(run)) + "\n" for run in runs)


def table(runs: Sequence[Run]) -> str:
    """Returns Markdown with the medians of wall and CPU time, and the highest peak of memory."""
    lines = [
        "| Workload | Tool | Runs | Wall (s) | Range (s) | CPU (s) | Peak memory (GB) "
        "| Wall / Shardmill's |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for title, by_tool in _grouped(runs).items():
        ours = median(run.wall for run in by_tool[SHARDMILL]) if SHARDMILL in by_tool else None
        for row, (tool, group) in enumerate(by_tool.items()):
            walls = [run.wall for run in group]
            cells = [
                "" if row else title,
                TOOLS[tool].title,
                str(len(group)),
                f"{median(walls):.1f}",
                f"{min(walls):.1f} to {max(walls):.1f}",
                f"{median(run.cpu for run in group):.1f}",
                f"{max(run.peak_memory for run in group) / 1e9:.2f}",
                f"{median(walls) / ours:.2f}" if ours else "",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    versions = dict.fromkeys(f"{TOOLS[run.tool].package} {run.version}" for run in runs)
    machines = dict.fromkeys(run.machine for run in runs)
    return "\n".join(
        [*lines, "", *_growth(runs), f"Machine: {'; '.join(machines)}.", ""]
        + [f"Versions: {', '.join(versions)}."] * bool(versions)
    )


def plot(runs: Sequence[Run], file: Path) -> bool:
    """Draws wall time and memory for each workload that several tools ran, if there is one."""
    from matplotlib.figure import Figure

    groups = {title: tools for title, tools in _grouped(runs).items() if len(tools) > 1}
    if not groups:
        return False
    figure = Figure(figsize=(9, 0.4 + 1.7 * len(groups)), layout="constrained")
    rows = figure.subplots(len(groups), 2, squeeze=False, sharey="row", width_ratios=(3, 2))
    for (time, memory), (title, by_tool) in zip(rows, groups.items(), strict=True):
        names = [TOOLS[tool].title for tool in by_tool]
        colours = ["#1f6fb2" if tool == SHARDMILL else "#b4bac1" for tool in by_tool]
        walls = [median(run.wall for run in group) for group in by_tool.values()]
        peaks = [max(run.peak_memory for run in group) / 1e9 for group in by_tool.values()]
        for axes, values, heading, form in (
            (time, walls, f"{title}: wall time", "{:.1f} s"),
            (memory, peaks, "Peak memory", "{:.2f} GB"),
        ):
            axes.bar_label(axes.barh(names, values, color=colours), fmt=form, padding=3)
            axes.set_title(heading, loc="left", fontsize=11)
            axes.set(xticks=[], xlim=(0, max(values) * 1.25))
            axes.tick_params(left=False)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        time.invert_yaxis()
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=110)
    return True


def _grouped(runs: Sequence[Run]) -> dict[str, dict[str, list[Run]]]:
    groups: dict[str, dict[str, list[Run]]] = {f"{r.count:,} {r.workload}": {} for r in runs}
    for run in sorted(runs, key=lambda run: list(TOOLS).index(run.tool)):
        groups[f"{run.count:,} {run.workload}"].setdefault(run.tool, []).append(run)
    return groups


def _growth(runs: Sequence[Run]) -> list[str]:
    """Compares Shardmill's runs of a workload with its runs of ten times as many images."""
    sizes = defaultdict(list)
    for run in runs:
        if run.tool == SHARDMILL:
            sizes[run.workload, run.count].append(run)
    lines = []
    for (workload, count), small in sizes.items():
        if large := sizes.get((workload, 10 * count)):
            time = median(run.wall for run in large) / median(run.wall for run in small)
            memory = max(run.peak_memory for run in large) / max(run.peak_memory for run in small)
            lines += [
                f"From {count:,} to {10 * count:,} {workload}, Shardmill takes {time:.1f} times as "
                f"long, and its peak memory changes by {memory - 1:+.0%}.",
                "",
            ]
    return lines
