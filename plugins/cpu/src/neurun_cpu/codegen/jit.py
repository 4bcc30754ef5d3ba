"""Functions to machine code, with llvmlite."""

from collections.abc import Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm

from neurun_cpu.codegen.function import Function

# Without the widths, LLVM splits 512-bit vectors in two for some processors.
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'


def module_text(functions: Mapping[str, Function]) -> str:
    declarations = sorted({line for f in functions.values() for line in f.declarations})
    definitions = [function.definition(name) for name, function in functions.items()]
    return "\n".join([*definitions, *declarations, f"attributes #0 = {{ {_ATTRIBUTES} }}"])


def target_machine(features: Sequence[str], triple: str | None = None) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple or llvm.get_process_triple())
    enabled = ",".join(f"+{feature}" for feature in features)
    return target.create_target_machine(features=enabled, opt=2, jit=True)


class MachineCode:
    """Functions that are loaded and ready to call, for as long as this object lives."""

    def __init__(self, functions: Mapping[str, Function], features: Sequence[str] = ()) -> None:
        machine = target_machine(features)
        # LLVM frees the constants of a module only with its context, so each gets its own.
        module = llvm.parse_assembly(module_text(functions), llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self.addresses = {name: int(self._engine.get_function_address(name)) for name in functions}
        self._engine.remove_module(module)
        module.close()
