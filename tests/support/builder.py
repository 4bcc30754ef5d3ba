"""Writes small .tflite files with LiteRT's own schema classes."""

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


class ModelBuilder:
    def __init__(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.inputs = []

    def tensor(self, shape, dtype="float32", scale=None, zero_point=0, axis=0, name=None):
        index, dtype = len(self.graph.tensors), np.dtype(dtype)
        tensor = schema.TensorT()
        tensor.name, tensor.shape = name or f"t{index}", list(shape)
        tensor.type = getattr(schema.TensorType, dtype.name.upper())
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.ravel(scale).tolist()
            tensor.quantization.zeroPoint = [zero_point] * np.size(scale)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return Tensor(index, tuple(shape), dtype, scale, zero_point)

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
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        self.graph.tensors[tensor.index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return tensor

    def op(self, builtin, inputs, outputs, options=None, **fields):
        """`options` names the options table, and `fields` are its members."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, builtin)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [-1 if x is None else x.index for x in inputs]
        operator.outputs = [x.index for x in (outputs if isinstance(outputs, list) else [outputs])]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            assert set(fields) <= set(vars(operator.builtinOptions))
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs

    def custom(self, id, inputs, outputs, userdata=b""):
        self.op("CUSTOM", inputs, outputs)
        self.model.operatorCodes[-1].customCode = id
        self.graph.operators[-1].customOptions = list(userdata)
        return outputs

    def signature(self, inputs, outputs):
        def entries(tensors):
            return [schema.TensorMapT(name, x.index) for name, x in tensors.items()]

        self.model.signatureDefs = [
            schema.SignatureDefT(entries(inputs), entries(outputs), "serving_default")
        ]

    def finish(self, *outputs):
        """The file. Without arguments, it keeps the outputs that the graph has."""
        self.graph.outputs = [x.index for x in outputs] or self.graph.outputs
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
