"""What a sweep needs of a cell, and the steps that every LSTM takes, whatever its arithmetic."""

from abc import ABC, abstractmethod

from neurun.ir import Array, ops


class Cell(ABC):
    """Holds the prepared weights of one direction. All arrays are rows."""

    @abstractmethod
    def from_data(self, data: Array, aux: Array | None) -> Array:
        """The part of the gates' sums that needs no state, so that all steps compute it at once."""

    @abstractmethod
    def step(self, from_data: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        """The next state, which starts with the output."""


class LSTMCell(Cell):
    one: int  # a gate that is wide open

    def __init__(self, direction: ops.Direction) -> None:
        units = direction.units
        self._columns = {
            name: slice(i * units, (i + 1) * units) for i, name in enumerate(direction.gates)
        }

    def step(self, from_data: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        output, memory = state
        sums = self.sums(from_data, output)

        def gate(name: str, memory: Array) -> Array:
            return self.gate(name, sums[:, self._columns[name]], memory)

        kept = gate("forget", memory)
        admitted = gate("input", memory) if "input" in self._columns else self.one - kept
        memory = self.updated(memory, kept, gate("cell", memory), admitted)
        return self.emitted(memory, gate("output", memory)), memory

    @abstractmethod
    def sums(self, from_data: Array, output: Array) -> Array:
        """Adds the last output's part, for all gates side by side."""

    @abstractmethod
    def gate(self, name: str, sums: Array, memory: Array) -> Array:
        """Applies the gate's peephole, normalisation and activation."""

    @abstractmethod
    def updated(self, memory: Array, kept: Array, news: Array, admitted: Array) -> Array:
        """memory * kept + news * admitted, clipped."""

    @abstractmethod
    def emitted(self, memory: Array, shown: Array) -> Array:
        """The projection of activation(memory) * shown, clipped."""
