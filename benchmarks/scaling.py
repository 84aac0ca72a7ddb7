"""Where a build's time goes, how much of it holds the GIL, and how many cores it could use.

python -m benchmarks.scaling PHOTOS [--count 40000] [--tiny]

One build is timed by process. Two more are sampled by py-spy: all threads that run, and then only
those that hold their interpreter's lock. The times for more cores are computed, not measured.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.command import build_command, parser_for
from benchmarks.workloads import make_workload

_MODULES = {"shardmill.writing.chunk": "decoders", "shardmill.validation.shard": "validation"}
# By the innermost of these functions that a decoder is in.
_STEPS = {
    "read_ahead": "reading",
    "accept": "decoding",
    "decode_alike": "decoding",
    "small_picture": "hash and measures",
    "take_lines": "hash and measures",
    "finish": "hash and measures",
    "hashes_of": "hash and measures",
    "measure": "hash and measures",
    "in_srgb": "colour profiles",
    "resample": "resizing",
    "encode": "encoding",
    "encode_stack": "encoding",
    "_described": "SHA-256 and facts",
    "prepare_stack": "SHA-256 and facts",
    "serve": "records and transport",
}


def role(command: str) -> str:
    return next((name for module, name in _MODULES.items() if module in command), "driver")


def cpu_by_part(command: list[str]) -> dict[str, float]:
    """Returns CPU seconds. The driver's are cut where the decoders start and stop working."""
    build = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    seen: dict[int, tuple[str, float]] = {}
    timeline: list[Counter[str]] = []
    while build.poll() is None:
        with suppress(psutil.Error):
            for process in (build, *build.children()):
                if line := " ".join(process.cmdline()):
                    seen[process.pid] = role(line), sum(process.cpu_times()[:2])
        timeline.append(Counter())
        for name, seconds in seen.values():
            timeline[-1][name] += seconds
        time.sleep(0.05)
    if build.returncode:
        raise SystemExit(f"{' '.join(command)} exited with {build.returncode}")
    last = timeline[-1]
    begun = next(now["driver"] for now in timeline if now["decoders"])
    ended = next(now["driver"] for now in timeline if now["decoders"] >= last["decoders"])
    return {
        "driver, before decoding": begun,
        "driver, while decoding": ended - begun,
        "driver, afterwards": last["driver"] - ended,
        "decoders": last["decoders"],
        "validation": last["validation"],
    }


def decoder_samples(command: list[str], *flags: str) -> Counter[str]:
    """Returns py-spy's samples for each step of the decoders."""
    samples: Counter[str] = Counter()
    with tempfile.NamedTemporaryFile("r") as stacks:
        spy = [
            Path(sys.executable).with_name("py-spy"),
            "record",
            "--subprocesses",
            "--nonblocking",
        ]
        spy += ["--rate=50", "--format=raw", f"--output={stacks.name}", *flags, "--", *command]
        # Its exit code says nothing: it may fail to reap a process that has ended.
        spied = subprocess.run(spy, capture_output=True, text=True)
        for stack, count in re.findall(r"(?m)^(.*) (\d+)$", stacks.read()):
            functions = reversed(re.findall(r"[;.](\w+) \(shardmill/", stack))
            step = next((_STEPS[name] for name in functions if name in _STEPS), None)
            if step and "make_chunk" in stack:
                samples[step] += int(count)
    if not samples:
        raise SystemExit(f"py-spy took no samples; it may need to run as root.\n{spied.stderr}")
    return samples


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tiny", action="store_true", help="PNGs of 32x32, not resized")
    args = parser.parse_args()
    source = make_workload(args.photos, args.count, "tiny" if args.tiny else "web")
    for photo in source.glob("*/*"):
        photo.read_bytes()  # into the cache
    with tempfile.TemporaryDirectory() as work:
        timed, sampled, locked = (
            build_command(source, Path(work, name), 0 if args.tiny else 224) for name in "abc"
        )
        parts = cpu_by_part(timed)
        running, holding = decoder_samples(sampled), decoder_samples(locked, "--gil")
    for name, seconds in parts.items():
        print(f"{name:<26}{seconds:7.1f} s{seconds / args.count * 1e6:9,.0f} µs an image")
    for step in dict.fromkeys(_STEPS.values()):
        print(f"  {step:<24}{running[step] / running.total():7.0%} of the decoders' time")
    print(f"The decoders hold their own GIL for {holding.total() / running.total():.0%} of it.")
    writer = parts["driver, while decoding"]
    serial = parts["driver, before decoding"] + parts["driver, afterwards"]
    parallel = parts["decoders"] + parts["validation"] + writer
    print(
        f"The driver can keep {parallel / writer:.0f} cores busy, were all its work under the GIL."
    )
    for cores in (8, 16, 64):
        print(f"Computed for {cores} cores: {serial + max(parallel / cores, writer):.1f} s")


if __name__ == "__main__":
    main()
