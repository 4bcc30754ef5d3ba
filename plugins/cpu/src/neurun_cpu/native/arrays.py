"""Checks and makes arrays through NumPy's C structures and functions, which its ABI fixes.

The buffer protocol, or a call from Python, would cost more than a small model does.
"""

import ctypes
from enum import IntEnum
from importlib import import_module

import numpy as np

from neurun_cpu.codegen.index import Index
from neurun_cpu.codegen.value import Value
from neurun_cpu.native.records import Border
from neurun_cpu.native.words import WORD, Routine, Symbol, python_api

READ_FLAGS = 0x0001  # NPY_ARRAY_C_CONTIGUOUS; kernels take any alignment
WRITE_FLAGS = READ_FLAGS | 0x0400  # NPY_ARRAY_WRITEABLE
_EMPTY = 184  # the place of PyArray_Empty in the table of functions
_HEADER = object.__basicsize__  # PyObject_HEAD, whose last word is the type
_TYPE_LETTER, _BYTE_ORDER = WORD + 1, WORD + 2  # bytes after the header of a PyArray_Descr


class _Array(IntEnum):
    """The words after the header of a PyArrayObject."""

    TYPE = -1
    DATA = 0
    RANK = 1  # a C int
    SHAPE = 2
    DESCRIPTOR = 5
    FLAGS = 6  # a C int


def array_data() -> Routine:
    """array_data(border, object) returns the array's address, or 0 if it does not suit."""
    f = Routine(2)
    border, fields = f.inputs[0], f.inputs[1] + _HEADER

    def require(condition: Value) -> None:
        with f.when(~condition):
            f.give(0)

    def narrow(address: Index, dtype: type[np.integer]) -> Value:
        return f.pointer(address).view(dtype).load().astype(np.int64)

    require(f.get(fields, _Array.TYPE).equals(f.address(Symbol("neurun_ndarray", id(np.ndarray)))))
    flags, rank = f.get(border, Border.FLAGS).value, f.get(border, Border.RANK)
    require((narrow(fields + _Array.FLAGS * WORD, np.int32) & flags).equals(flags))
    require(narrow(fields + _Array.RANK * WORD, np.int32).equals(rank.value))
    descriptor = f.get(fields, _Array.DESCRIPTOR) + _HEADER
    require(narrow(descriptor + _TYPE_LETTER, np.uint8).equals(f.get(border, Border.TYPE).value))
    require(~narrow(descriptor + _BYTE_ORDER, np.uint8).equals(ord(">")))
    for axis in f.range(0, rank):
        size = f.get(f.get(fields, _Array.SHAPE), axis)
        require(size.equals(f.get(f.get(border, Border.SHAPE), axis)))
    f.give(f.get(fields, _Array.DATA))
    return f


def new_array() -> Routine:
    """new_array(border) returns the object, or 0 with MemoryError raised."""
    signature = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    functions = signature(python_api("PyCapsule_GetPointer").address)(capsule, None)
    f = Routine(1)
    fields = (Border.RANK, Border.SHAPE, Border.DTYPE)
    rank, shape, dtype = (f.get(f.inputs[0], field) for field in fields)
    f.call(python_api("Py_IncRef"), dtype)
    f.give(f.call(Symbol("neurun_PyArray_Empty", functions[_EMPTY]), rank, shape, dtype, 0))
    return f
