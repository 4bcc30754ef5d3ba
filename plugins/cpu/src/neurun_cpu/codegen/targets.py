"""What differs between vector units. Every kernel generator serves them all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import add

import llvmlite.binding as llvm
import numpy as np

from neurun import SettingError
from neurun_cpu.codegen.value import DType, Value


@dataclass(frozen=True)
class Dot:
    """An instruction that adds the products of a few neighbours to each 32-bit lane."""

    data: DType
    weights: DType
    intrinsic: str | None = None  # None: spelled out in portable IR
    accumulates: bool = True  # False: it needs a spare register and a separate addition

    @property
    def group(self) -> int:
        """How many neighbours."""
        return 4 // self.data.itemsize

    @property
    def sums(self) -> DType:
        return self.data if self.data.kind == "f" else np.dtype(np.int32)

    def accumulate(self, total: Value, data: Value, weights: Value) -> Value:
        if total.is_float:
            return data.multiply_add(weights, total)
        if self.intrinsic is None:
            products = data.astype(np.int32) * weights.astype(np.int32)
            parts = (range(i, products.lanes, self.group) for i in range(self.group))
            return total + reduce(add, map(products.shuffle, parts))
        operands = [total, data, weights] if self.accumulates else [data, weights]
        name = total.f.intrinsic(self.intrinsic, total.type, *((x.type, x.name) for x in operands))
        return total.named(name) if self.accumulates else total + total.named(name)


_INT8, _UINT8, _INT16, _FLOAT = map(np.dtype, ("int8", "uint8", "int16", "float32"))
FLOAT_DOT = Dot(_FLOAT, _FLOAT)


def _pairs(intrinsic: str | None) -> Dot:
    """Products of int16. The 8-bit `vpmaddubsw` would be quicker, but it saturates."""
    return Dot(_INT16, _INT16, intrinsic, accumulates=False)


@dataclass(frozen=True)
class Target:
    name: str
    features: tuple[str, ...]  # LLVM's names; all that the generated code may use
    lanes: int  # of 32 bits
    registers: int
    integer_dot: Dot  # the quickest for 8-bit values
    pair_dot: Dot  # for int16
    byte_shuffle: str = ""  # an intrinsic that works as `vpshufb` does, if there is one

    def portable(self) -> Target:
        """The same widths and tiles without the instructions, so that any host can run them."""
        bytes_dot, pairs = (
            replace(dot, intrinsic=None) for dot in (self.integer_dot, self.pair_dot)
        )
        return Target(self.name, (), self.lanes, self.registers, bytes_dot, pairs)


_AVX2 = ("avx2", "fma", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_PAIRS_256, _PAIRS_512 = _pairs("llvm.x86.avx2.pmadd.wd"), _pairs("llvm.x86.avx512.pmaddw.d.512")
_SHUFFLE_256, _SHUFFLE_512 = "llvm.x86.avx2.pshuf.b", "llvm.x86.avx512.pshuf.b.512"
_SDOT = Dot(_INT8, _INT8, "llvm.aarch64.neon.sdot.v4i32.v16i8")


def _vnni(bits: int) -> tuple[Dot, Dot]:
    return (
        Dot(_UINT8, _INT8, f"llvm.x86.avx512.vpdpbusd.{bits}"),
        Dot(_INT16, _INT16, f"llvm.x86.avx512.vpdpwssd.{bits}"),
    )


# The best comes first.
TARGETS = (
    Target("avx512_vnni", (*_AVX512, "avx512vnni"), 16, 32, *_vnni(512), _SHUFFLE_512),
    Target("avx512", _AVX512, 16, 32, _PAIRS_512, _PAIRS_512, _SHUFFLE_512),
    Target("avx2_vnni", (*_AVX2, "avxvnni"), 8, 16, *_vnni(256), _SHUFFLE_256),
    Target("avx2", _AVX2, 8, 16, _PAIRS_256, _PAIRS_256, _SHUFFLE_256),
    Target("neon_dot", ("dotprod",), 4, 32, _SDOT, _pairs(None)),
    Target("generic", (), 4, 16, _pairs(None), _pairs(None)),
)


@cache
def host_features() -> frozenset[str]:
    features = {name for name, present in llvm.get_host_cpu_features().items() if present}
    # LLVM does not detect Arm's dot product on Linux, and NumPy does.
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    if "ASIMDDP" in (*simd.get("baseline", ()), *simd.get("found", ())):
        features.add("dotprod")
    return frozenset(features)


def choose_target(name: str = "") -> Target:
    """The named target, emulated if the host lacks it, or else the best that the host has."""
    for target in TARGETS:
        native = host_features().issuperset(target.features)
        if target.name == name or (native and not name):
            return target if native else target.portable()
    names = ", ".join(repr(target.name) for target in TARGETS)
    raise SettingError(f"NEURUN_CPU_TARGET is {name!r}; choose from {names}")
