"""What the tests of whole builds share: small sources, and reading results as a consumer would."""

import json
import os
import random
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from PIL import Image

import shardmill
from shardmill.records.example import parse_example, serialize_examples
from shardmill.records.framing import open_shard, read_records
from shardmill.storage import locate


def draw(path, seed, size=(48, 40)):
    """Saves a picture that is unlike that of any other seed."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = Image.frombytes("RGB", (8, 8), random.Random(str(seed)).randbytes(192))
    noise.resize(size, Image.Resampling.BICUBIC).save(path)
    return path


def class_folders(root, each=10, classes=("cat", "dog")):
    for name in classes:
        for number in range(each):
            draw(root / name / f"{number:03d}.jpg", f"{name}{number}")
    return root


def build(source, output, **options):
    return shardmill.build(source, output, **{"quiet": True, **options})


def shard_bytes(version):
    return {path.name: path.read_bytes() for path in sorted(Path(version).glob("*.tfrecord*"))}


def payloads(version, split="*"):
    found = []
    for path in sorted(Path(version).glob(f"{split}-*.tfrecord*")):
        with open_shard(locate(path), "gzip" if path.suffix == ".gz" else "none") as file:
            found += [record for _, record in read_records(file)]
    return found


def records(version, split="*"):
    """Returns each record's features by its id, in stored order."""
    examples = map(parse_example, payloads(version, split))
    return {example["image/id"][0].decode(): example for example in examples}


def lines(version, name="rejects.jsonl"):
    return [json.loads(line) for line in (Path(version) / name).read_text().splitlines()]


def metadata(version):
    return json.loads((Path(version) / "dataset.json").read_text())


def leftovers(output):
    """Returns what lies in an OUTPUT beside its versions, their link, the lock and the history."""
    paths = (path.relative_to(output) for path in Path(output).rglob("*"))
    expected = {".shardmill", ".shardmill/lock", ".shardmill/claims", "latest"}
    return sorted(
        str(path)
        for path in paths
        if str(path) not in expected
        and not re.fullmatch(r"\.shardmill/history(/\w+\.\w+)?", str(path))
        and (path.name.startswith(".") or not (output / path.parts[0] / "dataset.json").exists())
    )


def serialize_example(features):
    """Returns the Example of (key, dtype, values)."""
    return serialize_examples((key, dtype, [values]) for key, dtype, values in features)[0]


def with_startup_code(folder, code):
    """Returns environment variables under which every new Python process first runs `code`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sitecustomize.py").write_text(textwrap.dedent(code))
    return {"PYTHONPATH": str(folder)}


def start(*arguments, env=None, **popen):
    """Starts the real command."""
    return subprocess.Popen(
        [sys.executable, "-m", "shardmill", *map(str, arguments)],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **popen,
    )


def run(*arguments, **options):
    with start(*arguments, **options) as process:
        stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def signal_at(folder, event, pattern, nth=1, signal="SIGKILL"):
    """Returns an environment in which the build signals itself at the nth such operation."""
    code = f"""
        import os, re, signal, sys
        seen = []
        def hook(event, arguments):
            if event == {event!r} and re.search({pattern!r}, " ".join(map(str, arguments[:2]))):
                seen.append(event)
                if len(seen) == {nth}:
                    os.kill(os.getpid(), signal.{signal})
        if "-c" not in sys.orig_argv:  # the driver, not its workers
            sys.addaudithook(hook)
    """
    return with_startup_code(folder, code)
