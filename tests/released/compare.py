"""Makes the same builds with the release and with the working tree, and prints what differs.

Exits 0 if nothing does, 1 if something does, and 2 if the release could not be run. What the
release built is cached, until a case, its source or an installed library changes.
"""

import argparse
import gzip
import hashlib
import importlib.metadata
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.released import contents, trees
from tests.released.cases import CASES
from tests.released.sources import fix_times
from tests.released.trees import RELEASE, WORKING_TREE, CannotCompare

REAL_DATA = WORKING_TREE.parent / "shared" / "data"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shardmill-release"
_SHOWN_FOR_A_FILE = 8


def run_case(tree, builds, folder):
    """Returns the contents of each build, and a digest of all that they depend on but the tree."""
    folder.mkdir(parents=True)
    built, inputs = {}, hashlib.sha256(_environment())
    for number, build in enumerate(builds, 1):
        if isinstance(build.source, str):
            root = source = (REAL_DATA / build.source).resolve()
        else:
            root = folder / "source"
            source = build.source(root)
            fix_times(root)
        inputs.update(json.dumps([build.options, _listing(root)]).encode())
        result = trees.build_with(tree, folder, source, build.options)
        text = json.dumps(contents.of_build(result, build.options))
        built[f"build {number}"] = json.loads(text.replace(str(folder), "."))
    return built, inputs.hexdigest()[:16]


def _environment():
    libraries = {f"{d.name}=={d.version}" for d in importlib.metadata.distributions()}
    code = [Path(module.__file__).read_text() for module in (contents, trees)]
    return json.dumps([sys.version, sorted(libraries), code]).encode()


def _listing(root):
    files = ((path, path.stat()) for path in root.rglob("*") if path.is_file())
    return sorted((str(path.relative_to(root)), s.st_size, s.st_mtime_ns) for path, s in files)


def compare_case(name, folder, cache):
    """Returns the differences of one case."""
    release = trees.released_tree(cache)
    try:
        current, inputs = run_case(WORKING_TREE, CASES[name], folder / "current")
    except CannotCompare as crash:
        return [str(crash)]
    cached = cache / f"{RELEASE}-{name}-{inputs}.json.gz"
    if not cached.exists():
        released, _ = run_case(release, CASES[name], folder / "released")
        for built in released.values():
            if built["result"]["exit_code"] > 1:  # both trees might fail alike, and prove nothing
                raise CannotCompare(f"{name}: the release says {built['result']['error']}")
        unfinished = cached.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(gzip.compress(json.dumps(released).encode(), 1))
        unfinished.rename(cached)
    return list(contents.differences(json.loads(gzip.decompress(cached.read_bytes())), current))


def _print(differences, *, everything):
    by_file = defaultdict(list)
    for line in differences:
        by_file[tuple(line.partition(": ")[0].partition("[")[0].split(" > ")[:2])].append(line)
    for file, lines in by_file.items():
        shown = lines if everything else lines[:_SHOWN_FOR_A_FILE]
        print(*(f"  {line}" for line in shown), sep="\n")
        if len(lines) > len(shown):
            print(f"  {' > '.join(file)}: {len(lines) - len(shown):,} more, which --all shows")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="./run_local.sh compare-release", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--all", action="store_true", help="print every difference in a file")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the builds in this folder")
    parser.add_argument(
        "--cache", type=Path, default=CACHE, metavar="DIR", help=f"default: {CACHE}"
    )
    args = parser.parse_args(arguments)
    if unknown := sorted(set(args.cases) - CASES.keys()):
        parser.error(f"there is no case {unknown[0]}; the cases are {', '.join(CASES)}")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists already; give --keep a new folder")
    differing = []
    for name in args.cases or CASES:
        if isinstance(CASES[name][0].source, str) and not REAL_DATA.is_dir():
            if args.cases or os.environ.get("CI") == "true":
                parser.error(f"the case {name} needs {REAL_DATA}")
            print(f"{name}: skipped, as {REAL_DATA} is absent")
            continue
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(args.keep or scratch).resolve() / name
            try:
                found = compare_case(name, folder, args.cache.resolve())
            except CannotCompare as error:
                parser.exit(2, f"{error}\n")
        outcome = f"DIFFERS in {len(found):,} places" if found else "the same"
        print(f"{name}: {outcome} ({time.monotonic() - started:.0f} s)")
        _print(found, everything=args.all)
        sys.stdout.flush()
        differing += [name] * bool(found)
    print(f"Differs from {RELEASE}: {' '.join(differing)}" if differing else "No difference.")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
