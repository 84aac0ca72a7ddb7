"""Telling a user of the reader alone what needs the whole of Shardmill."""

from __future__ import annotations

from importlib.util import find_spec

from shardmill.model.errors import UsageError

_TITLES = {"tensorflow": "TensorFlow", "apache_beam": "Apache Beam"}


def require(purpose: str, *modules: str, otherwise: str = "") -> None:
    """Raises `UsageError` unless the modules are installed. It imports none of them."""
    if missing := [_TITLES[name] for name in modules if find_spec(name) is None]:
        raise UsageError(
            f"{purpose} needs {' and '.join(missing)}, which shardmill-reader leaves out. "
            f"{otherwise}For the whole product, run in Shardmill's folder: "
            "pip uninstall shardmill-reader && pip install ."
        )
