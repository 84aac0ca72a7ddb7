"""What the benchmarks of one build share: their arguments, and the build's command."""

import argparse
import sys
from pathlib import Path


def parser_for(description: str | None, count: int = 40_000) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder of photos to make the workload from")
    parser.add_argument("--count", type=int, default=count, help=f"(default: {count})")
    return parser


def build_command(
    source: Path | str, output: Path | str, size: int = 224, *flags: str
) -> list[str]:
    """A `size` of 0 keeps the images' own."""
    resizing = [f"--size={size}"] if size else []
    return [sys.executable, "-m", "shardmill", "build", str(source), str(output), *resizing, *flags]
