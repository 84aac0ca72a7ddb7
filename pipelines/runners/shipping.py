"""Packing the running Shardmill as a wheel, for runners that install it on their workers.

An installed package has no setup.py for Beam's --setup_file, and its name on an index may be a
stranger's. So the wheel is made from the files that are running, with no build tool or network.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from shardmill.model.release import VERSION

_PACKAGE = Path(os.path.abspath(__file__)).parents[2]  # not resolved: see `_files`
_INFO = f"shardmill-{VERSION}.dist-info"
_WHEEL = "Wheel-Version: 1.0\nGenerator: shardmill\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# Beam is already on the workers, and tf.Transform runs on the driver.
_NOT_SHIPPED = {"apache-beam", "tensorflow-transform"}
_EXTRAS = {"s3", "gcs", "heic"}  # those of them that are installed here


def _requirements() -> Iterator[str]:
    """Pins each dependency to its version here, because other versions can give other bytes."""
    for line in metadata.requires("shardmill") or ():
        name, marker = re.split(r"[^\w.-]", line, maxsplit=1)[0], line.partition(";")[2].strip()
        extra = re.search(r"""extra == ["'](\w+)""", marker)
        if name not in _NOT_SHIPPED and (extra is None or extra[1] in _EXTRAS):
            try:
                pinned = f"{name}=={metadata.version(name).partition('+')[0]}"
            except metadata.PackageNotFoundError:
                if not marker:  # A build such as tensorflow-cpu stands in for it here.
                    yield line
            else:
                yield f"{pinned}; {marker}" if marker and extra is None else pinned


def _files() -> Iterator[tuple[str, bytes]]:
    # In a checkout, pipelines and transforms are links.
    for folder, below, names in os.walk(_PACKAGE, followlinks=True):
        below[:] = sorted(name for name in below if not name.startswith((".", "__pycache__")))
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            yield path.relative_to(_PACKAGE.parent).as_posix(), path.read_bytes()


def _record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def make_wheel(folder: str) -> str:
    """Writes the wheel into `folder` and returns its path."""
    described = f"Metadata-Version: 2.1\nName: shardmill\nVersion: {VERSION}\n" + "".join(
        f"Requires-Dist: {requirement}\n" for requirement in _requirements()
    )
    files = dict(_files())
    files[f"{_INFO}/METADATA"] = described.encode()
    files[f"{_INFO}/WHEEL"] = _WHEEL.encode()
    record = "".join(_record(name, data) for name, data in files.items()) + f"{_INFO}/RECORD,,\n"
    files[f"{_INFO}/RECORD"] = record.encode()
    path = os.path.join(folder, f"shardmill-{VERSION}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path
