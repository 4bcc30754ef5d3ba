"""Recurrent layers with seeded random weights, in each arithmetic."""

import math
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.network import Network

CELL_ACTIVATIONS = ["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]
GATES = ["input", "forget", "cell", "output"]
OPTIONS = {
    "LSTM": "LSTMOptions",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTMOptions",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "BidirectionalSequenceLSTMOptions",
    "RNN": "RNNOptions",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNNOptions",
    "BIDIRECTIONAL_SEQUENCE_RNN": "BidirectionalSequenceRNNOptions",
    "SVDF": "SVDFOptions",
}


class Cell(NamedTuple):
    """The parts that an LSTM has."""

    units: int
    width: int | None = None  # of the projection
    projection_bias: bool = False
    cifg: bool = False
    peepholes: bool = False
    norm: bool = False
    diagonal: tuple = ()  # the gates whose recurrent weights are a vector

    @property
    def output_width(self):
        return self.width or self.units


class RecurrentNetwork(Network):
    """Float data with `weights` of 8 bits is dynamic range."""

    def __init__(self, dtype="float32", weights=None, seed=0):
        super().__init__(dtype, seed)
        self.weight_type = np.dtype(weights or dtype)

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def size(self, high, low=1):
        return int(self.rng.integers(low, high, endpoint=True))

    def any_data(self, rank):
        return self.data(*(self.size(3) for _ in range(rank - 1)), self.size(20))

    def feeds(self, count=3):
        return [self.feed() for _ in range(count)]

    def values(self, shape, spread, dtype, mean=0.0):
        """A constant whose real values are normal, with a scale that spans them."""
        reals = self.rng.normal(mean, spread, shape)
        if np.dtype(dtype).kind == "f":
            return self.constant(reals, dtype)
        stored = np.int8 if dtype == np.uint8 else dtype  # old files mislabel int8
        scale = float(np.float32(np.abs(reals).max() / np.iinfo(stored).max))
        return self.constant(np.round(reals / scale).astype(stored).view(dtype), scale=scale)

    def matrix(self, rows, columns):
        return self.values((rows, columns), 0.8 / math.sqrt(columns), self.weight_type)

    def bias(self, size, *scales):
        """An integer bias has the product of the scales."""
        reals = self.rng.normal(0, 0.5, size)
        if not self.quantized:
            return self.constant(reals, "float32")
        scale = math.prod(scales)
        return self.constant(np.clip(reals / scale, -(2**30), 2**30), "int32", scale=scale)

    def variable(self, shape, dtype="float32", **coding):
        return self.tensor(shape, dtype, isVariable=True, **coding)

    def narrow_coding(self, reach):
        """For int8 values of about -reach to reach."""
        scale = float(np.float32(self.rng.uniform(0.8, 1.2) * reach / 128))
        return {"scale": scale, "zero_point": self.size(20, -20)}

    def recurrent(self, builtin, inputs, outputs, activation="TANH", **fields):
        code = getattr(schema.ActivationFunctionType, activation)
        options = OPTIONS[builtin]
        return self.op(builtin, inputs, outputs, options, fusedActivationFunction=code, **fields)

    def any_cell(self, **fixed):
        width = self.size(12) if self.chance() else None
        parts = {name: self.chance() for name in ("projection_bias", "cifg", "peepholes", "norm")}
        return Cell(self.size(20, 4), width, **parts)._replace(**fixed)

    def any_clips(self):
        return {
            name: self.chance() * self.rng.uniform(0.2, 1.5) for name in ("cellClip", "projClip")
        }

    def per_gate(self, cell, make, names=GATES):
        return [None if cell.cifg and name == "input" else make(name) for name in names]

    def lstm_weights(self, x, cell, hidden_scale=None):
        """The 17 inputs of a direction, and the 4 gains of its normalisation."""

        def recurrent(name):
            if name in cell.diagonal:
                return self.values(cell.units, 0.5, "float32")
            return self.matrix(cell.units, cell.output_width)

        def peephole(_):
            dtype = np.int16 if self.quantized else self.weight_type
            return self.values(cell.units, 0.4, dtype) if cell.peepholes else None

        def gain(_):
            dtype = np.int16 if self.quantized else np.float32
            return self.values(cell.units, 0.3, dtype, mean=1) if cell.norm else None

        def bias(name):
            i = GATES.index(name)
            scales = (gains[i].scale, 2**-10) if cell.norm else (weights[i].scale, x.scale)
            return self.bias(cell.units, *scales)

        weights = self.per_gate(cell, lambda _: self.matrix(cell.units, x.shape[-1]))
        gains = self.per_gate(cell, gain)
        projection = self.matrix(cell.width, cell.units) if cell.width else None
        biased = projection and cell.projection_bias
        return [
            *weights,
            *self.per_gate(cell, recurrent),
            *self.per_gate(cell, peephole, ["input", "forget", "output"]),
            *self.per_gate(cell, bias),
            projection,
            self.bias(cell.width, projection.scale, hidden_scale) if biased else None,
        ], gains

    def lstm(self, x, cell, memory_scale=2**-11, narrow=False, **options):
        """LSTM for rows, and UNIDIRECTIONAL_SEQUENCE_LSTM for sequences. `narrow` is 8x8_8."""
        batch = x.shape[options.get("timeMajor", False)]
        coding, memory, inner, hidden_scale = {}, {}, [], None
        if self.quantized:
            coding, memory = self.narrow_coding(1.5), {"dtype": "int16", "scale": memory_scale}
            hidden = self.narrow_coding(0.8) if cell.width else coding
            sums = [{"scale": self.rng.uniform(1, 8) / 2**13} for _ in GATES]
            if narrow:
                inner = [c for s in sums for c in (s, self.narrow_coding(4), self.narrow_coding(1))]
            else:
                inner = [*(sums if cell.norm else [{}] * 4), hidden]
            hidden_scale = 2**-15 if narrow else hidden["scale"]
        weights, gains = self.lstm_weights(x, cell, hidden_scale)
        state = [
            self.variable((batch, cell.output_width), self.dtype, **coding),
            self.variable((batch, cell.units), **memory),
        ]
        return self.recurrent(
            "LSTM" if len(x.shape) == 2 else "UNIDIRECTIONAL_SEQUENCE_LSTM",
            [x, *weights, *state, *(gains if cell.norm or self.chance() else [])],
            self.like(state[0], (*x.shape[:-1], cell.output_width)),
            intermediates=[self.tensor([0], "int16", **c) for c in inner],
            **options,
        )

    def basic_lstm(self, x):
        (batch, depth), units = x.shape, self.size(20)
        if self.quantized:
            weights, bias = self.parameters(x, (4 * units, depth + units), 0)
            memory, sums = ({"dtype": "int16", "scale": scale} for scale in (2**-11, 2**-12))
        else:
            weights, bias = self.matrix(4 * units, depth + units), self.bias(4 * units)
            memory = sums = {}
        last, cell = (
            self.like(x, (batch, units), isVariable=True),
            self.variable((batch, units), **memory),
        )
        outputs = [self.like(last), self.like(cell), self.like(x, (batch, depth + units))]
        outputs.append(self.tensor((batch, 4 * units), **sums))
        kernel = schema.LSTMKernelType.BASIC
        return self.recurrent("LSTM", [x, last, weights, bias, cell], outputs, kernelType=kernel)

    def svdf(self, x, memory="int16", **options):
        (batch, depth), units, rank, span = x.shape, self.size(8), self.size(3), self.size(5)
        coding = {}
        if self.quantized:  # an 8-bit state gets a range that it never leaves
            coding = (
                self.narrow_coding(20)
                if memory == "int8"
                else {"scale": self.rng.uniform(1, 2) / 2**12}
            )
        features = self.matrix(units * rank, depth)
        times = (
            self.values((units * rank, span), 0.3, memory)
            if coding
            else self.matrix(units * rank, span)
        )
        state = self.variable(
            (batch, units * rank * span), memory if coding else "float32", **coding
        )
        bias = self.bias(units, times.scale, state.scale) if self.chance(0.7) else None
        inputs = [x, features, times, bias, state]
        return self.recurrent("SVDF", inputs, self.result((batch, units)), rank=rank, **options)

    def rnn_inputs(self, x, units, batch):
        weights = [self.matrix(units, x.shape[-1]), self.matrix(units, units), self.bias(units)]
        return [*weights, self.variable((batch, units))]

    def rnn(self, x, units, **options):
        inputs = [x, *self.rnn_inputs(x, units, x.shape[options.get("timeMajor", False)])]
        builtin = "RNN" if len(x.shape) == 2 else "UNIDIRECTIONAL_SEQUENCE_RNN"
        return self.recurrent(builtin, inputs, self.result((*x.shape[:-1], units)), **options)

    def bidirectional_rnn(self, x, aux, cross_linked, **options):
        batch, widths = x.shape[options["timeMajor"]], [self.size(12), self.size(12)]
        inputs = [tensor for units in widths for tensor in self.rnn_inputs(x, units, batch)]
        links = [self.matrix(units, aux.shape[-1]) if cross_linked else None for units in widths]
        return self._two_way("RNN", [x, *inputs, aux, *links], widths, **options)

    def bidirectional_lstm(self, x, aux, cross_linked, **options):
        first = self.any_cell(norm=False)
        cells = [first, self.any_cell(norm=False, units=first.units, width=first.width)]
        batch, weights, state, links = x.shape[options["timeMajor"]], [], [], []
        for cell in cells:
            weights += self.lstm_weights(x, cell)[0]
            state += [self.variable((batch, size)) for size in (cell.output_width, cell.units)]
            for needed in self.per_gate(cell, lambda _: cross_linked):
                links.append(self.matrix(cell.units, aux.shape[-1]) if needed else None)
        inputs, widths = [x, *weights, *state, aux, *links], [cell.output_width for cell in cells]
        return self._two_way("LSTM", inputs, widths, **options, **self.any_clips())

    def _two_way(self, kind, inputs, widths, **options):
        widths = [sum(widths)] if options["mergeOutputs"] else widths
        outputs = [self.result((*inputs[0].shape[:-1], width)) for width in widths]
        return self.recurrent(f"BIDIRECTIONAL_SEQUENCE_{kind}", inputs, outputs, **options)
