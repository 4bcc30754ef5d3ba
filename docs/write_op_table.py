"""Writes op-table.md from the code: `python docs/write_op_table.py`. A test keeps it current."""

from pathlib import Path

from neurun.ir import ops
from neurun.testing import cases
from neurun_cpu.custom import DEFINITIONS
from neurun_cpu.lowering import compiled_types
from neurun_cpu.reference import registry
from neurun_opencl.lowering import rejection, rule_for

PAGE = Path(__file__).with_name("op-table.md")
GROUPS = {
    "any": registry.ANY,
    "floats": registry.FLOATS,
    "integers": registry.INTEGERS,
    "complex": registry.COMPLEX,
}
ORDER = ["any", "floats", "float32", "float16", "bfloat16", "float64", "hybrid", "qint8", "quint8"]
INTRODUCTION = f"""\
# Table of ops

<!-- Written by write_op_table.py. -->

`reference` runs each op in the types listed, and so does `cpu`: with generated code for some,
and with the `reference` function for the others. [Ops and numbers](ops.md) and
[the `opencl` backend](opencl.md) have the details and the exceptions.

A type is that of the op's data. `qint8` is quantised `int8`, and so on. `hybrid` is float32 data
with quantised weights. `floats` are {", ".join(sorted(registry.FLOATS))}, and `integers`
are plain ones of 8 to 64 bits, with or without a sign.
"""


def listed(types):
    names = set(types)
    for group, members in GROUPS.items():
        if names >= members:
            names = names - members | {group}
    known = [name for name in ORDER if name in names]
    return ", ".join(
        known + sorted(names - set(known), key=lambda x: (x[0] != "q", x[0], len(x), x))
    )


def opencl_types(op):
    """Those in which it takes any conformance case."""
    nodes = (x for case in (cases(op) if rule_for(op) else ()) for x in case.graph.nodes)
    return {x.type for x in nodes if type(x.op) is op and not (x.is_dynamic or rejection(x))}


def support(op):
    types = set(registry.IMPLEMENTATIONS.get(op, ()))
    if op is ops.LSTM:  # its basic kernel becomes an op of its own
        types |= set(registry.IMPLEMENTATIONS[ops.BasicLSTM])
    if issubclass(op, ops.ShapeQuery):
        return "*computed at load*", "", ""
    if issubclass(op, ops.StateAccess):
        return "*the session keeps the state*", "", ""
    if issubclass(op, ops.ControlFlow):
        return "*as the ops in its graphs*", "", ""
    if not types:
        return "*as the ops that it expands into*", "", ""
    return listed(types), listed(types & compiled_types(op)), listed(opencl_types(op))


def page():
    lines = [INTRODUCTION, f"## The {len(ops.BUILTINS)} built-in ops\n"]
    lines += [
        "| in the format | in neurun | `reference` and `cpu` | compiled on `cpu` | `opencl` |",
        "|---|---|---|---|---|",
    ]
    for builtin, op in sorted(ops.BUILTINS.items()):
        lines.append(f"| `{builtin}` | `{op.__name__}` | {' | '.join(support(op))} |")
    lines += ["", "## Custom ops that come with `neurun-cpu`", "", "| from | ids |", "|---|---|"]
    origins = {
        "litert": "LiteRT",
        "mediapipe": "MediaPipe",
        "coral": "Coral",
        "signal": "TensorFlow Lite Micro",
        "tensorflow": "TensorFlow, as ONE keeps them",
    }
    ids = {origin: [] for origin in origins.values()}
    for id, place in DEFINITIONS.items():
        ids[origins[place.partition(".")[0]]].append(f"`{id}`")
    lines += [f"| {origin} | {', '.join(names)} |" for origin, names in ids.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
