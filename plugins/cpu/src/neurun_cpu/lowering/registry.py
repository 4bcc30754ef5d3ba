"""Which nodes have kernels. What no rule takes is left to NumPy."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from neurun.ir import ABSENT, Node, Op, Operand, ops
from neurun_cpu.reference.registry import per_node

F = TypeVar("F", bound=Callable[..., Any])
Types: TypeAlias = frozenset[str]

FLOAT = frozenset({"float32"})
LEVELS = frozenset({"qint8", "quint8"})
REALS = FLOAT | LEVELS  # which the same kernels serve
WIDE = frozenset({"qint16"})
INDICES = frozenset({"int32", "int64"})
PLAIN = FLOAT | INDICES | {"bool", "int8", "uint8", "int16"}
MOVABLE = PLAIN | LEVELS | WIDE | {"complex64"}

MOST_KERNELS = 256  # for the products of a batch, or the groups or phases of a convolution
_MOST_OPERANDS = 1024  # of a node; each may need a kernel


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    types: Callable[[type[Op]], Types]  # of a node
    accepts: Callable[[Any], bool]
    has_epilogue: bool = False
    is_rewrite: bool = False


_RULES = defaultdict[type[Op], list[Rule]](list)  # each serves the subclasses of its op too


def lowers(
    *op_types: type[Op],
    types: Types | Callable[[type[Op]], Types],
    accepts: Callable[[Any], bool] = lambda node: True,
    has_epilogue: bool = False,
) -> Callable[[F], F]:
    """Registers `function(schedule, node)`, which adds the steps for a node."""
    return _register(op_types, types, accepts=accepts, has_epilogue=has_epilogue)


def rewrites(
    *op_types: type[Op], types: Types, accepts: Callable[[Any], bool] = lambda node: True
) -> Callable[[F], F]:
    """Registers `function(graph, node, weights)`, whose result stands for the node's output.

    It is made by the last op that the function applies. A rewrite wins over other rules.
    """
    return _register(op_types, types, accepts=accepts, is_rewrite=True)


def _register(op_types: Iterable[type[Op]], types: Any, **fields: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        rule = Rule(function, types if callable(types) else lambda op: types, **fields)
        for op in op_types:
            _RULES[op].insert(0 if rule.is_rewrite else len(_RULES[op]), rule)
        return function

    return register


def _rules_of(op: type[Op]) -> list[Rule]:
    return [rule for base in op.__mro__ for rule in _RULES.get(base, ())]


@per_node
def rule_for(node: Node) -> Rule | None:
    """For a node that the reference backend takes."""
    op = type(node.op)
    if max(len(node.inputs), len(node.outputs)) > _MOST_OPERANDS:
        return None
    operands = (x for x in (*node.inputs, *node.outputs) if x is not ABSENT)
    if any(x.info.dynamic or not (x.info.size or x.is_constant) for x in operands):
        return None
    if not node.inputs or not all(map(is_storable, (node.data, *node.outputs))):
        return None
    is_packed = any(x.is_quantized and x.quantization.bits for x in node.outputs)
    if is_packed and not isinstance(node.op, ops.Movement):  # kernels saturate to whole bytes
        return None
    return next((x for x in _rules_of(op) if node.type in x.types(op) and x.accepts(node)), None)


def has_kernel(node: Node) -> bool:
    return rule_for(node) is not None


def compiled_types(op: type[Op]) -> Types:
    """The types for which some nodes of the op have kernels."""
    return frozenset().union(*(rule.types(op) for rule in _rules_of(op)))


def is_storable(operand: Operand) -> bool:
    if operand.is_quantized and operand.quantization.per_channel:
        return False
    return operand.info.size > 0 and (operand.type in MOVABLE or operand.type == "qint32")


def keeps_type(node: Node) -> bool:
    return all(x.type == node.data.type for x in node.outputs)


def is_uniform(node: Node) -> bool:
    """Whether all its operands are of one type, with one scale each."""
    return all(is_storable(x) and x.type == node.data.type for x in (*node.inputs, *node.outputs))
