"""Ops on sentences."""

import numpy as np

from neurun.ir import STRING, Array, NodeOf, ops
from neurun_cpu.reference.registry import STRINGS, implements


@implements(ops.SkipGram, types=STRINGS)
def skip_gram(node: NodeOf[ops.SkipGram], sentences: Array) -> Array:
    op, words = node.op, sentences.flat[0].split()
    if not 0 < op.ngram_size <= len(words):
        return np.empty(0, STRING)
    longest: list[tuple[int, ...]] = [(first,) for first in range(len(words))]
    shorter = []
    for _ in range(op.ngram_size - 1):
        if op.include_all_ngrams:
            shorter += longest
        longest = [
            (*gram, following)
            for gram in longest
            for following in range(gram[-1] + 1, min(gram[-1] + op.max_skip_size + 2, len(words)))
        ]
    # Each run comes after those that continue it.
    grams = sorted(longest + shorter, key=lambda gram: (*gram, len(words)))
    return np.array([b" ".join(words[i] for i in gram) for gram in grams], STRING)
