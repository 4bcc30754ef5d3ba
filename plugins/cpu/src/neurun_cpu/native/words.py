"""The vocabulary of the native runtime, in which addresses and integers are all 64-bit words."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from neurun_cpu.codegen.function import Function
from neurun_cpu.codegen.index import Index, Int
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.value import Value

WORD = 8


class Symbol(NamedTuple):
    """An address that is filled in when the code is loaded, so that the code can be stored."""

    name: str
    address: int


class Routine(Function):
    """A function that takes and returns words."""

    def __init__(self, parameters: int) -> None:
        super().__init__(", ".join(f"i64 %p{i}" for i in range(parameters)), returns="i64")
        self.inputs = [Index(self, f"%p{i}") for i in range(parameters)]
        self.symbols: set[Symbol] = set()

    def address(self, symbol: Symbol) -> Index:
        self.symbols.add(symbol)
        self.declarations.add(f"@{symbol.name} = external global i8")
        return Index(self, f"ptrtoint (ptr @{symbol.name} to i64)")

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

    def call(
        self, function: Index | Symbol | str, *words: Int | str, returns: str = "i64"
    ) -> Index:
        """Calls a routine by name, or any function by address."""
        function = self.address(function) if isinstance(function, Symbol) else function
        callee = f"@{function}" if isinstance(function, str) else str(self.pointer(function))
        name = self.emit(f"call {returns} {callee}({', '.join(f'i64 {word}' for word in words)})")
        return Index(self, name if returns == "i64" else self.emit(f"sext {returns} {name} to i64"))


def library_function(library: Any, name: str) -> Symbol:
    """Of a ctypes library."""
    return Symbol(f"neurun_{name}", ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0)


def python_api(name: str) -> Symbol:
    return library_function(ctypes.pythonapi, name)
