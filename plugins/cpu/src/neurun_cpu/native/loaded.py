"""The regions' code that is loaded now. Regions with the same code share one copy."""

import gc
from collections.abc import Sequence
from weakref import WeakValueDictionary

from neurun import UnsupportedError
from neurun_cpu.codegen.jit import MachineCode

# Each takes up to three memory mappings, and Linux allows a process 65,530 for all purposes.
MAX_LOADED = 10_000

_loaded = WeakValueDictionary[bytes, MachineCode]()


def loaded(code: bytes, names: Sequence[str]) -> MachineCode:
    if (found := _loaded.get(code)) is None:
        if len(_loaded) >= MAX_LOADED:
            gc.collect()  # a dropped session may be part of a cycle
        if len(_loaded) >= MAX_LOADED:
            raise UnsupportedError(
                f"this process has reached the limit of {MAX_LOADED:,} different compiled regions; "
                "drop the sessions that it no longer needs, or use the backend 'reference'"
            )
        found = _loaded[code] = MachineCode(code, names)
    return found
