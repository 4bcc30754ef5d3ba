"""The conformance suite, which holds a backend to `reference`. With pytest:

    class TestAcme(Conformance):
        backend = "acme"

Without it, `print(check_backend("acme"))`.
"""

from typing import TYPE_CHECKING

from neurun.testing.case import Case
from neurun.testing.report import Coverage, Fault, FaultKind, Report
from neurun.testing.suite import cases, check_backend

if TYPE_CHECKING:
    from neurun.testing.conformance import Conformance as Conformance
else:

    def __getattr__(name):
        if name != "Conformance":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from neurun.testing.conformance import Conformance  # the only part that needs pytest

        return Conformance


__all__ = ["Case", "Coverage", "Fault", "FaultKind", "Report", "cases", "check_backend"]
