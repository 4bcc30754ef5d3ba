"""The device times each kernel."""

import neurun
from support.network import classifier
from support.oracle import assert_close, litert
from support.traces import checked_events


def test_each_kernel_and_copy_has_a_span_and_the_answer_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURUN_TRACE", str(tmp_path / "trace.json"))
    net, model = classifier()
    session, feed = neurun.load(model, backends="opencl"), net.feed()
    assert_close(session.run(*feed), litert(model, *feed))
    events = checked_events(tmp_path / "trace.json")
    assert [x["name"] for x in events if x["cat"] == "copy"] == ["copy in", "copy out"]
    times = [x for x in session.profile(*feed, runs=2).by_op() if x.ops]
    assert [x.ops for x in times] == [(0,), (1,), (2, 3), (4,), (5,), (6,)]
    assert sum(x.multiply_adds for x in times) == sum(x.multiply_adds for x in session.placements)
