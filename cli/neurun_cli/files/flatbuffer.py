"""Reads a flatbuffer's fields by their position in the schema, with a limit on the work."""

import struct
from dataclasses import dataclass
from mmap import mmap

from flatbuffers import number_types
from flatbuffers.table import Table

DAMAGE = (IndexError, TypeError, ValueError, struct.error)  # what reading a damaged one raises
_TABLE_COST = 256  # in bytes


@dataclass
class Allowance:
    """Tables may share their parts, so a small file can unfold into a huge tree."""

    limit: int
    spent: int = 0

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self.limit:
            raise ValueError(f"it unfolds to more than {self.limit >> 20} MiB")


class Fields:
    """One table. A field that is absent reads as zero, empty or None."""

    def __init__(self, data: bytes | mmap, allowance: Allowance, pointer: int = 0) -> None:
        allowance.spend(_TABLE_COST)
        self._data, self._allowance = data, allowance
        self._table = Table(data, Table(data, 0).Indirect(pointer))

    def number(self, slot: int, kind: str = "Uint8") -> int:
        return int(self._table.GetSlot(4 + 2 * slot, 0, getattr(number_types, f"{kind}Flags")))

    def raw(self, slot: int, itemsize: int = 1) -> bytes:
        start, count = self._vector(slot)
        return self.span(start, count * itemsize)

    def span(self, start: int, size: int) -> bytes:
        if start + size > len(self._data):
            raise ValueError("a field runs past its end")
        self._allowance.spend(size)
        return self._data[start : start + size]

    def text(self, slot: int) -> str:
        return self.raw(slot).decode(errors="replace")

    def child(self, slot: int) -> "Fields | None":
        offset = self._table.Offset(4 + 2 * slot)
        return Fields(self._data, self._allowance, self._table.Pos + offset) if offset else None

    def children(self, slot: int) -> list["Fields"]:
        return [self.item(slot, index) for index in range(self._vector(slot)[1])]

    def item(self, slot: int, index: int) -> "Fields":
        start, count = self._vector(slot)
        if index >= count:
            raise ValueError(f"it refers to entry {index} of {count}")
        return Fields(self._data, self._allowance, start + 4 * index)

    def _vector(self, slot: int) -> tuple[int, int]:
        offset = self._table.Offset(4 + 2 * slot)
        return (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)
