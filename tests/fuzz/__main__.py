"""Fuzzes the parsers with atheris: `./run_local.sh fuzz [PARSER...] [--seconds 600]`.

The first byte of an input chooses a seed's surroundings, and the rest is the file. A finding is
saved in `.fuzz/PARSER`, once for each line that raises, and the search goes on.
"""

import argparse
import io
import os
import random
import re
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import atheris

NAMES = ("tables", "annotations", "images", "records", "jobs", "archives")
HOME = Path(__file__).parents[2] / ".fuzz"

# It looks ahead, so that a list and the values in it are all found.
_VALUE = re.compile(rb'(?<![-\w.])(?=("[^"]*"|\[[^][]*\]|\{[^{}]*\}|[-\w.]+))')
_AWKWARD = [
    *b"0 -1 1e308 -1e308 1e-320 1e999 NaN Infinity inf 4294967296 9223372036854775808".split(),
    *rb'null true [] {} [[]] [null] [{}] "" "a" "\u0000" "\ud800" ../.. ~x {x} % *'.split(),
    *(b"", b"\0", b"9" * 400, b"9" * 5000, b"a" * 300, "²".encode(), "٣".encode()),
    b"[" * 2000 + b"]" * 2000,
]


def mutate(seeds, data, most, number):
    """Mostly puts an awkward value, or another of the file's, in place of one.

    Half of the time it starts from a seed, as most of the corpus is refused at its first fault.
    """
    chance = random.Random(number)
    data = chance.choice(seeds) if chance.random() < 0.5 else data
    values = list(_VALUE.finditer(data, 1))
    if not values or chance.random() < (0.2 if data[1:].isascii() else 0.9):
        return data[:1] + atheris.Mutate(data[1:], most - 1)
    old = chance.choice(values)
    new = chance.choice(_AWKWARD) if chance.random() < 0.8 else chance.choice(values)[1]
    return (data[: old.start()] + new + data[old.end(1) :])[:most]


def fuzz(parser, seconds):
    """Runs in a process of its own, which atheris ends."""
    # Atheris never frees the result of a comparison that it traces, and those of masks are arrays.
    with atheris.instrument_imports(include=["shardmill"], exclude=["shardmill.imaging.masks"]):
        from shardmill.model.errors import ShardmillError
        from tests.fuzz.targets import attempt, seeds_of

    home, seeds, scratch = HOME / parser, seeds_of(parser), Path(tempfile.gettempdir())
    inputs = [bytes([number]) + seed.content for number, seed in enumerate(seeds)]
    for number, data in enumerate(inputs):
        (home / "corpus" / f"seed-{number}").write_bytes(data)

    def stay_here(event, _):
        if event.startswith("socket."):
            raise ShardmillError("A varied path must not lead to another machine.")

    sys.addaudithook(stay_here)

    def try_one(data):
        if not data:
            return
        try:
            with redirect_stderr(io.StringIO()):
                attempt(parser, scratch, data[0] % len(seeds), data[1:])
        except ShardmillError:
            pass
        except Exception as error:  # noqa: BLE001  Any other is a finding.
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if frame.filename.startswith(str(HOME.parent))][-1]
            found = (
                home / f"finding-{Path(last.filename).stem}-{last.lineno}-{type(error).__name__}"
            )
            if not found.exists():
                found.write_bytes(data)
                found.with_suffix(".txt").write_text(ascii(data[:600]) + traceback.format_exc())

    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=2000", "-max_len=12000"]
    arguments = [
        *limits,
        "-mutate_depth=2",
        f"-artifact_prefix={home}/finding-",
        str(home / "corpus"),
    ]
    atheris.Setup([parser, *arguments], try_one, custom_mutator=partial(mutate, inputs))
    atheris.Fuzz()


def passes(parser, seconds):
    home = HOME / parser
    (home / "corpus").mkdir(parents=True, exist_ok=True)
    for old in home.glob("finding-*"):  # to be tried again
        old.unlink() if old.suffix == ".txt" else old.replace(home / "corpus" / old.name)
    command = [sys.executable, "-m", "tests.fuzz", parser, f"--seconds={seconds}", "--here"]
    with tempfile.TemporaryDirectory() as scratch, open(home / "log", "w") as log:
        code = subprocess.call(command, stderr=log, env=os.environ | {"TMPDIR": scratch})
    runs = re.findall(r"^#(\d+)", (home / "log").read_text(errors="replace"), re.MULTILINE) or [0]
    found = [path.name for path in sorted(home.glob("finding-*")) if path.suffix != ".txt"]
    print(f"{parser}: {int(runs[-1]):,} inputs, exit {code}, {len(found)} findings", flush=True)
    print(*(f"  {home / name}\n" for name in found), sep="", end="", flush=True)
    return not (code or found)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("parsers", nargs="*", metavar="PARSER", help=", ".join(NAMES))
    options.add_argument("--seconds", type=int, default=600, help="for each parser")
    options.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = options.parse_args()
    if args.here:
        fuzz(args.parsers[0], args.seconds)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(
            not all([*pool.map(lambda name: passes(name, args.seconds), args.parsers or NAMES)])
        )
