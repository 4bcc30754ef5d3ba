"""What an author sees who subclasses Conformance."""

import subprocess
import sys

import pytest


@pytest.fixture
def run_pytest(faulty, tmp_path):
    def run(body, *arguments):
        header = "from neurun.testing import Conformance\n\nclass TestIt(Conformance):\n    "
        (tmp_path / "test_it.py").write_text(header + body)
        command = [sys.executable, "-m", "pytest", "-q", "-ra", "-Werror", "test_it.py", *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return result.stderr + result.stdout

    return run


def test_a_small_backend_gets_a_short_report(run_pytest):
    output = run_pytest('backend = "Sound"')
    assert "backend 'Sound' takes 2 of " in output
    assert "ops: Add, Relu\n" in output
    assert "not on Sound: it has no <op>" in output
    assert "7 passed" in output  # its two ops, three of control flow, the graphs and the coverage
    assert len(output.splitlines()) < 15


def test_a_fault_fails_only_its_op(run_pytest):
    output = run_pytest('backend = "ChangesConstant"; only = ["Add", "Relu", "Conv2D"]')
    assert "FAILED test_it.py::TestIt::test_op[Add]" in output
    assert "changed input in case Add-float32-" in output
    assert "1 failed, 2 passed, 2 skipped" in output


def test_coverage_alone_fails_a_backend_that_takes_nothing(run_pytest):
    output = run_pytest('backend = "TakesNothing"; only = ["Add"]', "-k", "test_coverage")
    assert "takes none of the cases" in output
    assert "1 failed" in output


def test_the_coverage_is_shown_under_xdist(run_pytest):
    pytest.importorskip("xdist")
    output = run_pytest('backend = "Sound"; only = ["Add", "Sub"]', "-n", "1")
    assert "backend 'Sound' takes 1 of 2 ops" in output
    assert "2 passed" in output


def test_an_unknown_backend_fails_without_a_traceback(run_pytest):
    output = run_pytest('backend = "Sond"; only = ["Add"]')
    assert "did you mean 'Sound'" in output
    assert "3 errors" in output
    assert "discovery.py" not in output


def test_only_the_class_needs_pytest():
    script = """
import sys
sys.modules["pytest"] = None
import neurun.testing
assert not neurun.testing.check_backend("reference", ["LogicalNot"]).faults
try:
    neurun.testing.Conformance
except ImportError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pytest" in result.stdout, result.stderr
