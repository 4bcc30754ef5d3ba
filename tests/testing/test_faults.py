"""Each deliberately broken backend is caught, and its fault is named."""

import re

import pytest

import neurun
from neurun.testing import FaultKind, cases, check_backend

pytestmark = pytest.mark.usefixtures("faulty")


def test_a_sound_backend_passes():
    report = check_backend("Sound", ["Relu", "Add", "Mul", "While", "graphs"])
    assert report.faults == []
    assert report.coverage.ops == {"Add": ["float32"], "Relu": ["float32"]}
    assert {("Mul", "float32"), ("Relu", "qint8")} <= report.coverage.offered
    assert str(report).startswith("backend 'Sound' takes 2 of 3 ops, 1 of 17 types")
    assert str(report).endswith("no faults")


@pytest.mark.parametrize(
    ("backend", "op", "kind", "detail"),
    [
        ("WrongValue", "Relu", FaultKind.WRONG_RESULT, r"output 0 has \S+ at \[.*should have"),
        ("WrongOnTails", "Relu", FaultKind.WRONG_RESULT, r"has -1.0 at"),
        ("LosesNaN", "Relu", FaultKind.WRONG_RESULT, "has 0.0 at .* should have nan"),
        ("WritesBefore", "Relu", FaultKind.OVERRUN, "before output 0, at element -1 "),
        ("WritesAfter", "Relu", FaultKind.OVERRUN, "after output 0"),
        ("WritesAfterInput", "Relu", FaultKind.OVERRUN, r"after input 0, at element (\d+) of \1"),
        ("ReadsAfter", "Relu", FaultKind.OUT_OF_BOUNDS_READ, "has nan at"),
        ("SkipsLast", "Relu", FaultKind.UNWRITTEN_OUTPUT, "never written at"),
        ("Accumulates", "Relu", FaultKind.UNWRITTEN_OUTPUT, "what the output held before"),
        ("ChangesInput", "Relu", FaultKind.CHANGED_INPUT, "input 0 has 77.0"),
        ("ChangesConstant", "Add", FaultKind.CHANGED_INPUT, "constant .* has 77.0"),
        ("StaleInput", "Relu", FaultKind.STALE_BUFFER, r"other_feeds\(1\)"),
        ("StaleOutput", "Relu", FaultKind.STALE_BUFFER, "an earlier run"),
        ("KeepsState", "Relu", FaultKind.LEFTOVER_STATE, "the first run"),
        ("SharesScratch", "Relu", FaultKind.SHARED_BETWEEN_CALLERS, "3 callers"),
        ("RaisesInReject", "Relu", FaultKind.RAISED, "offering op 0 .*broken reject"),
        ("RaisesInGenerate", "Relu", FaultKind.RAISED, "compiling .*broken generate"),
        ("RaisesInRun", "Relu", FaultKind.RAISED, "(?s)in compute.*broken run"),
        ("TakesNothing", "Relu", FaultKind.TAKES_NOTHING, "none of the cases"),
    ],
)
def test_a_fault_is_caught(backend, op, kind, detail):
    faults = check_backend(backend, [op]).faults
    assert faults
    assert {fault.kind for fault in faults} == {kind}
    assert re.search(detail, faults[0].detail)


def test_only_the_graphs_show_a_fault_of_fusion():
    faults = check_backend("FusesAwayOutputs", ["Relu", "Add", "graphs"]).faults
    assert {fault.case.op for fault in faults} == {"graphs"}


def test_only_the_awkward_shapes_are_blamed():
    report = check_backend("WrongOnTails", ["Relu"])
    assert 0 < len(report.faults) < report.coverage.cases
    assert all(fault.case.graph.inputs[0].shape[-1] > 32 for fault in report.faults)


def test_a_fault_can_be_reproduced_from_its_text():
    text = str(check_backend("WrongValue", ["Add"]))
    assert re.search(r"Add\(activation=Activation\.\w+, .*float32 \[\d", text)
    (case,) = cases(re.search(r"cases\('(.*?)'\)", text)[1])
    wrong, right = (
        neurun.load(case.graph, backends=name).run(*case.feeds)[0]
        for name in ("WrongValue", "reference")
    )
    assert f"has {wrong.flat[-1]!s} at" in text
    assert f"should have {right.flat[-1]!s}" in text


def test_the_environment_cannot_take_ops_from_the_backend(monkeypatch):
    monkeypatch.setenv("NEURUN_OP_BACKEND_Relu", "reference")
    assert check_backend("WrongValue", ["Relu"]).faults
