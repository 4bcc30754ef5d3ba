"""Checks a backend on a Tangle, in a way that lets no rounding error grow from op to op.

First the flat graph runs with every tensor as an output, so that nothing is fused, shared or
skipped. Each op's results are held to `reference`'s for the same inputs, and those to LiteRT's.
Then the real graph must give the same outputs.
"""

import contextlib
import copy
import os
import random
from functools import cache

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import neurun
from neurun.plugin.discovery import Plugins
from support.builder import ModelBuilder, Tensor
from support.guards import guarded
from support.oracle import assert_close, litert
from support.tangle import Tangle

NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items()}
# Given floats, these turn a last bit into a whole step.
_JUMPING = {"ARG_MAX", "ARG_MIN", "CAST", "EQUAL", "GREATER_EQUAL", "LESS", "QUANTIZE", "TOPK_V2"}
_PINNED = [
    "ADD",
    "CONCATENATION",
    "CONV_2D",
    "GATHER",
    "MUL",
    "PAD",
    "QUANTIZE",
    "RESHAPE",
    "SLICE",
]
_plugins = cache(Plugins)  # or finding them for each op would take half the time


def check_tangle(seed, monkeypatch, load, before_run=lambda: None, has_flow=True):
    """`load(model, exposed)` gives a session."""
    monkeypatch.setenv("NEURUN_CACHE_DIR", os.devnull)
    monkeypatch.setattr("neurun.runtime.program.Plugins", _plugins)
    flat, net = (Tangle(seed, is_flat, has_flow) for is_flat in (True, False))
    feeds = [net.feed(), net.feed(odd=True), net.feed()]
    written = [index for op in flat.graph.operators for index in op.outputs]
    tensors = [*flat.inputs, *flat.outputs, *(Tensor(index, (), None) for index in written)]
    exposed = load(flat.finish(*tensors), True)
    indices = [x.index for x in tensors]
    values = [dict(zip(indices, exposed.run(*feed), strict=True)) for feed in feeds]
    for op in flat.graph.operators:
        with noted(f"in {name_of(flat, op)}, which makes tensors {op.outputs} of the flat graph"):
            check_op(flat, op, values[:2])

    session, brittle, misses = load(net.finish(*net.outputs), False), brittle_tensors(flat), set()
    for number, (feed, known) in enumerate(zip(feeds, values, strict=True)):
        results = [guarded(np.zeros_like(known[x.index]), number % 2) for x in flat.outputs]
        before_run()
        session.bind([guarded(array, number % 2) for array in feed], results).run()
        for x, result in zip(flat.outputs, results, strict=True):
            try:
                with noted(f"in tensor {x.index} of the flat graph, for feed {number}"):
                    assert_close([result], [known[x.index]])
            except AssertionError:
                if x.index not in brittle or misses - {number}:
                    raise
                misses.add(number)


def check_mixed(seed, monkeypatch, backends, others):
    """Pins ops to `others`, alike in both graphs: by index for an even seed, and else by kind."""

    def load(model, _):
        chance, parsed = random.Random(seed), schema.Model.GetRootAs(model)
        pins = {"NEURUN_EXECUTOR": chance.choice(["linear", "parallel"])}
        if seed % 2:
            kinds = chance.sample(_PINNED, len(_PINNED) // 3)
            pins |= {f"NEURUN_OP_BACKEND_{kind}": chance.choice(others) for kind in kinds}
        else:
            ops = (i for i in range(parsed.Subgraphs(0).OperatorsLength()) if chance.random() < 0.4)
            pins["NEURUN_OP_BACKEND_MAP"] = ";".join(f"{i}={chance.choice(others)}" for i in ops)
        with monkeypatch.context() as patch:
            for name, value in pins.items():
                patch.setenv(name, value)
            return neurun.load(model, backends=backends, threads=2)

    check_tangle(seed, monkeypatch, load, has_flow=seed % 2)


@contextlib.contextmanager
def noted(note):
    try:
        yield
    except Exception as error:
        raise AssertionError(note) from error


def name_of(net, op):
    return NAMES[net.model.operatorCodes[op.opcodeIndex].builtinCode]


def brittle_tensors(net):
    """Those that a sum in another order may change by a step. One feed in three may do so."""
    found = set()
    for op in net.graph.operators:
        types = {net.graph.tensors[index].type for index in op.inputs if index >= 0}
        jumps = name_of(net, op) in _JUMPING or schema.TensorType.INT8 in types
        if (jumps and schema.TensorType.FLOAT32 in types) or found.intersection(op.inputs):
            found.update(op.outputs)
    return found


def check_op(net, op, values):
    fed = [index for index in dict.fromkeys(op.inputs) if index in values[0]]
    model = alone(net, op, fed)
    reference = neurun.load(model, backends="reference")
    for known in values[: 1 if name_of(net, op) == "RFFT2D" else None]:  # where infinity may be NaN
        feed = [known[index] for index in fed]
        expected = reference.run(*feed)
        assert_close([known[index] for index in op.outputs], expected, steps=1)
        if known is values[0] and all(map(suits_litert, (*feed, *expected))):
            with contextlib.suppress(RuntimeError):  # LiteRT lacks the op in some types
                assert_close(expected, litert(model, *feed))


def suits_litert(array):
    """It cannot return an empty tensor, and overflows when it makes integers of large floats."""
    return array.size and (array.dtype.kind != "f" or np.abs(array).max() < 1000)


def alone(net, op, fed):
    """A file with only that op."""
    part, op, places = ModelBuilder(), copy.copy(op), {-1: -1}
    lists = op.inputs, op.outputs, op.intermediates
    for index in {index for indices in lists for index in indices} - {-1}:
        places[index], tensor = len(part.graph.tensors), copy.copy(net.graph.tensors[index])
        part.graph.tensors.append(tensor)
        if tensor.buffer:
            part.model.buffers.append(net.model.buffers[tensor.buffer])
            tensor.buffer = len(part.model.buffers) - 1
    part.model.operatorCodes, op.opcodeIndex = [net.model.operatorCodes[op.opcodeIndex]], 0
    op.inputs, op.outputs, op.intermediates = ([places[i] for i in indices] for indices in lists)
    part.graph.operators, part.graph.outputs = [op], op.outputs
    part.graph.inputs = [places[index] for index in fed]
    return part.finish()
