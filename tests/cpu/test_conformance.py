import pytest

from neurun.testing import Conformance, check_backend
from neurun_cpu.codegen.targets import TARGETS


class TestCpu(Conformance):
    backend = "cpu"
    threads = 2
    effort = 0.125  # one case of each type


@pytest.mark.slow
class TestCpuInFull(TestCpu):
    effort = 1


@pytest.mark.slow
class TestReference(Conformance):
    """Against itself, which still tries its guards, repeated runs and concurrent callers."""

    backend = "reference"
    effort = 0.125  # one case of each type: `cpu` runs most of these functions too


@pytest.mark.slow
@pytest.mark.parametrize("target", [target.name for target in TARGETS])
def test_the_kernels_that_depend_on_the_target(target, monkeypatch):
    monkeypatch.setenv("NEURUN_CPU_TARGET", target)
    layers = ["BatchMatMul", "Conv2D", "DepthwiseConv2D", "FullyConnected", "TransposeConv"]
    others = ["Gather", "Gelu", "Log", "ReduceMin", "ResizeBilinear", "Transpose"]
    report = check_backend("cpu", layers + others, effort=0.5)
    assert not report.faults, report
