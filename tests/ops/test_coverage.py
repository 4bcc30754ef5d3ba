"""No op that LiteRT registers is missing."""

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from neurun.ir import ops
from support.builder import ModelBuilder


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
