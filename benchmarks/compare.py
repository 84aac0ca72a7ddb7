"""Shardmill beside its peers, on one job: centre crop to 224, JPEG quality 90, TFRecords.

    python -m benchmarks.compare PHOTOS --camera-photos PHOTOS

Each run is added to the results file as it ends, so the same command continues where it stopped.
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from benchmarks.measure import CommandFailed, measure
from benchmarks.peers.job import Job
from benchmarks.results import Run, plot, read_runs, table, write_runs
from benchmarks.tools import SHARDMILL, TOOLS, Tool, can_isolate
from benchmarks.workloads import TINY_SIDE, WORK, Kind, make_workload
from shardmill.inspecting.foreign import Scanned, infer_records


@dataclass(frozen=True)
class Workload:
    """`size` is the side to crop to, or 0 to keep it. Without `peers`, only Shardmill runs."""

    title: str
    counts: tuple[int, ...]
    size: int = 224
    kind: Kind = "web"
    peers: bool = True


WORKLOADS = {
    "web": Workload("web photos", (40_000,)),
    "camera": Workload("camera photos", (1_000,), kind="camera"),
    "tiny": Workload("images of 32x32", (200_000,), size=0, kind="tiny"),
    "small": Workload("web photos", (341,)),
    "growth": Workload("web photos", (10_000, 100_000), peers=False),
}


def main(argv: Sequence[str] | None = None) -> None:
    args = _arguments(argv)
    results = args.results or args.work / "results.jsonl"
    chosen = [TOOLS[name] for name in args.tools]
    cases = [
        (workload, count, [t for t in chosen if workload.peers or t.package == SHARDMILL])
        for workload in args.workloads
        for count in workload.counts
    ]
    if args.redo:
        stale = {(w.title, count, tool) for w, count, _ in cases for tool in args.redo}
        kept = [
            run for run in read_runs(results) if (run.workload, run.count, run.tool) not in stale
        ]
        write_runs(results, kept, append=False)
    for workload, count, tools in cases if args.runs or args.prepare else ():
        _compare(workload, count, tools, results, args)
    if not args.prepare:
        runs, picture = read_runs(results), args.plot or args.work / "comparison.png"
        print(table(runs))
        if plot(runs, picture):
            print(f"Plot: {picture}", file=sys.stderr)


def _compare(
    workload: Workload, count: int, tools: list[Tool], results: Path, args: argparse.Namespace
) -> None:
    done = [r.tool for r in read_runs(results) if (r.workload, r.count) == (workload.title, count)]
    # In turn, so that a change in the machine's speed falls on every tool alike.
    turns = [tool for turn in range(args.runs) for tool in tools if done.count(tool.name) <= turn]
    if not turns:
        return
    versions = {tool.name: tool.install(args.work) for tool in tools if tool in turns}
    print(f"Preparing {count:,} {workload.title}", file=sys.stderr)
    photos = args.camera_photos if workload.kind == "camera" else args.photos
    source = make_workload(photos, count, workload.kind, work=args.work)
    job = Job(str(source), str(args.work / "output"), workload.size, _cores())
    for tool in () if args.prepare else turns:
        _settle(job)
        try:
            taken = measure(tool.command(job, args.work), tool.environment(args.work))
        except CommandFailed as failure:
            raise SystemExit(str(failure)) from None
        _check(tool, job, count)
        shutil.rmtree(job.output)
        run = Run(
            workload=workload.title,
            count=count,
            tool=tool.name,
            version=versions[tool.name],
            wall=round(taken.wall, 3),
            cpu=round(taken.cpu, 3),
            peak_memory=taken.peak_memory,
            machine=_machine(),
        )
        write_runs(results, [run], append=True)
        print(
            f"  {tool.title}: {run.wall:.1f} s, {run.cpu:.1f} s of CPU, "
            f"{run.peak_memory / 1e9:.2f} GB",
            file=sys.stderr,
        )


def _settle(job: Job) -> None:
    """Gives each run the same start: no output to reuse, cached input, and an idle disk."""
    shutil.rmtree(job.output, ignore_errors=True)
    for path, _ in job.rows():
        Path(path).read_bytes()
    os.sync()


def _check(tool: Tool, job: Job, count: int) -> None:
    records = infer_records(job.output)
    side = job.size or TINY_SIDE
    written = 0
    for item in records.scan():
        if not isinstance(item, Scanned):
            raise SystemExit(f"{tool.title} wrote a damaged record: {item}")
        if not written and records.record(item).image.format != "JPEG":
            raise SystemExit(f"{tool.title} wrote no JPEGs. See {job.output}.")
        written += 1
    if (written, records.shape) != (count, (side, side, 3)):
        raise SystemExit(
            f"{tool.title} wrote {written:,} images of the shape {records.shape}, and not "
            f"{count:,} of {(side, side, 3)}. See {job.output}."
        )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{_cores()} cores of {next(models, platform.machine())}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def _workload(text: str) -> Workload:
    name, _, counts = text.partition("=")
    sizes = counts.split(",") if counts else []
    if name not in WORKLOADS or not all(size.isdecimal() and int(size) for size in sizes):
        raise argparse.ArgumentTypeError(f"give one of {', '.join(WORKLOADS)}, or as in web=2000")
    return replace(WORKLOADS[name], counts=tuple(map(int, sizes)) or WORKLOADS[name].counts)


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.compare",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("photos", type=Path, help="a folder of photos of web size, in class folders or not")
    add("--camera-photos", type=Path, metavar="DIR", help="large photos, for the camera workload")
    add(
        "--workloads",
        nargs="+",
        type=_workload,
        metavar="NAME[=COUNT,...]",
        help=f"of {', '.join(WORKLOADS)} (default: all that there are photos for)",
    )
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS), help="(default: all)")
    add("--runs", type=int, default=3, help="of each tool (default: 3); 0 only prints the results")
    add("--redo", nargs="+", choices=TOOLS, help="first forget their runs of these workloads")
    add("--prepare", action="store_true", help="make the environments and workloads, and stop")
    add("--work", type=Path, default=WORK, metavar="DIR", help=f"(default: {WORK})")
    add("--results", type=Path, metavar="FILE", help="(default: results.jsonl in --work)")
    add("--plot", type=Path, metavar="FILE", help="(default: comparison.png in --work)")
    args = parser.parse_args(argv)
    args.work = args.work.resolve()
    if args.workloads is None:
        args.workloads = [w for w in WORKLOADS.values() if args.camera_photos or w.kind != "camera"]
    if any(w.kind == "camera" for w in args.workloads) and not args.camera_photos:
        parser.error("the camera workload needs --camera-photos")
    if args.runs and any(TOOLS[name].listens for name in args.tools) and not can_isolate():
        parser.error(
            "stock Beam listens on every interface, and `unshare -rn` with `ip` cannot isolate it "
            "here. Name the other tools with --tools."
        )
    return args


if __name__ == "__main__":
    main()
