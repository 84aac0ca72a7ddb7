import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No library may look for credentials or updates on the network, here or in a child process.
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    NO_ALBUMENTATIONS_UPDATE="1",
    TF_CPP_MIN_LOG_LEVEL="3",
)

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Where it is absent the test is skipped, or fails in CI."""
    if not SHARED_DATA.is_dir():
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent(f"{SHARED_DATA} is absent")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def _one_tensorflow_process():
    """Keeps the validating process alive between builds, which saves 5 seconds for each."""
    from shardmill.processes.pools import validator

    with validator():
        yield
