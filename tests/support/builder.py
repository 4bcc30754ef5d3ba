"""Writes small .tflite files with LiteRT's own schema classes."""

import copy
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
ACTIVATIONS = {
    name: getattr(schema.ActivationFunctionType, name)
    for name in ("NONE", "RELU", "RELU_N1_TO_1", "RELU6")
}


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple
    dtype: np.dtype
    scale: object = None
    zero_point: int = 0
    type: int = 0  # the schema's


def string_buffer(array):
    strings = array.ravel().tolist()
    offsets = 4 * (len(strings) + 2) + np.cumsum([0, *map(len, strings)])
    return np.array([len(strings), *offsets], np.int32).tobytes() + b"".join(strings)


class ModelBuilder:
    def __init__(self):
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = []
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self._start_graph()

    def _start_graph(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.inputs = []

    def subgraph(self):
        """A builder for another graph of the same file."""
        other = copy.copy(self)
        other._start_graph()
        return other

    def returns(self, *outputs):
        """Ends a subgraph, and gives its index."""
        self.graph.outputs = [x.index for x in outputs]
        return self.index

    def tensor(self, shape, dtype="float32", scale=None, zero_point=0, axis=0, name=None, **fields):
        """`dtype` is object for strings. `fields` are members of the schema's tensor."""
        index, dtype = len(self.graph.tensors), np.dtype(dtype)
        tensor = schema.TensorT()
        tensor.name, tensor.shape = name or f"t{index}", list(shape)
        tensor.type = getattr(
            schema.TensorType, "STRING" if dtype.kind == "O" else dtype.name.upper()
        )
        assert set(fields) <= set(vars(tensor))
        vars(tensor).update({"hasRank": True, **fields})
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.ravel(scale).tolist()
            tensor.quantization.zeroPoint = [zero_point] * np.size(scale)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return Tensor(index, tuple(shape), dtype, scale, zero_point, tensor.type)

    def like(self, tensor, shape=None, **options):
        shape = tensor.shape if shape is None else shape
        return self.tensor(shape, tensor.dtype, tensor.scale, tensor.zero_point, **options)

    def input(self, *args, **options):
        self.inputs.append(self.tensor(*args, **options))
        self.graph.inputs.append(self.inputs[-1].index)
        return self.inputs[-1]

    def constant(self, array, dtype=None, **quantization):
        array = np.asarray(array, dtype)
        tensor = self.tensor(array.shape, array.dtype, **quantization)
        buffer = schema.BufferT()
        raw = string_buffer(array) if array.dtype.kind == "O" else array.tobytes()
        buffer.data = np.frombuffer(raw, np.uint8)
        self.graph.tensors[tensor.index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return tensor

    def op(self, builtin, inputs, outputs, options=None, intermediates=(), **fields):
        """`options` names the options table, and `fields` are its members."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, builtin)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if builtin == "BROADCAST_TO" else 1  # LiteRT has no version 1 of it
        operator = schema.OperatorT()
        operator.intermediates = [x.index for x in intermediates]
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [-1 if x is None else x.index for x in inputs]
        operator.outputs = [x.index for x in (outputs if isinstance(outputs, list) else [outputs])]
        if options:
            table = getattr(schema, f"{options}T")()
            assert set(fields) <= set(vars(table))
            vars(table).update(fields)
            union = "" if hasattr(schema.BuiltinOptions, options) else "2"
            tag = getattr(getattr(schema, f"BuiltinOptions{union}"), options)
            setattr(operator, f"builtinOptions{union}Type", tag)
            setattr(operator, f"builtinOptions{union}", table)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs

    def custom(self, id, inputs, outputs, userdata=b""):
        self.op("CUSTOM", inputs, outputs)
        self.model.operatorCodes[-1].customCode = id
        self.graph.operators[-1].customOptions = list(userdata)
        return outputs

    def signature(self, inputs, outputs, key="serving_default"):
        def entries(tensors):
            return [schema.TensorMapT(name, x.index) for name, x in tensors.items()]

        signature = schema.SignatureDefT(entries(inputs), entries(outputs), key, self.index)
        self.model.signatureDefs = [*(self.model.signatureDefs or []), signature]

    def finish(self, *outputs):
        """The file. Without arguments, it keeps the outputs that the graph has."""
        self.graph.outputs = [x.index for x in outputs] or self.graph.outputs
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
