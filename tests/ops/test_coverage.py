"""What holds across the families of ops."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import neurun
from neurun.ir import ops
from support.builder import ModelBuilder
from support.oracle import assert_like_litert


def litert_registers(builtin):
    builder = ModelBuilder()
    x = builder.input([1])
    builder.op(builtin, [x], builder.like(x))
    builder.graph.operators.clear()  # the op's code alone is enough to be looked up
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        Interpreter(model_content=builder.finish(x), experimental_op_resolver_type=resolver)
    except ValueError:
        return False
    return True


def test_every_op_that_litert_registers_is_defined():
    names = [name for name in vars(schema.BuiltinOperator) if name.isupper()]
    registered = set(filter(litert_registers, names))
    assert len(registered) > 170
    assert registered - set(ops.BUILTINS) == set()


def test_a_scale_on_wide_integers_is_ignored():
    b = ModelBuilder()
    x, y = b.input([2, 3], "int32", 0.5), b.input([3], "int32")
    total = b.op("ADD", [x, y], b.tensor([2, 3], "int32", 0.25), "AddOptions")
    sums = b.op("SUM", [total, b.constant([1], "int32")], b.like(total, [2]), "ReducerOptions")
    feed = [np.arange(6, dtype="int32").reshape(2, 3), np.array([7, -9, 4], "int32")]
    assert_like_litert(b.finish(total, sums, b.op("LESS", [x, y], b.tensor([2, 3], bool))), feed)


def test_int16_zeros_with_a_scale_of_zero():
    b = ModelBuilder()
    x, shape = b.input([2], "int16", 0.5), b.input([1], "int32")
    zeros = b.op("FILL", [shape, b.constant(0, "int16", scale=0.0)], b.tensor([2], "int16", 0.0))
    total = b.op("ADD", [x, zeros], b.tensor([2], "int16", 0.25), "AddOptions", potScaleInt16=False)
    product = b.op("MUL", [x, zeros], b.like(x), "MulOptions")
    results = neurun.load(b.finish(total, product)).run([3, -700], [2])
    assert [x.tolist() for x in results] == [[6, -1400], [0, 0]]
