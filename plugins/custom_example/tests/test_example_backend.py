"""Every op that the backend takes is held to `reference`."""

from neurun.testing import Conformance


class TestBackend(Conformance):
    backend = "example"
