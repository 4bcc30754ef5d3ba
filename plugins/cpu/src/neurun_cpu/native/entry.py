"""The function that Python calls to run a region.

It is a builtin function made against CPython's stable API, since ctypes alone would cost more than
a small model does. It checks its arguments, releases the GIL and runs the frame's steps.
"""

import ctypes
import os
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from neurun.plugin import aligned_empty
from neurun_cpu.codegen.jit import MachineCode
from neurun_cpu.codegen.value import Value
from neurun_cpu.native.pool import POOL_BYTES, Pool, pool_routines
from neurun_cpu.native.records import Base, Border, Frame, Step
from neurun_cpu.native.words import WORD, Routine, python_api

READ_FLAGS = 0x38 | 0x04  # PyBUF_C_CONTIGUOUS | PyBUF_FORMAT
WRITE_FLAGS = READ_FLAGS | 0x01  # PyBUF_WRITABLE
VIEW_BYTES = 10 * WORD  # sizeof(Py_buffer)
_METH_FASTCALL = 0x80


class _PyBuffer(IntEnum):
    ADDRESS = 0
    READONLY_AND_RANK = 4  # two C ints
    FORMAT = 5
    SHAPE = 6


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def entry_point(frame: int, owner: object) -> Callable[..., bool]:
    """`call(*inputs, *outputs)`, which is False if a kernel complains, or an argument is not exact.

    It keeps `owner` alive, and must not be called again while it runs.
    """
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = signature(python_api("PyCFunction_NewEx"))
    call: Callable[..., bool] = new_function(
        ctypes.addressof(method_definition()), (frame, owner), None
    )
    return call


@cache
def method_definition() -> Any:
    """Compiles the runtime, once for the process."""
    pool = aligned_empty((POOL_BYTES,))
    pool.fill(0)
    if hasattr(os, "register_at_fork"):  # a child has no workers, and starts its own
        os.register_at_fork(after_in_child=lambda: pool.fill(0))
    routines = {
        "entry": _entry(pool.ctypes.data),
        "open_border": _open_border(),
        "close_borders": _close_borders(),
    }
    code = MachineCode(routines | pool_routines(pool.ctypes.data))
    definition = _MethodDef(b"run_region", code.addresses["entry"], _METH_FASTCALL, None)
    # Never freed: workers are still in this code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((pool, code, definition)))
    return definition


def _entry(pool: int) -> Routine:
    """entry(self, arguments, count), where self is a tuple that starts with the frame's address."""
    f = Routine(3)
    self, arguments, count = f.inputs
    frame = f.call(python_api("PyLong_AsVoidPtr"), f.call(python_api("PyTuple_GetItem"), self, 0))
    with f.when(~count.equals(f.get(frame, Frame.BORDER_COUNT))):
        _give_bool(f, False)
    for i in f.range(0, count):
        with f.when(f.call("open_border", frame, i, f.get(arguments, i)).equals(0)):
            f.call("close_borders", frame, i)
            _give_bool(f, False)

    complaints = f.get(f.get(frame, Frame.BASES), Base.COMPLAINTS)
    for i in f.range(0, f.get(frame, Frame.COMPLAINT_COUNT)):
        f.set(complaints, i, 0)
    workers = f.call("borrow_workers", f.get(frame, Frame.THREADS) - 1)
    python_thread = f.call(python_api("PyEval_SaveThread"))
    for i in f.range(0, f.get(frame, Frame.STEP_COUNT)):
        step = f.get(frame, Frame.STEPS) + i * (len(Step) * WORD)
        f.call("run_step", step, f.get(frame, Frame.BASES), workers)
    with f.when(workers > 0):
        f.release(pool, Pool.LENT, 0)
    f.call(python_api("PyEval_RestoreThread"), python_thread)
    f.call("close_borders", frame, count)
    for i in f.range(0, f.get(frame, Frame.COMPLAINT_COUNT)):
        with f.when(~f.get(complaints, i).equals(0)):
            _give_bool(f, False)
    _give_bool(f, True)
    return f


def _open_border() -> Routine:
    """open_border(frame, position, object) records the object's address, or returns 0."""
    f = Routine(3)
    frame, position, argument = f.inputs
    border = f.get(frame, Frame.BORDERS) + position * (len(Border) * WORD)
    view = f.get(frame, Frame.VIEWS) + position * VIEW_BYTES
    status = f.call(
        python_api("PyObject_GetBuffer"), argument, view, f.get(border, Border.FLAGS), returns="i32"
    )
    with f.when(~status.equals(0)):
        f.call(python_api("PyErr_Clear"))
        f.give(0)

    def require(condition: Value) -> None:
        with f.when(~condition):
            f.call(python_api("PyBuffer_Release"), view)
            f.give(0)

    rank = f.get(border, Border.RANK)
    given_rank = (f.pointer(view, _PyBuffer.READONLY_AND_RANK).view(np.int32) + 1).load()
    require(given_rank.astype(np.int64).equals(rank.value))
    for axis in f.range(0, rank):
        require(
            f.get(f.get(view, _PyBuffer.SHAPE), axis).equals(
                f.get(f.get(border, Border.SHAPE), axis)
            )
        )
    letter_and_end = f.pointer(f.get(view, _PyBuffer.FORMAT)).view(np.uint16).load()
    require(letter_and_end.astype(np.int64).equals(f.get(border, Border.FORMAT).value))
    f.set(f.get(frame, Frame.BASES), position + Base.FIRST_BORDER, f.get(view, _PyBuffer.ADDRESS))
    f.give(1)
    return f


def _close_borders() -> Routine:
    """close_borders(frame, count)"""
    f = Routine(2)
    frame, count = f.inputs
    for i in f.range(0, count):
        f.call(python_api("PyBuffer_Release"), f.get(frame, Frame.VIEWS) + i * VIEW_BYTES)
    f.give(0)
    return f


def _give_bool(f: Routine, result: bool) -> None:
    f.give(f.call(python_api("PyBool_FromLong"), int(result)))
