"""Counter-based generators: Philox 4x32-10 and Threefry 2x32-20 (Salmon et al., 2011).

A state is uint64 [key, counter, ...]. Each value of the counter gives one block of words.
"""

import numpy as np

from neurun.ir import Array

_WORD = 2**32 - 1


def philox(state: Array, count: int) -> tuple[Array, Array]:
    """`count` uint32 words, and the next state. A state of two reuses its key as a third."""
    counters, upper = _counters(state, count, 4), int(state[2 % len(state)])
    a, b = counters & _WORD, counters >> 32
    c, d = (np.full_like(a, half) for half in _halves(upper))
    low, high = _halves(int(state[0]))
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (q >> 32) ^ b ^ low, q & _WORD, (p >> 32) ^ d ^ high, p & _WORD
        low, high = (low + 0x9E3779B9) & _WORD, (high + 0xBB67AE85) & _WORD
    return np.stack([a, b, c, d], 1).astype(np.uint32).ravel()[:count], advanced(state, len(a))


def threefry(state: Array, count: int) -> tuple[Array, Array]:
    """`count` uint32 words, and the next state."""
    counters, (low, high) = _counters(state, count, 2), _halves(int(state[0]))
    keys = low, high, low ^ high ^ 0x1BD11BDA
    a: Array = counters.astype(np.uint32) + low
    b: Array = (counters >> 32).astype(np.uint32) + high
    for group in range(1, 6):
        for bits in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return np.stack([a, b], 1).ravel()[:count], advanced(state, len(a))


def advanced(state: Array, blocks: int) -> Array:
    result = state.copy()
    result[1] = (int(state[1]) + blocks) % 2**64
    return result


def _counters(state: Array, count: int, block: int) -> Array:
    return np.asarray(state[1] + np.arange(-(-count // block), dtype=np.uint64))


def _halves(value: int) -> tuple[int, int]:
    return value & _WORD, value >> 32
