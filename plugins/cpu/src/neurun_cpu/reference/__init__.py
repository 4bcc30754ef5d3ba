"""The readable specification: plain NumPy, bit-exact with LiteRT's reference integer kernels."""

from importlib import import_module
from pkgutil import walk_packages

from neurun.ir import Node
from neurun.plugin import OpFunction, TableBackend
from neurun_cpu.reference.registry import IMPLEMENTATIONS, unsupported_types

for _module in walk_packages(__path__, f"{__name__}."):  # each registers its own functions
    import_module(_module.name)


class ReferenceBackend(TableBackend):
    def __init__(self) -> None:
        super().__init__({})

    def reject(self, node: Node) -> str | None:
        if type(node.op) not in IMPLEMENTATIONS:
            return super().reject(node)
        found = IMPLEMENTATIONS[type(node.op)].get(node.type)
        if found is None:
            return unsupported_types(node)
        return found.reject(node) if found.reject else None

    def function(self, node: Node) -> OpFunction:
        return IMPLEMENTATIONS[type(node.op)][node.type].function
