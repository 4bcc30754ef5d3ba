"""FarmHash's Fingerprint64, of many keys at once. All arithmetic wraps round in uint64."""

import numpy as np

from neurun.ir import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def fingerprints(keys: Array) -> Array:
    """`keys` is uint8 [count, length], with a length of 4 or more."""
    length = keys.shape[1]
    if length > 64:
        return _long(keys)
    factor = _K2 + 2 * length
    if length < 8:
        return _mixed(length + (_word(keys, 0, 4) << 3), _word(keys, -4, 4), factor)
    first, last = _word(keys, 0), _word(keys, -8)
    if length <= 16:
        first = first + _K2
        u, v = _rotated(last, 37) * factor + first, (_rotated(first, 25) + last) * factor
        return _mixed(u, v, factor)
    first = first * (_K1 if length <= 32 else _K2)
    y, z = _of_four(first, _word(keys, 8), last * factor, _word(keys, -16) * _K2, _K2, factor)
    if length <= 32:
        return z
    y, z = (y + _word(keys, -32)) * factor, (z + _word(keys, -24)) * factor
    return _of_four(_word(keys, 16) * factor, _word(keys, 24), y, z, first, factor)[1]


def _of_four(
    a: Array, b: Array, c: Array, d: Array, salt: Array | int, factor: int
) -> tuple[Array, Array]:
    partial = _rotated(a + b, 43) + _rotated(c, 30) + d
    return partial, _mixed(partial, a + _rotated(b + salt, 18) + c, factor)


def _long(keys: Array) -> Array:
    """Blocks of 64 bytes, of which the last may overlap the one before."""
    count, length = keys.shape
    zero = np.zeros(count, np.uint64)
    y = (zero + 81) * _K1 + 113
    state = [(zero + 81) * _K2 + _word(keys, 0), y, _folded(y * _K2 + 113) * _K2, *[zero] * 4]
    for start in range(0, length - 64, 64):
        state = _absorbed(state, keys[:, start : start + 64], _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    factor = _K1 + ((z & 0xFF) << 1)
    w0 = w0 + (length - 1) % 64
    state = [x, y, z, v0 + w0, v1, v0 + 2 * w0, w1]
    x, y, z, v0, v1, w0, w1 = _absorbed(state, keys[:, -64:], factor, 9)
    return _mixed(_mixed(v0, w0, factor) + _folded(y) * _K0 + z, _mixed(v1, w1, factor) + x, factor)


def _absorbed(state: list[Array], block: Array, factor: Array | int, weight: int) -> list[Array]:
    x, y, z, v0, v1, w0, w1 = state
    words = [_word(block, start) for start in range(0, 64, 8)]
    x = (_rotated(x + y + v0 + words[1], 37) * factor) ^ (w1 * weight)
    y = _rotated(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
    z = _rotated(z + w0, 33) * factor
    v, w = _weak(words[:4], v1 * factor, x + w0), _weak(words[4:], z + w1, y + words[2])
    return [z, y, x, *v, *w]


def _weak(words: list[Array], a: Array, b: Array) -> tuple[Array, Array]:
    first = a + words[0]
    three = first + words[1] + words[2]
    return three + words[3], _rotated(b + first + words[3], 21) + _rotated(three, 44) + first


def _mixed(u: Array, v: Array, factor: Array | int) -> Array:
    return np.asarray(_folded((v ^ _folded((u ^ v) * factor)) * factor) * factor)


def _folded(x: Array) -> Array:
    return np.asarray(x ^ (x >> 47))


def _rotated(x: Array, bits: int) -> Array:
    return np.asarray((x >> bits) | (x << (64 - bits)))


def _word(keys: Array, start: int, size: int = 8) -> Array:
    return keys[:, start:][:, :size].copy().view(f"<u{size}")[:, 0].astype(np.uint64)
