"""One LLVM function under construction, and its control flow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np
from numpy.typing import DTypeLike

from neurun_cpu.codegen.index import Index, Int
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.value import Value


class Function:
    """Loops and branches are Python generators: `for i in f.range(n)` writes its body once."""

    def __init__(self, parameters: str, returns: str = "void") -> None:
        self.parameters = parameters
        self.returns = returns
        self.declarations: set[str] = set()
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._numbers = count()
        self._block = "entry"
        self._known: dict[str, str] = {}  # pure instructions that dominate the current block

    def definition(self, name: str) -> str:
        end = "ret void" if self.returns == "void" else "unreachable"
        body = "\n".join([*self._prologue, *self._lines, end])
        return f"define {self.returns} @{name}({self.parameters}) #0 {{\nentry:\n{body}\n}}\n"

    def __len__(self) -> int:
        return len(self._lines)

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, instruction: str, in_prologue: bool = False) -> str:
        """Appends an instruction that has a result, and returns the result's name."""
        name = f"%v{next(self._numbers)}"
        (self._prologue if in_prologue else self._lines).append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """`emit`, for an instruction whose earlier result will do."""
        if instruction not in self._known:
            self._known[instruction] = self.emit(instruction)
        return self._known[instruction]

    def scratch(self, dtype: DTypeLike, count: int) -> Pointer:
        """A small array on the stack."""
        size = count * np.dtype(dtype).itemsize
        return Pointer(self, dtype, self.emit(f"alloca i8, i64 {size}, align 64", in_prologue=True))

    def intrinsic(self, name: str, returns: str, *arguments: tuple[str, str]) -> str:
        """Calls a pure intrinsic with (type, value) arguments."""
        self.declarations.add(f"declare {returns} @{name}({', '.join(t for t, _ in arguments)})")
        return self.pure(f"call {returns} @{name}({', '.join(map(' '.join, arguments))})")

    def range(self, start: Int, stop: Int, carry: list[Value] | None = None) -> Iterator[Int]:
        """A counted loop. The body may replace the items of `carry`, such as accumulators."""
        carry = [] if carry is None else carry
        if isinstance(start, int) and isinstance(stop, int):
            if stop - start > 1:
                yield from self._loop(start, stop, carry)
            elif stop - start == 1:
                yield start
            return
        skipped, source = list(carry), self._block
        with self.when(Index.of(self, start) < stop):
            yield from self._loop(start, stop, carry)
            ran = self._block
        for i, (old, new) in enumerate(zip(skipped, carry, strict=True)):
            carry[i] = new.named(self.emit(f"phi {new.type} [{old}, %{source}], [{new}, %{ran}]"))

    def _loop(self, start: Int, stop: Int, carry: list[Value]) -> Iterator[Int]:
        """Runs at least once."""
        first, limit = str(start), str(stop)
        initial, source = list(carry), self._block
        head, done = self._label(), self._label()
        self._enter(head, f"br label %{head}")
        phis = len(self._lines)
        counter, *names = [self.emit("") for _ in range(1 + len(carry))]  # filled in below
        carry[:] = [value.named(name) for value, name in zip(carry, names, strict=True)]
        with self._scope():
            yield Index(self, counter)
        following = self.emit(f"add nsw i64 {counter}, 1")
        for i, (kind, old, new) in enumerate(
            [("i64", first, following), *_transitions(initial, carry)]
        ):
            self._lines[phis + i] += f"phi {kind} [{old}, %{source}], [{new}, %{self._block}]"
        again = self.emit(f"icmp ne i64 {following}, {limit}")
        self._enter(done, f"br i1 {again}, label %{head}, label %{done}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, done = self._label(), self._label()
        self._enter(body, f"br i1 {condition}, label %{body}, label %{done}")
        with self._scope():
            yield
        self._enter(done, f"br label %{done}")

    def branches(self, condition: Value | bool) -> Iterator[bool]:
        """Writes the body once for each outcome that the condition can have."""
        if isinstance(condition, bool):
            yield condition
            return
        with self.when(condition):
            yield True
        with self.when(~condition):
            yield False

    @contextmanager
    def forever(self) -> Iterator[None]:
        """A loop that only `give` leaves."""
        head = self._label()
        self._enter(head, f"br label %{head}")
        with self._scope():
            yield
        self._enter(self._label(), f"br label %{head}")

    def give(self, result: object = "") -> None:
        """Returns from the function."""
        self._enter(self._label(), f"ret {self.returns} {result}")

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _enter(self, block: str, terminator: str) -> None:
        self._lines += [terminator, f"{block}:"]
        self._block = block

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self._known = self._known, dict(self._known)
        yield
        self._known = outer


def _transitions(before: Sequence[Value], after: Sequence[Value]) -> list[tuple[str, str, str]]:
    return [(new.type, old.name, new.name) for old, new in zip(before, after, strict=True)]
