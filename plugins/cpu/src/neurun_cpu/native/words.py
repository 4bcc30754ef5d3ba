"""The vocabulary of the native runtime, in which addresses and integers are all 64-bit words."""

import ctypes
from typing import Any

import numpy as np

from neurun_cpu.codegen.function import Function
from neurun_cpu.codegen.index import Index, Int
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.value import Value

WORD = 8


class Routine(Function):
    """A function that takes and returns words."""

    def __init__(self, parameters: int) -> None:
        super().__init__(", ".join(f"i64 %p{i}" for i in range(parameters)), returns="i64")
        self.inputs = [Index(self, f"%p{i}") for i in range(parameters)]

    def pointer(self, address: Int, field: Int = 0) -> Pointer:
        return Pointer(self, np.int64, self.pure(f"inttoptr i64 {address} to ptr")) + field

    def get(self, address: Int, field: Int = 0) -> Index:
        return Index(self, self.pointer(address, field).load().name)

    def set(self, address: Int, field: Int, word: Int) -> None:
        self.pointer(address, field).store(Index.of(self, word).value)

    def variables(self, *initial: int) -> list[Pointer]:
        """Words on the stack."""
        places = [self.scratch(np.int64, 1) for _ in initial]
        for place, word in zip(places, initial, strict=True):
            place.store(Index.of(self, word).value)
        return places

    def acquire(self, address: Int, field: Int) -> Index:
        """Reads a word that other threads write."""
        where = self.pointer(address, field)
        return Index(self, self.emit(f"load atomic i64, ptr {where} acquire, align 8"))

    def release(self, address: Int, field: Int, word: Int) -> None:
        """Writes a word that other threads read, after all that this thread wrote before."""
        self.do(f"store atomic i64 {word}, ptr {self.pointer(address, field)} release, align 8")

    def exchange(self, address: Int, field: Int, word: Int) -> Index:
        where = self.pointer(address, field)
        return Index(self, self.emit(f"atomicrmw xchg ptr {where}, i64 {word} acq_rel"))

    def change(self, address: Int, field: Int, old: Int, new: Int) -> Value:
        """Atomically replaces `old` with `new`, and tells whether `old` was there."""
        where = self.pointer(address, field)
        pair = self.emit(f"cmpxchg ptr {where}, i64 {old}, i64 {new} acq_rel acquire")
        return Value(self, np.bool_, 0, self.emit(f"extractvalue {{i64, i1}} {pair}, 1"))

    def call(self, function: Int | str, *words: Int | str, returns: str = "i64") -> Index:
        """Calls a routine by name, or any function by address."""
        callee = f"@{function}" if isinstance(function, str) else str(self.pointer(function))
        name = self.emit(f"call {returns} {callee}({', '.join(f'i64 {word}' for word in words)})")
        return Index(self, name if returns == "i64" else self.emit(f"sext {returns} {name} to i64"))


def address_of(function: Any) -> int:
    """Of a function in a ctypes library."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def python_api(name: str) -> int:
    return address_of(getattr(ctypes.pythonapi, name))
