"""The suite as pytest tests."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import ClassVar

import pytest

from neurun.errors import Error
from neurun.testing.families import GRAPHS
from neurun.testing.report import listing
from neurun.testing.suite import Suite, idleness, op_names

_suite = cache(Suite)  # it remembers what the backend takes, for `test_coverage`


class Conformance:
    """Subclass it under a name that starts with "Test", and set `backend`."""

    backend: ClassVar[str]
    effort: ClassVar[float] = 1  # multiplies the number of cases
    threads: ClassVar[int] = 1
    only: ClassVar[Sequence[str] | None] = None  # names of ops, and "graphs", to keep to

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if metafunc.function.__name__ == "test_op":
            metafunc.parametrize("op", [name for name in op_names(self.only) if name != GRAPHS])

    @pytest.fixture
    def suite(self) -> Suite:
        if not hasattr(self, "backend"):
            pytest.fail(f'{type(self).__name__} must set `backend = "NAME"`', pytrace=False)
        try:
            return _suite(self.backend, self.effort, self.threads)
        except Error as error:
            problem = str(error)
        pytest.fail(problem, pytrace=False)

    def test_op(self, suite: Suite, op: str) -> None:
        _check(suite, op)

    def test_graphs(self, suite: Suite) -> None:
        if GRAPHS not in op_names(self.only):
            pytest.skip(f"`only` leaves out {GRAPHS!r}")
        _check(suite, GRAPHS)

    def test_coverage(self, suite: Suite, capsys: pytest.CaptureFixture[str]) -> None:
        coverage = suite.coverage(op_names(self.only))
        with (
            capsys.disabled()
        ):  # an xdist worker's stderr reaches the terminal; its stdout does not
            print(f"\nbackend {self.backend!r} takes {coverage}", file=sys.stderr)
        if faults := idleness(self.backend, coverage):
            pytest.fail(listing(faults), pytrace=False)


def _check(suite: Suite, name: str) -> None:
    report = suite.check([name])
    if report.faults:
        pytest.fail(listing(report.faults), pytrace=False)
    if not report.coverage.cases:
        # The reason leaves out the op's name, so that pytest sums up these skips in one line.
        pytest.skip(f"not on {suite.backend}: {report.reason}")
