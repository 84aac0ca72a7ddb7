"""The buckets that are read without an account, and those whose requests the user pays for.

Like credentials these come from the environment, so that they hold for every command and reader.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from shardmill.model.errors import UsageError
from shardmill.storage.secrets import without_secrets

ANONYMOUS = "SHARDMILL_ANONYMOUS"
REQUESTER_PAYS = "SHARDMILL_REQUESTER_PAYS"
# Set by the driver, not by users: where workers find what it has made of each archive.
SHARED_ARCHIVES = "SHARDMILL_SHARED_ARCHIVES"

_NAME = r"([\w.-]+)/?"
_FORMS = {
    ANONYMOUS: (rf"s3://{_NAME}|gs://{_NAME}", "s3://BUCKET or gs://BUCKET"),
    REQUESTER_PAYS: (rf"s3://{_NAME}|gs://{_NAME}=[\w.:-]+", "s3://BUCKET or gs://BUCKET=PROJECT"),
}


def buckets_in(variable: str, scheme: str) -> dict[str, str]:
    """Returns the buckets that the variable names, each with what follows its `=`."""
    pattern, form = _FORMS[variable]
    found = {}
    for entry in os.environ.get(variable, "").replace(",", " ").split():
        if not re.fullmatch(pattern, entry):
            raise UsageError(
                f"{variable} holds {without_secrets(entry)!r}. It takes whole buckets, as {form}, "
                "with commas between them."
            )
        url, _, project = entry.partition("=")
        if url.startswith(scheme):
            found[url.split("/")[2]] = project
    return found


def access_settings() -> dict[str, str]:
    """Returns the variables. They hold no secret, so a build's workers get them."""
    return {name: os.environ.get(name, "") for name in (*_FORMS, SHARED_ARCHIVES)}


def adopt_access_settings(settings: Mapping[str, str]) -> None:
    """Makes a worker use a driver's, so that one build's consent to pay is not the next one's."""
    for name in (*_FORMS, SHARED_ARCHIVES):
        if os.environ.get(name, "") != settings[name]:
            os.environ[name] = settings[name]
