"""The tools that are compared: their environments, and the commands that give them one job."""

from __future__ import annotations

import compileall
import functools
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.job import QUALITY, Job

ROOT = Path(__file__).resolve().parents[1]
SHARDMILL = "shardmill"
RELEASED, RELEASED_COMMIT = "released", "95ae1f7"

# No tool may look for credentials or updates while it is timed.
_OFFLINE = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
}
# Each step replaces the one before it, so the tool is still the process that is measured.
_LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@dataclass(frozen=True)
class Tool:
    """`name` is also that of a peer's module and pins. `package` gives the tool its version."""

    name: str
    title: str
    package: str
    listens: bool = False

    def command(self, job: Job, work: Path) -> list[str]:
        """Returns the command that does the job, cut off from the network where that can be."""
        isolation = _LOOPBACK_ONLY if can_isolate() else []
        if self.package == SHARDMILL:
            size = ["--size", str(job.size)] if job.size else []
            build = ["build", job.source, job.output, *size, "--quality", str(QUALITY)]
            return [*isolation, str(Path(sys.executable).with_name(SHARDMILL)), *build]
        options = ["--size", str(job.size), "--cores", str(job.cores)]
        return self.peer_command(work, job.source, job.output, *options)

    def peer_command(self, work: Path, *arguments: str) -> list[str]:
        module = [str(self._python(work)), "-m", f"benchmarks.peers.{self.name}"]
        return [*(_LOOPBACK_ONLY if can_isolate() else []), *module, *arguments]

    def environment(self, work: Path) -> dict[str, str]:
        if self.name == SHARDMILL:
            return _OFFLINE
        return {**_OFFLINE, "PYTHONPATH": str(work / RELEASED if self.name == RELEASED else ROOT)}

    def install(self, work: Path) -> str:
        """Makes a peer's environment unless it has the present pins. Returns the tool's version."""
        if self.name == SHARDMILL:
            _compile(ROOT)
            return _own_version()
        if self.name == RELEASED:
            (work / RELEASED).mkdir(parents=True, exist_ok=True)
            files = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASED_COMMIT])
            subprocess.run(["tar", "-xC", work / RELEASED], input=files, check=True)
            _compile(work / RELEASED)
            return RELEASED_COMMIT
        pins = ROOT / "benchmarks" / "peers" / f"{self.name}.txt"
        python = self._python(work)
        installed = python.parents[1] / "pins.txt"
        if not installed.is_file() or installed.read_text() != pins.read_text():
            print(f"Installing {self.title} in {python.parents[1]}", file=sys.stderr)
            uv = [shutil.which("uv") or Path(sys.executable).with_name("uv"), "--quiet"]
            for step in (
                ["venv", "--clear", "--python", sys.executable, python.parents[1]],
                ["pip", "sync", "--compile-bytecode", "--python", python, pins],
            ):
                subprocess.run([*uv, *step], check=True)
            installed.write_text(pins.read_text())
        pin = next(p for p in pins.read_text().split("\n") if p.startswith(f"{self.package}=="))
        return pin.split()[0].partition("==")[2]

    def _python(self, work: Path) -> Path:
        return work / "environments" / self.name / "bin" / "python"


TOOLS = {
    tool.name: tool
    for tool in (
        Tool(SHARDMILL, "Shardmill", SHARDMILL),
        Tool(RELEASED, "Shardmill, last release", SHARDMILL),
        Tool("img2dataset", "img2dataset", "img2dataset"),
        Tool("tfds", "TFDS builder", "tensorflow-datasets"),
        Tool("beam", "Stock Beam", "apache-beam", listens=True),
        Tool("pillow", "Pillow loop", "pillow"),
    )
}


@functools.cache
def can_isolate() -> bool:
    """Whether a command can be run in a network namespace that has only loopback."""
    try:
        return subprocess.run([*_LOOPBACK_ONLY, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def _compile(checkout: Path) -> None:
    for folder in ("shardmill", "pipelines", "transforms"):
        compileall.compile_dir(checkout / folder, quiet=1)


def _own_version() -> str:
    from shardmill import __version__

    try:
        git = ["git", "-C", str(ROOT), "rev-parse", "--short", "HEAD"]
        commit = subprocess.run(git, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        commit = ""
    return f"{__version__}+{commit}" if commit else __version__
