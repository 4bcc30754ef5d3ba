"""Writes .circle files, with ONE's own schema classes for whatever .tflite lacks."""

from importlib import import_module

import numpy as np

import neurun
from support.network import Network
from support.oracle import assert_close


def schema(name, version="v0_10"):
    """An enum, or with a final T the class of a table."""
    return getattr(import_module(f"circle_schema.{version}.circle.{name.removesuffix('T')}"), name)


def table(name, version="v0_10", /, **fields):
    result = schema(f"{name}T", version)()
    assert set(fields) <= set(vars(result))
    vars(result).update(fields)
    return result


def relabelled(model):
    """A file with only what both formats have is valid in either."""
    return model[:4] + b"CIR0" + model[8:]


def converted(original, name, version="v0_10", /, **fields):
    """One of LiteRT's tables as circle's, with `fields` changed."""
    result = table(name, version, **fields)
    vars(result).update(vars(original) | fields)
    return result


class CircleNetwork(Network):
    def own(self, builtin, inputs, output, options=None, **fields):
        """Like `op`, for the ops that only circle has."""
        self.op("CUSTOM", inputs, output)
        code, operator = self.model.operatorCodes[-1], self.graph.operators[-1]
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema("BuiltinOperator"), builtin)
        if options:
            operator.builtinOptionsType = getattr(schema("BuiltinOptions"), options)
            operator.builtinOptions = table(options, **fields)
        return output

    def change(self, tensor, **fields):
        tensors = self.graph.tensors
        tensors[tensor.index] = converted(tensors[tensor.index], "Tensor", **fields)
        return tensor

    def stored(self, raw, type, shape, **quantization):
        """A constant with these bytes."""
        tensor = self.constant(np.frombuffer(raw, np.uint8), **quantization)
        return self.change(tensor, type=getattr(schema("TensorType"), type), shape=list(shape))

    def finish(self, *outputs):
        return relabelled(super().finish(*outputs))


def assert_gives(model, feed, *expected, steps=0):
    for backend in ["reference", "cpu"]:
        assert_close(neurun.load(model, backends=backend, threads=1).run(*feed), expected, steps)
