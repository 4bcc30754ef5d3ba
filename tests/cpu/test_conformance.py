from neurun.testing import Conformance


class TestCpu(Conformance):
    backend = "cpu"
    threads = 2


class TestReference(Conformance):
    """Against itself, which still tries its guards, repeated runs and concurrent callers."""

    backend = "reference"
    effort = 0.125  # one case of each type: `cpu` runs most of these functions too
