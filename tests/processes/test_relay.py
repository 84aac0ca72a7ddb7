"""Shards overlap at their ends, and a failure stops the one that has begun."""

import threading
import time

import pytest

from shardmill.writing.relay import Relay


def results(jobs):
    relay = Relay()
    return [result for job in jobs for result in relay.start(job)] + list(relay.finish())


def test_a_job_starts_once_the_last_has_handed_over_and_results_keep_their_order():
    events, second_ended = [], threading.Event()

    def first(baton):
        time.sleep(0.05)
        events.append("first hands over")
        baton.hand_over()
        assert second_ended.wait(30)
        return 1

    def second(baton):
        events.append("second runs")
        second_ended.set()
        return 2

    assert results([first, second, lambda baton: 3]) == [1, 2, 3]
    assert events == ["first hands over", "second runs"]


def test_a_failure_stops_the_next_job_and_starts_no_other():
    events, second_began = [], threading.Event()

    def first(baton):
        baton.hand_over()
        assert second_began.wait(30)
        raise OSError("the disk is full")

    def second(baton):
        second_began.set()
        try:
            for _ in range(3000):
                baton.check()
                time.sleep(0.01)
            events.append("second ran to its end")
        finally:
            events.append("second tidied up")

    with pytest.raises(OSError, match="disk is full"):
        results([first, second, lambda baton: events.append("third ran")])
    assert events == ["second tidied up"]
