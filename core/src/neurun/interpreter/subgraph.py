"""One graph's tensors, as LiteRT lets a program see them between runs."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import index as as_index
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurun.errors import Error
from neurun.interpreter.engine import Engine, Key, key_of
from neurun.interpreter.tables import Details, Tables
from neurun.ir import STRING, Array, OperandInfo, Shape
from neurun.runtime.arguments import as_input
from neurun.runtime.exhaustion import needs_memory

_UNALLOCATED = "the tensors are not allocated; call allocate_tensors() first"


class Subgraph:
    """A run's inputs are never written again, so it can be repeated for a tensor inside it."""

    def __init__(self, tables: Tables, number: int, engine: Callable[[], Engine]) -> None:
        self._tables, self._number, self._start = tables, number, engine
        keys = (key for key, x in tables.signatures.items() if x.subgraph == number != 0)
        self._signature = next(keys, None)
        self._size, inputs, self._outputs = tables.outline(number)
        self._infos = {i: tables.operand(number, i).info for i in inputs}
        self._shapes = {i: info.shape for i, info in self._infos.items()}
        self._others: dict[int, Subgraph] = {}
        self._release()

    def _release(self) -> None:
        self._is_allocated = False
        self._arrays: dict[int, Array] = {}  # the inputs
        self._views: dict[int, Array] = {}  # what `tensor` has given out
        self._derived: Mapping[Key, Shape] | None = None
        self._last: tuple[tuple[Array, ...], tuple[Array, ...]] | None = None  # inputs and state
        self._results: tuple[Array, ...] = ()
        self._inner: Mapping[int, Array] = {}
        # For the tensors that need only a copy, since Python is most of a tiny model's time.
        self._plain_inputs: dict[int, tuple[np.dtype[Any], Shape]] = {}
        self._plain_places: dict[int, int] = {}

    def resize_tensor_input(
        self, input_index: int, tensor_size: ArrayLike, strict: bool = False
    ) -> None:
        """With `strict`, only the axes that are -1 in `shape_signature` may change."""
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"a shape is a list of sizes, unlike {tensor_size!r}")
        if input_index not in self._infos:
            raise RuntimeError(f"tensor {input_index} is no input; those are {list(self._infos)}")
        info, old, new = self._infos[input_index], self._shapes[input_index], tuple(sizes.tolist())
        if min(new, default=0) < 0:
            raise RuntimeError(f"input {info} cannot have shape {list(new)}")
        changes = {axis for axis, (a, b) in enumerate(zip(old, new, strict=False)) if a != b}
        if strict and not (len(new) == len(old) and changes <= set(info.open_axes)):
            raise RuntimeError(
                f"a strict resize of input {info} to {list(new)} may change only the axes "
                f"that are -1 in its shape_signature: {list(info.open_axes)}"
            )
        if new != old:
            self._shapes[input_index] = new
            self._release()

    def allocate_tensors(self) -> None:
        """Compiles for the inputs' shapes."""
        if self._is_allocated:
            return
        try:
            self._engine = self._start()
            self._engine.prepare(self._signature, list(self._shapes.values()))
            self._arrays = {i: _zeros(self._infos[i], shape) for i, shape in self._shapes.items()}
            self._connect()
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._is_allocated = True
        self.reset_all_variables()

    def _connect(self) -> None:
        self._run, self._state = self._engine.runner(self._signature).run, self._engine.state
        kept = self._engine.kept if self._number == 0 else ()
        self._places = {index: place for place, index in enumerate([*self._outputs, *kept])}
        inputs = ((i, x) for i, x in self._arrays.items() if i not in self._views)
        self._plain_inputs = {i: (x.dtype, x.shape) for i, x in inputs if x.dtype != STRING}
        plain = self._places.keys() - self._arrays.keys() - self._views.keys()
        self._plain_places = {i: self._places[i] for i in plain}

    def reset_all_variables(self) -> None:
        """Rewinds the variable tensors of recurrent ops. Resource variables keep their values."""
        if self._is_allocated and self._number == 0:
            self._engine.reset_tensors()
            self._update_views()

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError(_UNALLOCATED)
        if self._views:
            self._arrays |= {i: x.copy() for i, x in self._views.items() if i in self._arrays}
        inputs, state = (*self._arrays.values(),), self._state.values
        try:
            self._results = (*self._run(*inputs),)
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._last = inputs, state
        if self._inner or self._views:
            self._inner = {}
            self._update_views()

    def _update_views(self) -> None:
        for index in self._views.keys() - self._arrays.keys():
            view, value = self._views[index], self._value(index)
            if view.shape == value.shape:
                view[...] = value
            else:
                del self._views[index]

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies an array of just the tensor's shape and dtype into an input or a variable."""
        if type(value) is np.ndarray and (value.dtype, value.shape) == self._plain_inputs.get(
            tensor_index
        ):
            self._arrays[tensor_index] = value.copy()
            return
        index = self._checked(tensor_index)
        if not self._is_allocated:
            raise ValueError(f"Cannot set tensor: {_UNALLOCATED}")
        info = self._infos.get(index) or self._tables.operand(self._number, index).info
        array = _converted(value, info, self._shape(info))
        if index in self._arrays:
            self._arrays[index] = array
        elif (place := self._engine.variable(info)) is not None:
            values = self._state.values
            self._state.values = (*values[:place], array, *values[place + 1 :])
        else:
            raise ValueError(f"Cannot set tensor: {info} is neither an input nor a variable")
        if index in self._views:
            self._views[index][...] = array

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy. Any tensor of the main graph has its value from the last run."""
        if subgraph_index:
            return self._subgraph(subgraph_index).get_tensor(tensor_index)
        try:
            array = self._results[self._plain_places[tensor_index]]
        except LookupError:
            array = (
                self._view(tensor_index)
                if tensor_index in self._views
                else self._value(tensor_index)
            )
        return array.copy() if array.ndim else array[()]

    def _subgraph(self, number: int) -> "Subgraph":
        if not 0 <= number < (count := self._tables.subgraph_count):
            raise ValueError(f"subgraph_index is {number}; the model has {count} subgraphs")
        if number not in self._others and number != self._number:
            self._others[number] = Subgraph(self._tables, int(number), self._start)
        return self._others.get(number, self)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor, through which an input can be written."""
        return partial(self._view, tensor_index)

    def _view(self, index: int) -> Array:
        """It stays current from run to run, for as long as the tensor keeps its shape."""
        if index not in self._views:
            self._views[index] = self._value(index).copy()
            self._plain_inputs.pop(index, None)
            self._plain_places.pop(index, None)
        view = self._views[index].view()
        if index not in self._arrays and index not in self._outputs:
            view.flags.writeable = False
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
            raise ValueError(f"{operand} is an inner tensor, and not of the main graph")
        if index not in self._inner:
            try:
                self._inner = self._engine.replay(index, *self._last)
            except Error as error:
                raise ValueError(f"cannot compute tensor {operand}: {error}") from error
            self._connect()
            kept = self._engine.kept[len(self._results) - len(self._outputs) :]
            self._results += tuple(self._inner[i] for i in kept)
        if index not in self._inner:
            raise ValueError(f"Tensor data is null: no op writes {operand}")
        return self._inner[index]

    def get_input_details(self) -> list[Details]:
        return list(map(self._details, self._infos))

    def get_output_details(self) -> list[Details]:
        return list(map(self._details, self._outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        subgraph = self._subgraph(subgraph_index)
        return list(map(subgraph._details, range(subgraph._size)))

    def _details(self, index: int) -> Details:
        operand = self._tables.operand(self._number, index)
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
        if not 0 <= (index := as_index(index)) < self._size:
            raise ValueError(f"Invalid tensor index {index}; the graph has {self._size} tensors")
        return index


@needs_memory("allocating tensors")
def _zeros(info: OperandInfo, shape: Shape) -> Array:
    return np.full(shape, b"", STRING) if info.dtype == STRING else np.zeros(shape, info.dtype)


def _converted(value: Any, info: OperandInfo, shape: Shape) -> Array:
    """A copy. Unlike `Session.run`, LiteRT takes no other dtype and no other shape."""
    if info.dtype != STRING:
        value = np.array(value)
        if not np.can_cast(value.dtype, info.dtype, "equiv"):
            raise ValueError(
                f"Cannot set tensor: Got value of type {value.dtype.name.upper()} but expected "
                f"type {info.dtype.name.upper()} for input {info.index}, name: {info.name!r}"
            )
    array = as_input(value, info)
    if array.shape != shape:
        raise ValueError(
            f"Cannot set tensor: Dimension mismatch. Got {list(array.shape)} but expected "
            f"{list(shape)} for input {info.index}; see resize_tensor_input()"
        )
    return array
