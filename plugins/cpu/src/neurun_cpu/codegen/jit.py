"""Functions to machine code, with llvmlite."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import llvmlite.binding as llvm

from neurun.plugin import ByteCache
from neurun_cpu.codegen.function import Function
from neurun_cpu.codegen.precautions import free, with_llvm

COMPILER = f"LLVM {llvm.llvm_version_info} for {llvm.get_process_triple()}"
# Without the widths, LLVM splits 512-bit vectors in two for some processors.
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'


def module_text(functions: Mapping[str, Function]) -> str:
    declarations = sorted({line for f in functions.values() for line in f.declarations})
    definitions = [function.definition(name) for name, function in functions.items()]
    return "\n".join([*definitions, *declarations, f"attributes #0 = {{ {_ATTRIBUTES} }}"])


def target_machine(features: Sequence[str], triple: str | None = None) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(triple or llvm.get_process_triple())
    enabled = ",".join(f"+{feature}" for feature in features)
    return target.create_target_machine(features=enabled, opt=2, jit=True)


def object_code(text: str, features: Sequence[str], cache: ByteCache) -> bytes:
    key = f"{COMPILER} {features} {text}"
    if (code := cache.get(key)) is None:
        cache.put(key, code := with_llvm(partial(_compiled, text, features), len(text)))
    return code


def _compiled(text: str, features: Sequence[str]) -> bytes:
    machine = target_machine(features)
    # LLVM frees the constants of a module only with its context, so each gets its own.
    with llvm.parse_assembly(text, llvm.create_context()) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        return bytes(machine.emit_object(module))


class MachineCode:
    """Functions that are loaded and ready to call, for as long as this object lives."""

    def __init__(
        self, code: bytes, names: Iterable[str], symbols: Mapping[str, int] | None = None
    ) -> None:
        self.addresses = with_llvm(partial(self._load, code, names, symbols or {}), len(code))

    def _load(self, code: bytes, names: Iterable[str], symbols: Mapping[str, int]) -> list[int]:
        for name, address in symbols.items():
            llvm.add_symbol(name, address)
        nothing = llvm.parse_assembly("", llvm.create_context())
        engine = llvm.create_mcjit_compiler(nothing, target_machine(()))
        freeing: Any = weakref.finalize(self, free, engine)
        freeing.atexit = False  # as other threads may still be running the code
        engine.remove_module(nothing)  # or the collector might free its context first
        nothing.close()
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return [int(engine.get_function_address(name)) for name in names]
