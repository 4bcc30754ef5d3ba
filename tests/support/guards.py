"""Arrays between pages which fault when touched."""

import ctypes
import mmap

import numpy as np

_PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect


def guarded(array, at_start=False):
    """A copy that ends at such a page, or else starts right after one."""
    size = -(-array.nbytes // _PAGE) * _PAGE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * _PAGE), np.uint8)
    for page in (0, _PAGE + size):
        assert _mprotect(ctypes.c_void_p(memory.ctypes.data + page), ctypes.c_size_t(_PAGE), 0) == 0
    start = _PAGE + (0 if at_start else size - array.nbytes)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
