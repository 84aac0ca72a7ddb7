"""What each row of a CSV costs the driver of a build on Dask, and which workers do each stage.

python -m benchmarks.driver [FEWER_ROWS MORE_ROWS] [--files N] [-- BUILD_OPTIONS]

It starts a scheduler and two workers on loopback. The driver is the command, with its children.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

from benchmarks.command import build_command
from benchmarks.measure import Measurement, measure
from benchmarks.workloads import make_manifest

_ON_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@contextmanager
def cluster(folder: Path) -> Iterator[list[str]]:
    """Gives Beam's options for it."""
    dask, file = Path(sys.executable).with_name("dask"), folder / "scheduler.json"
    worker = [dask, "worker", "--nthreads=2", "--no-nanny", f"--local-directory={folder}"]
    with ExitStack() as stack:
        for command in ([dask, "scheduler", "--port=0"], worker, worker):
            arguments = [*command, f"--scheduler-file={file}", *_ON_LOOPBACK]
            process = stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(2, timeout=60)
        yield ["--runner=DaskRunner", f"--dask_scheduler_file={file}"]


def build(rows: int, files: int, options: list[str]) -> Measurement:
    with tempfile.TemporaryDirectory() as name, cluster(folder := Path(name)) as flags:
        (folder / "source").mkdir()
        command = build_command(make_manifest(folder / "source", rows, files), folder / "out", 0)
        taken = measure(
            [*command, "--id-column=id", "--shards=8", "--json", *options, "--", *flags]
        )
    if json.loads(taken.stdout)["rows"] != rows:
        raise SystemExit(f"{rows:,} rows were not all built")
    print(
        f"{rows:,} rows in {taken.wall:.0f} s. The driver: {taken.cpu:.2f} s of CPU, "
        f"{taken.peak_memory / 1e6:.0f} MB"
    )
    for line in re.findall(r".* on \d+ workers?\n", taken.stderr):
        print(f"  {line}", end="", flush=True)
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument(
        "--files", type=int, default=50_000, help="distinct images (default: 50000)"
    )
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:cut])
    fewer, more = (build(rows, args.files, sys.argv[cut + 1 :]) for rows in args.rows)
    each = (more.cpu - fewer.cpu) / (args.rows[1] - args.rows[0])
    growth = more.peak_memory / fewer.peak_memory - 1
    print(f"Each added row: {each * 1e6:.2f} µs of the driver's CPU. Its memory: {growth:+.1%}.")


if __name__ == "__main__":
    main()
