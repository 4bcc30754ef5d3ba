"""Changes to a model that leave it a well-formed flatbuffer, so that they reach the compiler."""

import copy
import math
import pickle
import struct
from contextlib import suppress
from functools import lru_cache

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from neurun.ir.ops import Custom
from support import circle
from support.builder import string_buffer

HOSTILE = "\x1b[2J\x9b\u202e\r\n\"'; */ ../../%s{0}\\\0"
SIZES = [0, 0, 1, 1, 2, 3, 4, 5, 7, 16, 33]
HUGE = [127, 255, 1 << 12, 1 << 16, 1 << 30, 2**31 - 1, -(2**31), -(1 << 16)]
REALS = [0.0, -1.0, 0.5, 1.0, 3.0, 1e-3, 1e3, 1e-12, 1e12, 1e-45, 3e38, math.inf, math.nan]
NUMBER_TYPES = {
    getattr(schema.TensorType, name.upper()): np.dtype(name)
    for name in (
        *("float16", "float32", "float64", "complex64", "complex128", "bool"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
}
_COMMON_TYPES = [code for code, dtype in NUMBER_TYPES.items() if dtype.char in "fbBhil"]

MUTATIONS = []


def mutation(weight):
    return lambda function: MUTATIONS.extend([function] * weight) or function


def mutant(seed, others, rng):
    """The changed file, and the names of the changes. `others` lend their op codes and options."""
    while True:
        model, names = Mutable(seed, others, rng), []
        # A change may find nothing to work on, or give a value that the schema cannot hold.
        with suppress(AttributeError, IndexError, OverflowError, TypeError, ValueError):
            for change in rng.choices(MUTATIONS, k=rng.choice([1, 1, 1, 1, 2, 3])):
                with np.errstate(all="ignore"):
                    change(model)
                names.append(change.__name__)
            return model.packed(), names


def is_whole(data):
    """Some tests damage a file's bytes, which leaves no tables to change."""
    try:
        return bool(pickle.loads(_pickled(data)).subgraphs)
    except (IndexError, TypeError, ValueError, struct.error):
        return False


@lru_cache(maxsize=512)
def _pickled(data):
    root = circle.schema("ModelT") if data[4:8] == b"CIR0" else schema.ModelT
    return pickle.dumps(root.InitFromPackedBuf(data, 0))


class Mutable:
    def __init__(self, data, others, rng):
        self.root, self.identifier = pickle.loads(_pickled(data)), data[4:8]
        self.others, self.rng, self.pick = others, rng, rng.choice
        self.graph = self.pick(self.root.subgraphs)

    def packed(self):
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.root.Pack(builder), self.identifier)
        return bytes(builder.Output())

    def chance(self, share):
        return self.rng.random() < share

    def tensor(self, wanted=lambda tensor: True):
        return self.pick([x for x in self.graph.tensors if wanted(x)])

    def tensor_index(self):
        count = len(self.graph.tensors)
        return self.rng.randrange(count) if self.chance(0.8) else self.pick([-1, -1, -2, count])

    def operator(self):
        return self.pick(self.graph.operators)

    def integer(self, old=1):
        near = [old + 1, old - 1, -old, 2 * old, 0, -1, -2, -5, *SIZES]
        return self.pick(HUGE if self.chance(0.25) else near)

    def size(self):
        return self.pick(SIZES if self.chance(0.9) else [-1, *HUGE])

    def edited(self, items, new):
        """A list with one item replaced, added, dropped or moved."""
        items = _listed(items)
        at = self.rng.randrange(len(items) or 1)
        match self.rng.randrange(8) if items else 0:
            case 0:
                items.insert(self.pick([at, len(items)]), new)
            case 1:
                del items[at]
            case 2:
                items.insert(0, items.pop(at))
            case 3 if self.chance(0.5):
                items = []
            case _:
                items[at] = new
        return items

    def varied(self, value):
        """Another value of an option."""
        match value:
            case bool():
                return not value
            case int():
                return self.integer(value)
            case float():
                return self.pick(REALS)
            case str() | bytes():
                return self.pick(["", HOSTILE, value[:-1], value[1:], value[::-1], value * 2])
            case None | list() | np.ndarray():
                return self.edited(value, self.integer())
        self.vary_a_field(value)
        return value

    def vary_a_field(self, table):
        name = self.pick(list(vars(table)))
        setattr(table, name, self.varied(getattr(table, name)))

    def values(self, tensor):
        data = self.root.buffers[tensor.buffer].data if tensor.buffer else None
        if data is None or tensor.type not in NUMBER_TYPES:
            return None
        return np.frombuffer(bytes(data), NUMBER_TYPES[tensor.type]).copy()

    def store(self, tensor, values):
        """Repeats or cuts the values to fit the tensor."""
        count = math.prod(_listed(tensor.shape))
        if values is None or not 0 <= count < 1 << 16:
            return
        values, buffer = np.resize(values.real, count), type(self.root.buffers[0])()
        if tensor.type == schema.TensorType.STRING:
            raw = string_buffer(np.array([b"%r" % x for x in values.tolist()], object))
        else:
            raw = values.astype(NUMBER_TYPES.get(tensor.type, np.int32)).tobytes()
        buffer.data, tensor.buffer = np.frombuffer(raw, np.uint8), len(self.root.buffers)
        self.root.buffers.append(buffer)

    def reshape(self, tensor, shape):
        values, tensor.shape, coding = self.values(tensor), shape, tensor.quantization
        self.store(tensor, values)
        if coding and len(_listed(coding.scale)) > 1 and coding.quantizedDimension < len(shape):
            count = min(max(shape[coding.quantizedDimension], 1), 4096)
            coding.scale = np.resize(coding.scale, count)
            coding.zeroPoint = np.resize(coding.zeroPoint, count)

    def retype(self, tensors):
        code = self.pick(_COMMON_TYPES) if self.chance(0.5) else self.rng.randrange(-7, 24)
        for tensor in tensors:
            values, tensor.type = self.values(tensor), code
            self.store(tensor, values)


def _listed(vector):
    return [] if vector is None else vector.tolist() if hasattr(vector, "tolist") else list(vector)


@mutation(8)
def one_shape(m):
    tensor = m.tensor(lambda x: x.buffer or x.isVariable or m.chance(0.7))
    m.reshape(tensor, m.edited(tensor.shape, m.size()))


@mutation(6)
def one_size_everywhere(m):
    old, new = m.pick(_listed(m.tensor().shape)), m.size()
    for tensor in m.graph.tensors:
        m.reshape(tensor, [new if size == old else size for size in _listed(tensor.shape)])


@mutation(3)
def one_shape_everywhere(m):
    old = _listed(m.tensor().shape)
    new = m.edited(old, m.size()) if m.chance(0.8) else [1] * m.pick([5, 9, 12]) + old
    for tensor in m.graph.tensors:
        if _listed(tensor.shape) == old:
            m.reshape(tensor, new)


@mutation(5)
def one_type(m):
    m.retype([m.tensor()])


@mutation(4)
def one_type_everywhere(m):
    old = m.tensor().type
    m.retype([x for x in m.graph.tensors if x.type == old])


@mutation(2)
def tensor_field(m):
    m.vary_a_field(m.tensor())


@mutation(1)
def variable_or_open(m):
    tensor = m.tensor()
    if m.chance(0.6):
        tensor.isVariable = not tensor.isVariable
    else:
        tensor.shapeSignature = [m.pick([-1, size]) for size in _listed(tensor.shape)]


@mutation(5)
def scale_or_zero_point(m):
    coding = m.tensor(lambda x: x.quantization).quantization
    if m.chance(0.6):
        coding.scale = m.edited(coding.scale, m.pick(REALS))
    else:
        coding.zeroPoint = m.edited(coding.zeroPoint, m.pick([-128, -32768, m.integer()]))


@mutation(4)
def other_quantization(m):
    tensor = m.tensor(lambda x: x.quantization or m.chance(0.5))
    shape, coding = _listed(tensor.shape), schema.QuantizationParametersT()
    coding.quantizedDimension = axis = m.rng.randrange(len(shape) or 1)
    count = m.pick([0, 1, min(shape[axis], 4096) if shape else 1])
    coding.scale = [m.pick([0.01, 0.02]) for _ in range(count)]
    coding.zeroPoint = [m.pick([0, 0, 3]) for _ in range(count)]
    tensor.quantization = coding


@mutation(2)
def storage(m):
    """Blocks of scales, and sparsity."""
    tensor = m.tensor(lambda x: x.sparsity or (x.quantization and x.quantization.details))
    sparsity = tensor.sparsity
    tables = [sparsity, *sparsity.dimMetadata] if sparsity else [tensor.quantization.details]
    m.vary_a_field(m.pick(tables))


@mutation(7)
def constant(m):
    tensor = m.tensor(lambda x: m.values(x) is not None)
    values = m.values(tensor)
    at = m.rng.randrange(values.size) if m.chance(0.8) else slice(None)
    if values.dtype.kind in "fc":
        values[at] = m.pick(REALS)
    else:
        extreme = values.itemsize == 8 and m.chance(0.2)
        number = m.pick([2**63 - 1, -(2**63), 1 << 32]) if extreme else m.integer(int(values[0]))
        values[at] = np.array(number).astype(values.dtype)
    m.store(tensor, values)


@mutation(1)
def buffer_bytes(m):
    buffer = m.pick(m.root.buffers)
    if m.chance(0.2):
        buffer.offset, buffer.size = abs(m.integer()), abs(m.integer())
    else:
        buffer.data = m.edited(buffer.data, m.rng.randrange(256))


@mutation(3)
def input_to_constant(m):
    inputs = _listed(m.graph.inputs)
    for index in list(inputs) if m.chance(0.5) else [m.pick(inputs)]:
        m.store(m.graph.tensors[index], np.array([m.pick(SIZES[:7]) for _ in range(5)]))
        inputs.remove(index)
    m.graph.inputs = inputs


@mutation(2)
def constant_to_input(m):
    tensor = m.tensor(lambda x: x.buffer)
    tensor.buffer *= m.chance(0.2)
    m.graph.inputs = [*_listed(m.graph.inputs), m.graph.tensors.index(tensor)]


@mutation(6)
def operands(m):
    operator, field = m.operator(), m.pick(["inputs"] * 5 + ["outputs", "intermediates"])
    setattr(operator, field, m.edited(getattr(operator, field), m.tensor_index()))


@mutation(1)
def another_output(m):
    operator = m.operator()
    operator.outputs = [*_listed(operator.outputs), len(m.graph.tensors)]
    m.graph.tensors.append(copy.copy(m.graph.tensors[operator.outputs[0]]))


@mutation(1)
def borders(m):
    field = m.pick(["inputs", "outputs"])
    setattr(m.graph, field, m.edited(getattr(m.graph, field), m.tensor_index()))


@mutation(10)
def option(m):
    operator = m.operator()
    m.vary_a_field(operator.builtinOptions or getattr(operator, "builtinOptions2", None))


@mutation(12)
def custom_option(m):
    operator = m.pick([x for x in m.graph.operators if _listed(x.customOptions)])
    userdata = _listed(operator.customOptions)
    if m.chance(0.15):
        operator.customOptions = m.edited(userdata, m.rng.randrange(256))
    elif options := Custom("", bytes(userdata)).options:
        name = m.pick(list(options))
        options[name] = m.varied(options[name] if m.chance(0.9) else m.pick([1, 1.0, "a", None]))
        operator.customOptions = list(flexbuffers.Dumps(options))
    else:  # a C struct
        words = np.frombuffer(bytes(userdata), np.int32).copy()
        words[m.rng.randrange(words.size)] = m.integer()
        operator.customOptions = list(words.tobytes())


@mutation(4)
def other_op(m):
    """On the same operands, with its own options or with none."""
    operator, lender = m.operator(), Mutable(m.pick(m.others), (), m.rng)
    lent = lender.operator()
    m.root.operatorCodes[operator.opcodeIndex] = lender.root.operatorCodes[lent.opcodeIndex]
    if m.chance(0.9):
        vars(operator).update({k: v for k, v in vars(lent).items() if "Options" in k})


@mutation(1)
def op_code(m):
    code = m.pick(m.root.operatorCodes)
    code.builtinCode = m.rng.randrange(-10, 212)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)


@mutation(1)
def op_order(m):
    m.graph.operators = m.edited(m.graph.operators, m.operator())


@mutation(1)
def signatures(m):
    entries = [schema.TensorMapT(m.pick(["x", HOSTILE]), abs(m.tensor_index())) for _ in range(4)]
    index = m.rng.randrange(len(m.root.subgraphs) + 1)
    signature = schema.SignatureDefT(entries[:2], entries[2:], HOSTILE, index)
    m.root.signatureDefs = m.edited(m.root.signatureDefs, signature)


@mutation(3)
def names(m):
    for tensor in m.graph.tensors:
        tensor.name = HOSTILE
