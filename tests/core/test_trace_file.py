"""NEURUN_TRACE"""

import multiprocessing
import os
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import neurun
from neurun.frontend import Contents
from support.network import classifier
from support.oracle import assert_close, litert
from support.package import arithmetic, package, unpacked
from support.traces import checked_events

MODEL, X = arithmetic("ADD", 1), np.ones((1, 2), "f")


@pytest.fixture
def trace(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURUN_TRACE", str(tmp_path / "trace.json"))
    return tmp_path / "trace.json"


def kinds(path):
    return Counter(event["cat"] for event in checked_events(path))


def test_it_holds_the_load_and_each_way_to_run_as_soon_as_they_end(trace):
    net, model = classifier()
    session, (image,) = neurun.load(model), net.feed()
    assert kinds(trace) == {"load": 1}
    io = session.bind([image])
    io.run()
    results = session.run(image), session.run_async(image).result(), [io.outputs[0].buffer]
    for result in results:
        assert_close(result, litert(model, image))
    assert kinds(trace) == {"load": 1, "run": 3, "region": 3, "op": 18}
    fused = next(x for x in checked_events(trace) if x["name"] == "Conv2D+Add")
    assert (fused["args"]["backend"], fused["args"]["ops"]) == ("cpu", "2,3")
    for _ in range(2):
        session.run(np.tile(image, (2, 1, 1, 1)))
    assert (kinds(trace)["compile"], kinds(trace)["run"]) == (1, 5)


def test_sessions_and_threads_share_the_file(trace):
    sessions = [neurun.load(MODEL, backends=name) for name in ("cpu", "reference")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda session: session.run(X), sessions * 50))
    assert kinds(trace) == {"load": 2, "run": 100, "region": 100, "op": 100}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_writes_a_file_of_its_own(trace):
    session = neurun.load(MODEL)
    child = multiprocessing.get_context("fork").Process(target=session.run, args=(X,))
    child.start()
    session.run(X)
    child.join()
    assert kinds(trace)["run"] == 1
    events = checked_events(trace.with_name(f"trace.{child.pid}.json"))
    assert [(x["cat"], x["pid"]) for x in events] == [
        (kind, child.pid) for kind in ("run", "region", "op")
    ]


def test_it_stops_at_its_limit_and_runs_go_on(trace, monkeypatch, caplog):
    monkeypatch.setattr("neurun.runtime.tracing.chrome.MAX_BYTES", 3000)
    session = neurun.load(MODEL)
    for _ in range(30):
        np.testing.assert_array_equal(session.run(X), [X + 1])
    assert 1 < kinds(trace)["run"] < 30
    assert trace.stat().st_size < 3010
    assert caplog.text.count("ends here") == 1


def test_no_package_pickle_or_cache_key_holds_it(tmp_path, monkeypatch):
    path = tmp_path / "trace.json"
    config = f"TRACE={path}\nNEURUN_TRACE={path}\nTRACE_FILEPATH={path}"
    neurun.load(unpacked(package(MODEL, config=config), tmp_path / "package")).run(X)
    assert not path.exists()
    neurun.load(MODEL)
    monkeypatch.delattr(Contents, "parse")
    monkeypatch.setenv("NEURUN_TRACE", str(path))
    pickled = pickle.dumps(neurun.load(MODEL))
    monkeypatch.delenv("NEURUN_TRACE")
    pickle.loads(pickled).run(X)
    assert b"trace.json" not in pickled
    assert kinds(path) == {"load": 1}


def test_an_old_or_removed_trace_is_started_again(trace):
    trace.write_text("[]" * 10_000)
    for _ in range(2):
        neurun.load(MODEL)
        assert kinds(trace) == {"load": 1}
        trace.unlink()


@pytest.mark.parametrize("name", ["missing/trace.json", "", "model.tflite"])
def test_a_bad_path_fails_the_load_and_loses_nothing(name, tmp_path, monkeypatch):
    (tmp_path / "model.tflite").write_bytes(MODEL)
    monkeypatch.setenv("NEURUN_TRACE", str(tmp_path / name))
    with pytest.raises(neurun.SettingError, match="NEURUN_TRACE: cannot write a trace to"):
        neurun.load(MODEL)
    assert (tmp_path / "model.tflite").read_bytes() == MODEL
