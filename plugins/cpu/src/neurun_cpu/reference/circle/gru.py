"""The gated recurrent unit."""

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.registry import FLOAT32, implements


@implements(ops.GRU, types=FLOAT32)
def gru(node: NodeOf[ops.GRU], *inputs: Array) -> Array:
    def gates(x: Array, position: int) -> list[Array]:
        sums = x @ inputs[position].T
        if node.optional_input(position + 1):
            sums += inputs[position + 1].ravel()
        return np.split(sums, 3, axis=-1)

    for_data, for_state = node.op.weight_positions(node)
    data, state = inputs[0], inputs[5]
    states = np.empty((len(data), *state.shape), state.dtype)
    for step, (update, reset, candidate) in enumerate(zip(*gates(data, for_data), strict=True)):
        recurrent_update, recurrent_reset, recurrent_candidate = gates(state, for_state)
        kept = _logistic(update + recurrent_update)
        fresh = np.tanh(candidate + _logistic(reset + recurrent_reset) * recurrent_candidate)
        states[step] = state = kept * state + (1 - kept) * fresh
    return states if node.op.return_sequences else state[None]


def _logistic(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))  # which cannot overflow
