"""The cases reach everything, and the comparison is as strict as it says."""

import ml_dtypes
import numpy as np
import pytest

import neurun
from neurun.ir import OperandInfo, Quantization, ops
from neurun.testing import cases, check_backend
from neurun.testing.comparison import difference, tolerance
from neurun.testing.suite import Suite, op_names
from neurun_cpu.reference.registry import IMPLEMENTATIONS


def reaches_a_backend(op, type):
    """The core itself deals with shape queries, most wide scales, and an idle Identity."""
    if op is ops.Identity:
        return type.startswith("q")
    if type in ("qint32", "qint64") and not issubclass(op, ops.Movement):
        return op in (ops.Quantize, ops.Dequantize)
    return not issubclass(op, ops.ShapeQuery)


def test_the_cases_cover_all_that_reference_implements():
    implemented = {
        (op.__name__, type)
        for op, types in IMPLEMENTATIONS.items()
        for type in types
        if reaches_a_backend(op, type)
    }
    assert Suite("reference", effort=0.25).coverage(op_names()).offered == implemented


def test_the_cases_are_awkward():
    found = [case for case in cases(ops.Mul) if case.type == "float32"]
    nodes, feeds = [case.graph.nodes[0] for case in found], [x for c in found for x in c.feeds]
    assert {0, 6} <= {len(node.output.shape) for node in nodes}
    assert any(0 in node.output.shape for node in nodes)
    assert any(node.inputs[0].shape != node.inputs[1].shape for node in nodes)
    assert {x.is_constant for node in nodes for x in node.inputs} == {False, True}
    assert any(np.isnan(x).any() for x in feeds)
    assert any(np.isinf(x).any() for x in feeds)
    assert any(case.graph.nodes[0].is_dynamic for case in cases("Reshape"))


def test_a_case_is_the_same_every_time_and_effort_adds_more():
    usual, more = (list(cases("Conv2D", effort=effort)) for effort in (1, 2))
    assert len(more) == 2 * len(usual)
    (again,) = cases(usual[3].id)
    assert str(again) == str(usual[3]) == str(more[3])
    np.testing.assert_array_equal(again.constants[0].value, usual[3].constants[0].value)
    np.testing.assert_equal(usual[0].feeds, more[0].feeds)
    assert not np.array_equal(usual[0].feeds[0], usual[0].other_feeds(1)[0])


def test_wrong_names_are_explained():
    with pytest.raises(neurun.SettingError, match="did you mean 'Conv2D'"):
        check_backend("cpu", ["Conv2d"])
    with pytest.raises(neurun.SettingError, match="no case has the id 'Add-float-1'"):
        cases("Add-float-1")
    with pytest.raises(neurun.BackendError, match="backend 'cpy' is not available"):
        check_backend("cpy")
    with pytest.raises(neurun.SettingError, match="effort must be positive"):
        check_backend("cpu", effort=0)


def test_it_says_when_reference_is_missing(monkeypatch):
    monkeypatch.setattr("neurun.plugin.discovery.entry_points", lambda group: [])
    with pytest.raises(neurun.BackendError, match=r"'reference'.*pip install neurun-cpu"):
        check_backend("acme")


@pytest.mark.parametrize(
    ("type", "expected", "near", "far"),
    [
        ("float32", [100, 1], [100, 1.009], [100, 1.011]),
        ("float32", [np.inf, 1], [np.inf, 1.00009], [np.inf, 1.001]),
        ("float32", [np.inf, 1], [np.inf, 1], [-np.inf, 1]),
        ("float32", [np.nan, 1], [-np.nan, 1], [1, 1]),
        ("float32", [0, 1], [-0.0, 1], [np.nan, 1]),
        ("complex64", [1j, 1], [1.00005j, 1], [-1j, 1]),
        ("float16", [1024, 3], [1025, 3], [1026, 3]),
        (ml_dtypes.bfloat16, [128, 3], [129, 3], [130, 3]),
        ("qint8", [127, -128], [126, -127], [-128, -128]),
        ("quint8", [0, 9], [1, 8], [0, 7]),
        ("qint16", [5], [5], [6]),
        ("int8", [5], [5], [6]),
        ("int64", [2**62], [2**62], [2**62 + 1]),
        (object, [b"a\0"], [bytes(bytearray(b"a\0"))], [b"a"]),
    ],
)
def test_tolerances(type, expected, near, far):
    quantized = str(type).startswith("q")
    dtype = np.dtype(type[1:] if quantized else type)
    expected, near, far = (np.array(values, dtype) for values in (expected, near, far))
    info = OperandInfo("x", expected.shape, dtype, Quantization.of(1) if quantized else None)
    assert difference(near, expected, tolerance(info, [expected])) is None
    assert "should have" in difference(far, expected, tolerance(info, [expected]))


def test_shapes_types_and_truth_values_are_exact():
    ones = np.ones(2, np.uint8)
    assert difference(ones[:1], ones, 0) == "is uint8 [1], and should be uint8 [2]"
    assert difference(ones.view(np.int8), ones, 0) == "is int8 [2], and should be uint8 [2]"
    assert "has 2 at [0]" in difference((2 * ones).view(bool), ones.view(bool), 0)
