"""One graph's tensors, as LiteRT lets a program see them between runs."""

from collections.abc import Callable, Mapping
from operator import index as as_index
from typing import Any

import numpy as np

from neurun.errors import Error
from neurun.interpreter.engine import Engine, Key, key_of
from neurun.interpreter.tables import Details, Tables
from neurun.ir import STRING, Array, OperandInfo, Shape
from neurun.runtime.arguments import as_input

_UNALLOCATED = "the tensors are not allocated; call allocate_tensors() first"


class Subgraph:
    """A run's inputs are never written again, so it can be repeated for a tensor inside it."""

    def __init__(
        self, tables: Tables, number: int, engine: Callable[[], Engine], keeps_inner: bool
    ) -> None:
        self._tables, self._number, self._start = tables, number, engine
        self._keeps_inner = keeps_inner
        keys = (key for key, x in tables.signatures.items() if x.subgraph == number != 0)
        self._signature = next(keys, None)
        self.size, self.inputs, self.outputs = tables.outline(number)
        self._infos = {i: tables.operand(number, i).info for i in self.inputs}
        self._shapes = {i: info.shape for i, info in self._infos.items()}
        self._arrays: dict[int, Array] = {}  # the inputs; empty until they are allocated
        self._views: dict[int, Array] = {}  # what `view` has given out
        self._is_allocated = False
        self._forget_run()

    def _forget_run(self) -> None:
        self._derived: Mapping[Key, Shape] | None = None
        self._last: tuple[tuple[Array, ...], tuple[Array, ...]] | None = None  # inputs and state
        self._inner: Mapping[int, Array] = {}
        self._results: tuple[Array, ...] = ()

    def resize(self, index: int, shape: Shape, strict: bool) -> None:
        if index not in self._shapes:
            raise RuntimeError(f"tensor {index} is no input; the inputs are {list(self.inputs)}")
        info = self._infos[index]
        if min(shape, default=0) < 0:
            raise RuntimeError(f"input {info} cannot have shape {list(shape)}")
        sizes = enumerate(zip(shape, self._shapes[index], strict=False))
        changes = (axis for axis, (new, old) in sizes if new != old)
        if strict and not (len(shape) == len(info.shape) and set(changes) <= set(info.open_axes)):
            raise RuntimeError(
                f"a strict resize of input {info} to {list(shape)} may change only the axes "
                f"that are -1 in its shape_signature: {list(info.open_axes)}"
            )
        if shape != self._shapes[index]:
            self._shapes[index], self._is_allocated = shape, False
            self._arrays.clear()
            self._views.clear()
            self._forget_run()

    def allocate(self) -> None:
        if self._is_allocated:
            return
        try:
            self._engine = self._start()
            self._engine.prepare(self._signature, list(self._shapes.values()))
            self._connect()
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._arrays = {i: _zeros(self._infos[i], shape) for i, shape in self._shapes.items()}
        self._is_allocated = True
        self.reset()

    def reset(self) -> None:
        if self._is_allocated and self._number == 0:
            self._engine.reset_tensors()
            self._update_views()

    def _connect(self) -> None:
        self._run, self._state = self._engine.runner(self._signature).run, self._engine.state
        kept = self._engine.kept if self._number == 0 else ()
        self._places = {index: place for place, index in enumerate([*self.outputs, *kept])}

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError(_UNALLOCATED)
        if self._views:
            self._arrays |= {i: x.copy() for i, x in self._views.items() if i in self._arrays}
        last = tuple(self._arrays.values()), self._state.values
        try:
            self._results = tuple(self._run(*last[0]))
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._last, self._inner = last, {}
        if self._views:
            self._update_views()

    def _update_views(self) -> None:
        for index in self._views.keys() - self._arrays.keys():
            view, value = self._views[index], self._value(index)
            if view.shape == value.shape:
                view[...] = value
            else:
                del self._views[index]

    def set(self, index: int, value: Any) -> None:
        array, old = np.array(value, order="C"), self._arrays.get(index)
        fits = old is not None and array.dtype == old.dtype and array.shape == old.shape
        if fits and not (self._views or array.dtype.hasobject):
            self._arrays[index] = array
        else:
            self._set_with_care(self._checked(index), value, array)

    def _set_with_care(self, index: int, value: Any, array: Array) -> None:
        if not self._is_allocated:
            raise ValueError(f"Cannot set tensor: {_UNALLOCATED}")
        info = self._infos.get(index) or self._tables.operand(self._number, index).info
        place = self._engine.variable(info)
        if index not in self._arrays and place is None:
            raise ValueError(f"Cannot set tensor: {info} is neither an input nor a variable")
        if info.dtype != STRING and not np.can_cast(array.dtype, info.dtype, "equiv"):
            raise ValueError(
                f"Cannot set tensor: Got value of type {array.dtype.name.upper()} but expected "
                f"type {info.dtype.name.upper()} for input {index}, name: {info.name!r}"
            )
        array, shape = (
            as_input(value if info.dtype == STRING else array, info),
            self._shape(info),
        )
        if array.shape != shape:
            raise ValueError(
                f"Cannot set tensor: Dimension mismatch. Got {list(array.shape)} but expected "
                f"{list(shape)} for input {index}; see resize_tensor_input()"
            )
        if index in self._views:
            self._views[index][...] = array
        if place is None:
            self._arrays[index] = array
        else:
            values = self._state.values
            self._state.values = (*values[:place], array, *values[place + 1 :])

    def get(self, index: int) -> Any:
        if (
            self._results
            and not self._views
            and index in self._places
            and index not in self._arrays
        ):
            array = self._results[self._places[index]]
        else:
            array = self._views[index] if index in self._views else self._value(index)
        return array.copy() if array.ndim else array[()]

    def view(self, index: int) -> Array:
        """It stays current from run to run, for as long as the tensor keeps its shape."""
        if index not in self._views:
            self._views[index] = self._value(index).copy()
        view = self._views[index].view()
        view.flags.writeable = index in self._arrays or index in self.outputs
        return view

    def _value(self, index: int) -> Array:
        if index in self._arrays:
            return self._arrays[index]
        if self._results and index in self._places:
            return self._results[self._places[index]]
        operand = self._tables.operand(self._number, self._checked(index))
        if operand.is_constant and not operand.info.variable:
            return operand.constant
        if not self._is_allocated:
            raise ValueError(f"Tensor data is null: {_UNALLOCATED}")
        if (place := self._engine.variable(operand.info)) is not None:
            return self._state.values[place]
        if self._last is None:
            return _zeros(operand.info, self._shape(operand.info))
        if self._number:
            raise ValueError(
                f"{operand} is inside subgraph {self._number}; only the main graph's can be read"
            )
        if index not in self._inner:
            self._replay(index)
        if index not in self._inner:
            raise ValueError(f"Tensor data is null: no op writes {operand}")
        return self._inner[index]

    def _replay(self, index: int) -> None:
        assert self._last is not None
        try:
            self._inner = self._engine.replay(index, *self._last, keep=self._keeps_inner)
        except Error as error:
            raise ValueError(f"cannot compute tensor {index}: {error}") from error
        self._connect()
        kept = self._engine.kept[len(self._results) - len(self.outputs) :]
        self._results += tuple(self._inner[i] for i in kept)

    def details(self, index: int) -> Details:
        operand = self._tables.operand(self._number, self._checked(index))
        return self._tables.details(self._number, operand, self._shape(operand.info))

    def _shape(self, info: OperandInfo) -> Shape:
        if info.index in self._shapes:
            return self._shapes[info.index]
        if not self._is_allocated:
            return info.shape
        if self._results and info.index in self._places:
            return self._results[self._places[info.index]].shape
        if self._derived is None:
            self._derived = self._engine.shapes(self._signature, list(self._shapes.values()))
        return self._derived.get(key_of(info), info.shape)

    def _checked(self, index: int) -> int:
        if not 0 <= (index := as_index(index)) < self.size:
            raise ValueError(f"Invalid tensor index {index}; the graph has {self.size} tensors")
        return index


def _zeros(info: OperandInfo, shape: Shape) -> Array:
    return np.full(shape, b"", STRING) if info.dtype == STRING else np.zeros(shape, info.dtype)
