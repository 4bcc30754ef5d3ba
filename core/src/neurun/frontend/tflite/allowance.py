"""Keeps the time and memory of reading a file in proportion to its size."""

from neurun.errors import UnsupportedError
from neurun.ir import Node, Operand
from neurun.limits import FREE_BYTES, MAX_GROWTH

_BYTES_PER_NUMBER = 64  # in a tuple; what it costs in time, more than its memory


class Allowance:
    def __init__(self, file_size: int) -> None:
        self._limit = self._left = FREE_BYTES + MAX_GROWTH * file_size

    def spend(self, nbytes: int) -> None:
        self._left -= nbytes
        if self._left < 0:
            raise UnsupportedError(
                f"it expands past the limit of {self._limit >> 20} MiB for a file of its size"
            )

    def spend_on_numbers(self, count: int) -> None:
        self.spend(count * _BYTES_PER_NUMBER)

    def spend_on_operand(self, operand: Operand) -> None:
        info = operand.info
        self.spend(len(info.name) + info.nbytes * operand.is_constant)
        self.spend_on_numbers(len(info.quantization.scales) if info.quantization else 0)

    def spend_on_node(self, node: Node) -> None:
        fields = [*vars(node.op).values(), node.inputs, node.outputs]
        self.spend(sum(len(x) for x in fields if isinstance(x, bytes | str)))
        self.spend_on_numbers(sum(len(x) for x in fields if isinstance(x, tuple)))
