"""Random numbers, made from the generators' words in the same way as in LiteRT."""

import os

import numpy as np

from neurun import InputError
from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.misc.generators import advanced, philox, threefry
from neurun_cpu.reference.registry import FLOAT32, implements

_SHAPES = {"int32", "int64"}


@implements(ops.RandomUniform, types=_SHAPES)
def random_uniform(node: NodeOf[ops.Random], _: Array, state: Array) -> tuple[Array, Array]:
    output = node.outputs[0].info
    words, state = _drawn(node, state, output.size)
    return _fractions(words).reshape(output.shape), state


@implements(ops.RandomStandardNormal, types=_SHAPES)
def random_normal(node: NodeOf[ops.Random], _: Array, state: Array) -> tuple[Array, Array]:
    """By the Box-Muller transform."""
    output = node.outputs[0].info
    words, state = _drawn(node, state, output.size + output.size % 2)
    radii = np.sqrt(-2 * np.log(np.maximum(_fractions(words[::2]), 1e-7)))
    angles = (2 * np.pi * _fractions(words[1::2]).astype(np.float64)).astype(np.float32)
    pairs = np.stack([np.sin(angles) * radii, np.cos(angles) * radii], 1)
    return pairs.ravel()[: output.size].reshape(output.shape), state


@implements(ops.Multinomial, types=FLOAT32)
def multinomial(
    node: NodeOf[ops.Random], logits: Array, _: Array, state: Array
) -> tuple[Array, Array]:
    """A class whose logit is not finite is never drawn."""
    output = node.outputs[0].info
    batch, count = output.shape
    finite = np.where(np.isfinite(logits), logits.astype(np.float64), -np.inf)
    peaks = finite.max(1, keepdims=True)
    if np.isinf(peaks).any():
        raise InputError(f"row {peaks.argmin()} of its logits has no finite value")
    totals = np.exp(finite - peaks).cumsum(1)
    words = _drawn(node, state, 2 * output.size)[0].astype(np.uint64)
    fractions = ((words[::2] & 0xFFFFF) << 32 | words[1::2]) / 2**52
    targets = fractions.reshape(output.shape) * totals[:, -1:]
    classes = np.empty(output.shape, output.dtype)
    for row in range(batch):
        classes[row] = np.searchsorted(totals[row], targets[row], side="right")
    # The format sets aside far more of the sequence than a run uses.
    return classes, advanced(state, batch * -(-count // 4) * 2048)


@implements(ops.StablehloRngBitGenerator, types={"uint64"})
def random_bits(node: NodeOf[ops.StablehloRngBitGenerator], state: Array) -> tuple[Array, Array]:
    generate = threefry if node.op.algorithm is ops.RngAlgorithm.THREEFRY else philox
    bits = node.outputs[1].info
    words, state = generate(state, bits.nbytes // 4)
    return state, words.view(bits.dtype).reshape(bits.shape)


def _drawn(node: NodeOf[ops.Random], state: Array, count: int) -> tuple[Array, Array]:
    """Entropy is taken at each run, so that clones and forks do not repeat each other."""
    if node.op.seed == node.op.seed2 == 0:
        return philox(np.frombuffer(os.urandom(24), np.uint64), count)[0], state
    return philox(state, count)


def _fractions(words: Array) -> Array:
    return np.asarray((words & 0x7FFFFF).astype(np.float32) / 2**23)
