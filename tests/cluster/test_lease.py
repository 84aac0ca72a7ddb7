"""The lock on an OUTPUT in an object store."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage import bucket, lease, locate
from tests.cluster.proxy import Answer

pytestmark = pytest.mark.cluster

HOLDER = """
import sys
from shardmill.model.errors import EnvironmentFailure
from shardmill.storage import lease, locate
lease.TERM_SECONDS = float(sys.argv[2])
with locate(sys.argv[1]).lease("the other process") as held:
    print("held", flush=True)
    input()
    try:
        held.confirm()
    except EnvironmentFailure as error:
        print(error)
"""


@contextmanager
def other_holder(lock, seconds):
    command = [sys.executable, "-c", HOLDER, str(lock), str(seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as p:
        try:
            assert p.stdout.readline() == "held\n"
            yield p
        finally:
            p.kill()


def test_a_stalled_holder_loses_the_lease_and_learns_of_it(store):
    lock = store.root / "lock"
    with other_holder(lock, seconds=1) as stalled:
        stalled.send_signal(signal.SIGSTOP)
        with lock.lease("the successor") as held:
            stalled.send_signal(signal.SIGCONT)
            assert "lost the lock" in stalled.communicate("\n")[0]
            held.confirm()  # The loser's exit has not released what is no longer its own.


def test_a_holder_that_died_on_this_machine_is_not_waited_for(store, caplog):
    lock = store.root / "lock"
    with other_holder(lock, seconds=20):
        pass
    with lock.lease("the successor") as held:
        held.confirm()
    assert caplog.text == ""


def test_a_lease_lost_between_the_look_and_the_write_is_not_confirmed(store, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 600.0)
    lock = store.root / "lock"

    def overtake(request, forward):
        if request.writes:
            store.rule = lambda request, forward: forward(request)
            lock.write_bytes(b"another build's")
        return forward(request)

    with lock.lease("me") as held:
        store.rule = overtake
        with pytest.raises(EnvironmentFailure, match="lost the lock"):
            held.confirm()
    assert lock.read_bytes() == b"another build's"


def test_a_lease_is_not_confirmed_during_an_outage_but_survives_it(store, monkeypatch):
    monkeypatch.setattr(bucket, "RETRIES", 1)
    with (store.root / "lock").lease("me") as held:
        working, store.rule = store.rule, lambda *_: Answer(500)
        with pytest.raises(EnvironmentFailure, match="keeps failing"):
            held.confirm()
        store.rule = working
        held.confirm()


def test_a_damaged_lock_expires(store, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 0.5)
    (store.root / "lock").write_bytes(b"\xff[")
    with (store.root / "lock").lease("me") as held:
        held.confirm()


def test_a_server_without_conditional_writes_is_named(gs_server, monkeypatch, caplog):
    for name, value in gs_server.environment().items():  # without the proxy that adds them
        monkeypatch.setenv(name, value)
    with locate("gs://data/unconditional/lock").lease("me") as held:
        held.confirm()
    assert "ignores conditional writes" in caplog.text
