"""The shortest way to a backend: a table of NumPy functions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from time import perf_counter_ns
from typing import Any, TypeAlias

import numpy as np

from neurun.errors import BackendError, InputError, ModelError, blamed_on, choices, located
from neurun.ir import ABSENT, Array, Node, Op, Operand
from neurun.plugin.results import checked_results
from neurun.plugin.stage import ExecutionBuilder, Region, Stage, StageGenerator
from neurun.plugin.tracer import Tracer, Work

OpFunction: TypeAlias = Callable[..., Any]
"""`function(node, *inputs)` returns an array or a tuple of them. An absent input is None."""

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = [
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "hybrid"),
    *("bool", "complex64", "complex128", "string", *_INTEGERS, *(f"q{x}" for x in _INTEGERS)),
]


class TableBackend(StageGenerator):
    """Runs each node by calling the function for its op, and rejects all other ops.

    A dynamic node reaches its function with the run's inputs as constants, and so with real shapes.
    A node whose outputs are empty does not reach it.
    """

    runs_dynamic_nodes = True

    def __init__(
        self, functions: Mapping[type[Op], OpFunction], types: Iterable[str] | None = None
    ) -> None:
        """`types` are the values of `node.type` that the functions take; by default, all."""
        self.functions = functions
        self.types = None if types is None else [types] if isinstance(types, str) else list(types)
        for op in functions:
            if not (isinstance(op, type) and issubclass(op, Op)):
                raise BackendError(f"a table's key is a class, such as ops.Add, and not {op!r}")
        for name in self.types or ():
            if name not in TYPES:
                raise BackendError(f"{name!r} is no type of a node; {choices(str(name), TYPES)}")

    def reject(self, node: Node) -> str | None:
        if type(node.op) not in self.functions:
            return f"it has no {node.op.name}"
        if self.types is not None and node.type not in self.types:
            return f"it takes {', '.join(self.types)}, and not {node.type}"
        return None

    def function(self, node: Node) -> OpFunction:
        return self.functions[type(node.op)]

    def generate(self, region: Region) -> Stage:
        last_reader = {x: nodes[-1] for x, nodes in region.readers().items()}
        constants: dict[Operand, Any] = {
            x: None if x is ABSENT else x.value for x in last_reader if x.is_constant
        }
        for operand in region.outputs:
            last_reader.pop(operand, None)
        steps = [
            (
                node,
                _checked(node, self.function(node)),
                {x for x in node.inputs if last_reader.get(x) is node},
            )
            for node in region.nodes
        ]

        def stage(builder: ExecutionBuilder) -> None:
            inputs = {operand: builder.tensor(operand) for operand in region.inputs}
            outputs = {operand: builder.host_tensor(operand) for operand in region.outputs}
            own_steps = steps
            if tracer := builder.tracer:
                own_steps = [(x, _timed(x, f, tracer), finished) for x, f, finished in steps]

            @np.errstate(all="ignore")  # NaN and infinity are results, not faults
            def run() -> None:
                values = constants | {operand: tensor.buffer for operand, tensor in inputs.items()}
                for node, function, finished in own_steps:
                    try:
                        arrays = function([values[operand] for operand in node.inputs])
                    except Exception:
                        with blamed_on(str(node)), located(node):
                            raise
                    values.update(zip(node.outputs, arrays, strict=True))
                    for operand in finished:
                        del values[operand]
                for operand, tensor in outputs.items():
                    tensor.write(values[operand])

            builder.append(run)

        return stage


_Checked: TypeAlias = Callable[[Sequence[Array]], list[Array]]


def _timed(node: Node, function: _Checked, tracer: Tracer) -> _Checked:
    work = Work.of([node])

    def timed(inputs: Sequence[Array]) -> list[Array]:
        start = perf_counter_ns()
        results = function(inputs)
        tracer.report(work, start, perf_counter_ns())
        return results

    return timed


def _checked(node: Node, function: OpFunction) -> _Checked:
    infos = [operand.info for operand in node.outputs]

    def static(inputs: Sequence[Array]) -> list[Array]:
        return checked_results(function(node, *inputs), infos)

    def dynamic(inputs: Sequence[Array]) -> list[Array]:
        pairs = zip(node.inputs, inputs, strict=True)
        known = tuple(x if x.is_constant else x.with_value(array) for x, array in pairs)
        try:
            derived = replace(node, inputs=known).with_derived_shapes()
        except ModelError as error:  # it is this run's data that does not suit the op
            raise InputError(str(error)) from None
        return checked_results(function(derived, *inputs), [x.info for x in derived.outputs])

    if node.is_dynamic:
        return dynamic
    if all(info.size == 0 for info in infos):  # which few libraries can be asked for
        return lambda inputs: [np.empty(info.shape, info.dtype) for info in infos]
    return static
