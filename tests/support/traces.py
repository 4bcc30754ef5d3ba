"""Holds a file to Chrome's Trace Event Format."""

import json
from collections import defaultdict
from pathlib import Path

ROUNDING = 0.002  # microseconds


def checked_events(path):
    """The complete events of a trace in the JSON Object Format."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    trace = json.loads(Path(path).read_text("utf-8"), parse_constant=refuse)
    assert trace["displayTimeUnit"] in ("ms", "ns")
    tracks = defaultdict(list)
    for event in trace["traceEvents"]:
        assert isinstance(event["name"], str)
        assert type(event["pid"]) is type(event["tid"]) is int
        assert isinstance(event.get("args", {}), dict)
        if event["ph"] == "M":
            assert event["name"] in ("process_name", "thread_name")
            assert isinstance(event["args"]["name"], str)
            continue
        assert event["ph"] == "X"
        assert isinstance(event["cat"], str)
        assert event["ts"] >= 0
        assert event["dur"] >= 0
        tracks[event["pid"], event["tid"]].append(event)
    for events in tracks.values():
        assert_nested([(x["ts"], x["ts"] + x["dur"]) for x in events], ROUNDING)
    return [event for event in trace["traceEvents"] if event["ph"] == "X"]


def assert_nested(intervals, slack=0):
    """A viewer drops a thread's events that overlap in part."""
    ends = []
    for start, end in sorted(intervals, key=lambda x: (x[0], -x[1])):
        while ends and ends[-1] <= start + slack:
            ends.pop()
        assert not ends or end <= ends[-1] + slack
        ends.append(end)
