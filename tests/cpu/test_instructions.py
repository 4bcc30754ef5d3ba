"""Each target compiles to the instructions that it exists for, whatever the host."""

import os
import re

import llvmlite.binding as llvm
import pytest

import neurun
from neurun.plugin import WeightStore
from neurun_cpu import backend
from neurun_cpu.codegen.jit import module_text, target_machine
from neurun_cpu.codegen.targets import TARGETS
from neurun_cpu.lowering import lower
from support.network import Network

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("name", "triple", "dtype", "pattern"),
    [
        ("avx512_vnni", X86, "int8", r"vpdpbusd.*%zmm"),
        ("avx512_vnni", X86, "uint8", r"vpdpbusd.*%zmm"),
        ("avx512_vnni", X86, "float32", r"vfmadd\d+ps.*%zmm"),
        ("avx512", X86, "int8", r"vpmaddwd.*%zmm"),
        ("avx2_vnni", X86, "int8", r"\{vex\}\s+vpdpbusd.*%ymm"),
        ("avx2", X86, "uint8", r"vpmaddwd.*%ymm"),
        ("avx2", X86, "float32", r"vfmadd\d+ps.*%ymm"),
        ("neon_dot", ARM, "int8", r"sdot\s+v\d+\.4s"),
        ("neon_dot", ARM, "float32", r"fmla\s+v\d+\.4s"),
    ],
)
def test_instructions(name, triple, dtype, pattern, monkeypatch):
    (target,) = (target for target in TARGETS if target.name == name)
    regions = []
    monkeypatch.setattr(
        backend, "lower", lambda region, *rest: regions.append(region) or lower(region, *rest)
    )
    net = Network(dtype)
    monkeypatch.setenv("NEURUN_CACHE_DIR", os.devnull)
    neurun.load(net.finish(net.conv(net.data(1, 12, 12, 32), 64, (1, 1))))

    kernels = [
        kernel for step in lower(regions[0], target, 1, WeightStore()).steps for kernel in step
    ]
    module = llvm.parse_assembly(module_text({f"k{i}": k for i, k in enumerate(kernels)}))
    module.verify()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assembly = target_machine(target.features, triple).emit_assembly(module)
    assert len(re.findall(pattern, assembly)) >= 8
    assert "vpmaddubsw" not in assembly
