"""Seeded runs of the fuzzer, and proof that it notices each kind of fault."""

import sys
from collections import Counter

import numpy as np
import pytest

import neurun
from neurun.ir import ops
from neurun_cpu.backend import CpuBackend
from neurun_cpu.reference import ReferenceBackend
from support.package import arithmetic
from support.seeds import seeds

if sys.platform != "linux":
    pytest.skip("sets timers and limits on the process", allow_module_level=True)

from fuzz.mutate import fuzz
from fuzz.trial import Fault, trial


@pytest.mark.parametrize("count", [240, pytest.param(1500, marks=pytest.mark.slow)])
def test_each_mutant_gives_an_answer_or_an_error(count, tmp_path):
    counts = fuzz(tmp_path, seeds(count), share=0.25)
    assert not counts["faults"], (tmp_path / "faults.txt").read_text()
    assert counts["cases"] == len(seeds(count))
    assert count / 20 < counts["ran on cpu"] < counts["ran on reference"] < counts["cases"]


def broken(*_):
    raise IndexError


def garbled(*_):
    raise neurun.ModelError("\x1b[2J")


class Wrong(ReferenceBackend):
    def function(self, node):
        return lambda node, *_: np.full(node.output.shape, 99, np.float32)


@pytest.mark.parametrize(
    ("owner", "method", "stand_in", "kind"),
    [
        (ops.Add, "output_shapes", broken, "IndexError at ir/graph.py"),
        (ops.Add, "output_shapes", garbled, "control characters"),
        (CpuBackend, "generate", broken, "IndexError at compiler/"),
        (CpuBackend, "generate", lambda _, region: Wrong().generate(region), "cpu disagrees"),
        (CpuBackend, "reject", lambda *_: "no", "only cpu raises"),
    ],
)
def test_a_planted_fault_is_found(owner, method, stand_in, kind, monkeypatch):
    monkeypatch.setattr("neurun.runtime.stored.Shelf.take", lambda _: None)
    monkeypatch.setattr("neurun.runtime.stored.Shelf.put", lambda *_: None)
    monkeypatch.setattr(owner, method, stand_in)
    with pytest.raises(Fault, match=kind):
        trial(arithmetic("ADD", 1), ["reference", "cpu"], 0, Counter())
