"""Building each case takes a fifth of a second, so the whole suite is left to `-m slow`."""

import pytest

from neurun.testing import Conformance
from support.seeds import EFFORT


class Tiled(Conformance):
    backend = "opencl"

    @pytest.fixture(autouse=True)
    def force_the_tiling(self, default_settings, monkeypatch):
        monkeypatch.setenv("NEURUN_OPENCL_TILING", self.tiling)


class TestLayers(Tiled):
    tiling = "gpu"
    effort = 0.05 * EFFORT
    only = ("Conv2D", "DepthwiseConv2D", "FullyConnected", "Mean", "Softmax", "graphs")


@pytest.mark.slow
class TestForProcessors(Tiled):
    tiling = "cpu"
    effort = 0.125 * EFFORT


@pytest.mark.slow
class TestForGPUs(TestForProcessors):
    tiling = "gpu"
