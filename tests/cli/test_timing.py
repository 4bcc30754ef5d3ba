"""`neurun profile` and `neurun bench`"""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from neurun_cli.main import main
from neurun_cli.timing.units import duration
from support.network import Network, classifier
from support.package import arithmetic
from support.traces import checked_events


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(classifier()[1])


def neurun(command, fails=False):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result


def test_profile_as_json_with_a_trace():
    np.save("batch.npy", np.zeros((2, 12, 12, 3), "f"))
    command = "profile model.tflite batch.npy --runs 7 --json --trace t.json --backends reference"
    report = json.loads(neurun(command).stdout)
    first = report["ops"][0]
    assert (first["ops"], first["shape"], first["backend"]) == ([0], [2, 12, 12, 8], "reference")
    rate = 2 * 12 * 12 * 8 * 27 / first["seconds"]
    assert first["multiply_adds_per_second"] == pytest.approx(rate)
    for table in ("ops", "by_kind", "by_backend"):
        assert sum(row["share"] for row in report[table]) == pytest.approx(1)
    assert {x["name"]: x["count"] for x in report["by_kind"]}["Conv2D"] == 2
    assert sum(x["cat"] == "run" for x in checked_events("t.json")) == report["runs"] == 7


def test_profile_shows_the_slowest_or_all_in_order():
    assert "4 more take" in neurun("profile model.tflite --runs 2 --top 2").stdout
    text = neurun("profile model.tflite --all").stdout
    assert re.findall(r"^([\d,]+) +\S+ +cpu", text, re.M) == ["0", "1", "2,3", "4", "5", "6"]


def test_profile_names_what_is_wrong():
    np.save("x.npy", np.zeros((1, 12, 12, 3), "f"))
    Path("bad.npy").write_text("no")
    for arguments, complaint in [
        ("x.npy x.npy", "make 2 runs"),
        ("bad.npy", "bad.npy"),
        ("--trace x.npy", "it holds something else"),
        ("--signature step", "no signature is named 'step'"),
    ]:
        assert complaint in neurun(f"profile model.tflite {arguments}", fails=True).stderr
    assert np.load("x.npy").shape == (1, 12, 12, 3)


def test_bench_goes_on_after_a_bad_model_and_keeps_to_its_own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(tmp_path / "cache"))
    Path("add.tflite").write_bytes(arithmetic("ADD", 1))
    command = "bench missing.tflite add.tflite --threads 1 --seconds 0.01 --json"
    missing, ours, theirs = json.loads(neurun(command, fails=True).stdout)
    assert "missing.tflite" in missing["error"]
    assert [(x["runtime"], x["threads"]) for x in (ours, theirs)] == [("cpu", 1), ("LiteRT", 1)]
    for row in (ours, theirs):
        assert 0 < row["p50_seconds"] <= row["p90_seconds"] <= row["p99_seconds"]
        assert {"first_load_seconds", "cached_load_seconds", "runs_per_second"} <= row.keys()
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_bench_counts_the_memory_of_tensors_and_prints_a_row_for_each_setting():
    net = Network()
    x = net.data(1, 2**24)
    Path("wide.tflite").write_bytes(net.finish(net.arithmetic("ADD", x, x)))
    options = "--threads 1,2 --backends cpu --backends reference --seconds 0.01 --no-litert"
    text = neurun(f"bench wide.tflite {options}").stdout
    rows = re.findall(r"^(\w+) +(\d) .* (\d+) MiB$", text, re.M)
    assert [row[:2] for row in rows] == [(x, n) for n in "12" for x in ("cpu", "reference")]
    assert all(int(row[2]) >= 64 for row in rows)


@pytest.mark.parametrize("option", ["--threads 0", "--threads two", "--backends auto,cpu"])
def test_bench_refuses_a_bad_setting_at_once(option):
    assert "Error" in neurun(f"bench model.tflite {option}", fails=True).stderr


def test_durations():
    assert list(map(duration, [8.123e-7, 0.01234, 1234.0])) == ["0.812 us", "12.3 ms", "1230 s"]
