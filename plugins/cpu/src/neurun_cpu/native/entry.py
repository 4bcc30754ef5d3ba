"""The functions that Python calls to run a region.

Each is a builtin made against CPython's stable API, since ctypes alone would cost more than
a small model does. It checks its arguments, releases the GIL and runs the frame's steps.
"""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from neurun.plugin import ByteCache, aligned_empty
from neurun_cpu.codegen.index import Index, Int
from neurun_cpu.codegen.jit import MachineCode, module_text, object_code
from neurun_cpu.native.arrays import array_data, new_array
from neurun_cpu.native.pool import POOL_BYTES, pool_routines
from neurun_cpu.native.records import Base, Border, Frame
from neurun_cpu.native.sequence import Outcome, sequence_routines
from neurun_cpu.native.trials import trial_routines
from neurun_cpu.native.words import WORD, Routine, Symbol, python_api

_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def entry_points(frame: int, owner: object) -> list[Callable[..., Any]]:
    """`call(*inputs, *outputs)`, and `run(kind, inputs)`, which returns a `kind` of tuple.

    Each returns False if a kernel complains, or an argument is not exact. They keep `owner` alive,
    and must not be called while either runs.
    """
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = signature(python_api("PyCFunction_NewEx").address)
    return [new_function(ctypes.addressof(x), (frame, owner), None) for x in _definitions]


_definitions: list[_MethodDef] = []


def start_runtime(cache: ByteCache) -> None:
    """Loads the runtime, once for the process."""
    if _definitions:
        return
    pool = aligned_empty((POOL_BYTES,))
    pool.fill(0)
    if hasattr(os, "register_at_fork"):  # a child has no workers, and starts its own
        os.register_at_fork(after_in_child=lambda: pool.fill(0))
    place = Symbol("neurun_pool", pool.ctypes.data)
    routines = {
        "call": _call(),
        "run": _run(),
        "run_frame": _run_frame(),
        "bind_array": _bind_array(),
        "array_data": array_data(),
        "new_array": new_array(),
    }
    routines |= sequence_routines(place) | pool_routines(place) | trial_routines()
    symbols = dict(symbol for routine in routines.values() for symbol in routine.symbols)
    code = MachineCode(object_code(module_text(routines), (), cache), ["call", "run"], symbols)
    definitions = [_MethodDef(b"run_region", x, _METH_FASTCALL, None) for x in code.addresses]
    # Never freed: workers are still in this code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((pool, code, definitions)))
    _definitions[:] = definitions


def _call() -> Routine:
    """call(self, arguments, count)"""
    f = Routine(3)
    _, arguments, count = f.inputs
    frame = _bound_frame(f, count, Frame.BORDER_COUNT, lambda i: f.get(arguments, i))
    _give_outcome(f, f.call("run_frame", frame))
    return f


def _run() -> Routine:
    """run(self, arguments, count), where the arguments are a type and a tuple."""
    f = Routine(3)
    inputs = f.get(f.inputs[1], 1)
    item = partial(f.call, python_api("PyTuple_GetItem"), inputs)
    frame = _bound_frame(f, f.call(python_api("PyTuple_Size"), inputs), Frame.INPUT_COUNT, item)
    first = f.get(frame, Frame.INPUT_COUNT)
    count = f.get(frame, Frame.BORDER_COUNT) - first
    results = f.call(python_api("PyType_GenericAlloc"), f.get(f.inputs[1]), count)
    with f.when(results.equals(0)):
        f.give(0)
    for i in f.range(0, count):
        array = f.call("new_array", _border(f, frame, first + i))
        with f.when(array.equals(0)):
            f.call(python_api("Py_DecRef"), results)
            f.give(0)
        f.call(python_api("PyTuple_SetItem"), results, i, array)
        f.call("bind_array", frame, first + i, array)
    outcome = f.call("run_frame", frame)
    with f.when(outcome.equals(Outcome.DONE)):
        f.give(results)
    f.call(python_api("Py_DecRef"), results)
    _give_outcome(f, outcome)
    return f


def _bound_frame(f: Routine, count: Index, wanted: Frame, array: Callable[[Int], Index]) -> Index:
    """The routine's `self` is a tuple that starts with the frame's address."""
    address = f.call(python_api("PyTuple_GetItem"), f.inputs[0], 0)
    frame = f.call(python_api("PyLong_AsVoidPtr"), address)
    with f.when(~count.equals(f.get(frame, wanted))):
        _give_outcome(f, Index.of(f, Outcome.DECLINED))
    for i in f.range(0, count):
        with f.when(f.call("bind_array", frame, i, array(i)).equals(0)):
            _give_outcome(f, Index.of(f, Outcome.DECLINED))
    return frame


def _border(f: Routine, frame: Index, position: Int) -> Index:
    return f.get(frame, Frame.BORDERS) + position * (len(Border) * WORD)


def _bind_array() -> Routine:
    """bind_array(frame, position, object) returns 0 if the object does not suit."""
    f = Routine(3)
    frame, position, array = f.inputs
    address = f.call("array_data", _border(f, frame, position), array)
    f.set(f.get(frame, Frame.BASES), position + Base.FIRST_BORDER, address)
    f.give(address)
    return f


def _run_frame() -> Routine:
    """run_frame(frame) returns an outcome."""
    f = Routine(1)
    (frame,) = f.inputs
    bases = f.get(frame, Frame.BASES)
    for i in f.range(0, f.get(frame, Frame.COMPLAINT_COUNT)):
        f.set(f.get(bases, Base.COMPLAINTS), i, 0)

    workers = f.call("borrow_workers", f.call("begin_trial", frame))
    for keeps_gil in f.branches(f.get(frame, Frame.IS_BRIEF) > 0):
        python_thread = 0 if keeps_gil else f.call(python_api("PyEval_SaveThread"))
        outcome = f.call("run_steps", frame, workers, python_thread)
        f.call("end_trial", frame)
        if not keeps_gil:
            f.call(python_api("PyEval_RestoreThread"), python_thread)
        f.give(outcome)
    return f


def _give_outcome(f: Routine, outcome: Index) -> None:
    with f.when(outcome.equals(Outcome.INTERRUPTED)):
        f.give(0)
    f.give(f.call(python_api("PyBool_FromLong"), outcome))
