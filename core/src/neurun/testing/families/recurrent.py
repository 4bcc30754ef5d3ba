"""Ops that carry state from step to step."""

from collections.abc import Callable

import numpy as np

from neurun.ir import Operand, Quantization, ops
from neurun.testing.draw import Draw, Options
from neurun.testing.families.registry import draws
from neurun.testing.values import between, normal

_TYPES = ("float32", "float16", "hybrid", "qint8", "quint8")
# SIGN_BIT is left out: a threshold in a loop would turn a rounding into a wrong result.
_ACTIVATIONS = [x for x in ops.CellActivation if x is not ops.CellActivation.SIGN_BIT]


def _matrix(d: Draw, *shape: int, type: str = "qint8") -> Operand:
    spread = 0.7 * shape[-1] ** -0.5
    if not (d.quantized or d.hybrid):
        return d.constant(shape, values=normal(spread))
    most = 127 if type == "qint8" else 2**15 - 1
    return d.constant(shape, d.like(type, 2 * spread, centred=True), between(-most, most))


def _bias(d: Draw, size: int, *factors: Operand) -> Operand:
    """An integer one is in the units of the product of `factors`."""
    if not d.quantized:
        return d.constant([size], values=normal(0.5))
    scale = float(np.prod([factor.quantization.scale for factor in factors]))
    return d.constant([size], d.coded("qint32", scale), normal(0.5 / scale))


def _state(d: Draw, batch: int, size: int, like: Operand | None = None) -> Operand:
    like = like or d.like(reach=1.5)
    return d.graph.variable((batch, size), like.dtype, like.info.quantization)


def _sequence(d: Draw) -> tuple[Operand, int, Options]:
    """The data, its batch size, and the options that all swept ops have."""
    options = {
        "fused_activation_function": d.pick(ops.CellActivation.TANH, d.pick(*_ACTIVATIONS)),
        "asymmetric_quantize_inputs": d.hybrid and d.flag(),
    }
    batch = d.batch()
    shape = [batch, d.size(17)]
    if d.op.data_rank == 3:
        options["time_major"] = time_major = d.flag()
        shape.insert(not time_major, d.size(4))
    return d.data(shape, values=None if d.quantized else normal()), batch, options


def _both_ways(d: Draw, inputs: list[Operand | None], options: Options) -> tuple[Operand, ...]:
    merges = d.flag()
    return d.apply_many(*inputs, like=[d.like()] * (2 - merges), merge_outputs=merges, **options)


def _rnn_cell(d: Draw, x: Operand, batch: int, units: int) -> list[Operand]:
    weights = _matrix(d, units, x.shape[-1]), _matrix(d, units, units)
    return [*weights, _bias(d, units, x, weights[0]), _state(d, batch, units)]


@draws(ops.RNN, ops.UnidirectionalSequenceRNN, types=_TYPES)
def rnn(d: Draw) -> Operand:
    x, batch, options = _sequence(d)
    return d.apply(x, *_rnn_cell(d, x, batch, d.size(17)), **options)


@draws(ops.BidirectionalSequenceRNN, types=_TYPES)
def bidirectional_rnn(d: Draw) -> tuple[Operand, ...]:
    (x, batch, options), widths = _sequence(d), [d.size(9), d.size(9)]
    inputs: list[Operand | None] = [x]
    for units in widths:
        inputs += _rnn_cell(d, x, batch, units)
    if d.flag():
        inputs += [d.input(x.shape, x), *(_matrix(d, units, x.shape[-1]) for units in widths)]
    return _both_ways(d, inputs, options)


class _LSTMCell:
    """One direction's weights and state, with a seeded choice of the optional parts."""

    def __init__(self, d: Draw, x: Operand, batch: int, may_normalize: bool) -> None:
        units, projects, has_peepholes = d.size(12), d.flag(), d.flag()
        self.has_input_gate, width = d.flag(), d.size(9) if projects else units
        output = _state(d, batch, width)
        memory = d.coded("qint16", 2.0 ** -d.integer(10, 13)) if d.quantized else None
        self.state = [output, _state(d, batch, units, memory)]
        self.hidden = d.like(reach=1) if projects else output
        wide = "qint16" if d.quantized else "qint8"

        gain = d.coded("qint16", 2**-14) if d.quantized else d.like()
        gains = normal(2**11, 2**14) if d.quantized else normal(0.2, 1)
        normalizes = may_normalize and units > 3 and d.flag()  # few values have no sound variance
        self.norms = self._per_gate(lambda: d.constant([units], gain, gains)) if normalizes else []

        weights = self._per_gate(lambda: _matrix(d, units, x.shape[-1]))
        factors = [gain, d.coded(d.type, 2**-10)] if normalizes else [x, weights[-1] or x]
        peepholes = self._per_gate(lambda: _matrix(d, units, type=wide) if has_peepholes else None)
        projection = _matrix(d, width, units) if projects else None
        self.parameters = [
            *weights,
            *self._per_gate(lambda: _matrix(d, units, width)),
            *peepholes[:3],
            *self._per_gate(lambda: _bias(d, units, *factors)),
            projection,
            _bias(d, width, projection, self.hidden) if projection and d.flag() else None,
        ]

    def _per_gate(self, make: Callable[[], Operand | None]) -> list[Operand | None]:
        return [make() if self.has_input_gate else None, make(), make(), make()]


def _clips(d: Draw) -> dict[str, float]:
    return {name: d.pick(0, d.real(0.3, 1.5)) for name in ("cell_clip", "proj_clip")}


@draws(ops.LSTM, ops.UnidirectionalSequenceLSTM, types=_TYPES)
def lstm(d: Draw) -> Operand:
    x, batch, options = _sequence(d)
    cell = _LSTMCell(d, x, batch, may_normalize=True)
    if d.quantized:
        sums = [Quantization.of(2**-11)] * 4
        options["intermediates"] = (*sums, cell.hidden.quantization)
        options["fused_activation_function"] = ops.CellActivation.TANH
    inputs = x, *cell.parameters, *cell.state, *cell.norms
    return d.apply(*inputs, like=cell.state[0], **options, **_clips(d))


@draws(ops.BidirectionalSequenceLSTM, types=_TYPES)
def bidirectional_lstm(d: Draw) -> tuple[Operand, ...]:
    x, batch, options = _sequence(d)
    forward, backward = (_LSTMCell(d, x, batch, may_normalize=False) for _ in range(2))
    inputs = [x, *forward.parameters, *backward.parameters, *forward.state, *backward.state]
    if d.flag():
        gates = forward.parameters[:4] + backward.parameters[:4]
        inputs += [d.input(x.shape, x), *(gate and _matrix(d, *gate.shape) for gate in gates)]
    return _both_ways(d, inputs, options | _clips(d))


@draws(ops.BasicLSTM, types=_TYPES)
def basic_lstm(d: Draw) -> tuple[Operand, ...]:
    batch, depth, units = d.batch(), d.size(17), d.size(9)
    x = d.data((batch, depth), d.coded(d.type, 2**-7, 128 * (d.type == "quint8")))
    shape, wide = (4 * units, depth + units), "qint16" if d.quantized else d.type
    weights = d.constant(shape, d.like(reach=0.5)) if d.quantized else _matrix(d, *shape)
    output, memory = _state(d, batch, units, x), _state(d, batch, units, d.coded(wide, 2**-11))
    inputs = x, output, weights, _bias(d, 4 * units, x, weights), memory
    return d.apply_many(*inputs, like=[x, memory, x, d.coded(wide, 2**-12)])


@draws(ops.SVDF, types=_TYPES)
def svdf(d: Draw) -> Operand:
    x, units, rank, span = d.data((d.batch(), d.size(17))), d.size(9), d.size(3), d.size(5)
    wide = "qint16" if d.quantized else "qint8"
    features = _matrix(d, units * rank, x.shape[1])
    times = _matrix(d, units * rank, span, type=wide)
    state = _state(d, x.shape[0], times.info.size, d.like(wide, 8) if d.quantized else None)
    bias = _bias(d, units, times, state) if d.flag(0.7) else None
    options = {
        "fused_activation_function": d.pick(*_ACTIVATIONS[: 2 if d.quantized else None]),
        "asymmetric_quantize_inputs": d.hybrid and d.flag(),
    }
    return d.apply(x, features, times, bias, state, like=d.like(), rank=rank, **options)


@draws(ops.GRU, types=["float32"])
def gru(d: Draw) -> Operand:
    x, units = d.data((d.size(4), d.batch(), d.size(17))), d.size(9)
    parameters: list[Operand | None] = []
    for width in (x.shape[2], units):
        parameters += [_matrix(d, 3 * units, width), _bias(d, 3 * units) if d.flag(0.7) else None]
    state = d.either()((x.shape[1], units), values=normal(0.5))
    return d.apply(x, *parameters, state, return_sequences=d.flag())
