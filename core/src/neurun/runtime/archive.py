"""Pickles objects for the cache, with large arrays beside the pickle so that none is copied."""

import gc
import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neurun.plugin.memory import ALIGNMENT

_SMALL_BYTES = 256  # arrays up to this size stay in the pickle
_OWN = -1  # in place of a file's number
_LENGTH_BYTES = 8


class _Pickler(pickle.Pickler):
    persistent_id: Any  # a class made for each call would keep the model until it is collected


def dump(
    value: object, files: Sequence[bytes], name_of: Callable[[object], object]
) -> list[bytes | memoryview]:
    """An array that lies in one of `files` is only referred to, as is an object that has a name."""
    starts = list(map(_address, files))
    parts: list[bytes | memoryview] = []
    own: dict[tuple[int, int], int] = {}
    places, size = [], 0

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        nonlocal size
        raw = buffer.raw()
        if len(raw) <= _SMALL_BYTES:
            return True
        address = _address(raw)
        for number, (start, file) in enumerate(zip(starts, files, strict=True)):
            if start <= address < start + len(file):
                places.append((number, address - start, len(raw)))
                return False
        if (address, len(raw)) not in own:
            own[address, len(raw)] = size
            parts.extend([raw, bytes(-len(raw) % ALIGNMENT)])
            size += len(raw) + len(parts[-1])
        places.append((_OWN, own[address, len(raw)], len(raw)))
        return False

    stream = io.BytesIO()
    pickler = _Pickler(stream, protocol=5, buffer_callback=is_in_band)
    pickler.persistent_id = name_of
    pickler.dump(value)
    return [*parts, pickle.dumps(places), stream.getvalue(), size.to_bytes(_LENGTH_BYTES, "little")]


class _Unpickler(pickle.Unpickler):
    persistent_load: Any


def restore(data: memoryview, files: Sequence[bytes], named: Callable[[Any], object]) -> Any:
    """The arrays stay where they are, in `data` and `files`."""
    stream = io.BytesIO(data[int.from_bytes(data[-_LENGTH_BYTES:], "little") :])
    sources = [*(memoryview(file) for file in files), data]
    buffers = [sources[i][start : start + size] for i, start, size in pickle.load(stream)]
    was_collecting = gc.isenabled()
    try:
        gc.disable()  # or it would go through the new objects again and again, and double the time
        unpickler = _Unpickler(stream, buffers=buffers)
        unpickler.persistent_load = named
        return unpickler.load()
    finally:
        if was_collecting:
            gc.enable()


def _address(memory: bytes | memoryview) -> int:
    return np.frombuffer(memory, np.uint8).ctypes.data
