"""Which function computes each op in each type. The docs' table of ops is made from this."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from neurun.ir import Array, Node, Op, Operand
from neurun.plugin import OpFunction

Types: TypeAlias = frozenset[str]
"""NumPy's names, with a "q" before quantised types, and "string" and "hybrid"."""

FLOAT32: Types = frozenset({"float32"})
FLOATS = FLOAT32 | {"float16", "bfloat16", "float64"}
SIGNED: Types = frozenset({"int8", "int16", "int32", "int64"})
INTEGERS = SIGNED | {"uint8", "uint16", "uint32", "uint64"}
BOOL: Types = frozenset({"bool"})
COMPLEX: Types = frozenset({"complex64", "complex128"})
STRINGS: Types = frozenset({"string"})
Q8: Types = frozenset({"qint8", "quint8"})
Q16: Types = frozenset({"qint16"})
QUANTIZED = Q8 | Q16
HYBRID: Types = frozenset({"hybrid"})  # float data and quantised weights
ANY = FLOATS | INTEGERS | BOOL | COMPLEX | STRINGS | QUANTIZED | {"quint16", "qint32", "qint64"}

Rejection: TypeAlias = Callable[[Any], str | None]
F = TypeVar("F", bound=OpFunction)
T = TypeVar("T")


class Implementation(NamedTuple):
    function: OpFunction
    reject: Rejection | None  # for what the node's type does not settle


IMPLEMENTATIONS: dict[type[Op], dict[str, Implementation]] = defaultdict(dict)


def implements(
    *ops: type[Op], types: Iterable[str], reject: Rejection | None = None
) -> Callable[[F], F]:
    """Registers `function(node, *inputs)`, which returns an array or a tuple of them."""

    def register(function: F) -> F:
        for op in ops:
            IMPLEMENTATIONS[op].update(dict.fromkeys(types, Implementation(function, reject)))
        return function

    return register


def evaluates(*ops: type[Op], types: Iterable[str]) -> None:
    """Registers light ops, which carry their own NumPy definition."""
    implements(*ops, types=types, reject=_cannot_evaluate)(_evaluate)


def _evaluate(node: Node, *inputs: Array) -> Array | tuple[Array, ...]:
    return node.op.evaluate(node, *inputs)


def _cannot_evaluate(node: Node) -> str | None:
    return None if node.op.can_evaluate(node) else unsupported_types(node)


def unsupported_types(node: Node) -> str:
    """The reason to reject a node for its combination of types."""
    present = filter(None, map(node.optional_input, range(len(node.inputs))))
    inputs, outputs = (", ".join(map(_described, xs)) for xs in (present, node.outputs))
    return f"it has no {node.op.name} from {inputs} to {outputs}"


def _described(operand: Operand) -> str:
    if not operand.is_quantized:
        return operand.type
    return f"{'per-channel' if operand.quantization.per_channel else 'quantised'} {operand.dtype}"


def per_node(prepare: Callable[[Any], T]) -> Callable[[Any], T]:
    """Keeps what `prepare(node)` gives, such as a table, for as long as the node lives."""
    prepared = WeakKeyDictionary[Node, T]()

    @wraps(prepare)
    def get(node: Node) -> T:
        if node not in prepared:
            prepared[node] = prepare(node)
        return prepared[node]

    return get
