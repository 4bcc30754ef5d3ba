"""What a session is compiled with: arguments of `load` first, then the environment."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from neurun.errors import SettingError, choices
from neurun.ir import ops

MAX_THREADS = 256
EXECUTORS = ("linear",)
_PER_OP = "NEURUN_OP_BACKEND_"
_PER_INDEX = "NEURUN_OP_BACKEND_MAP"


@dataclass(frozen=True)
class Settings:
    backends: tuple[str, ...] = ("cpu",)
    threads: int = 1
    executor: str = "linear"
    backend_by_op: Mapping[str, str] = field(default_factory=dict)  # keyed like "Conv2D"
    backend_by_index: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        backends: str | Sequence[str] | None = None,
        threads: int | None = None,
        config: Mapping[str, str] | None = None,
    ) -> Settings:
        variables = {k: v.strip() for k, v in os.environ.items() if k.startswith("NEURUN_")}
        variables = {k: v for k, v in variables.items() if v}
        executor = variables.get("NEURUN_EXECUTOR", "linear").lower()
        if executor not in EXECUTORS:
            raise SettingError(f"NEURUN_EXECUTOR is {executor!r}; {choices(executor, EXECUTORS)}")
        if backends is None:
            backends = variables.get("NEURUN_BACKENDS", "cpu")
        if threads is not None:
            threads = _thread_count("threads", str(threads))
        elif text := variables.get("NEURUN_NUM_THREADS"):
            threads = _thread_count("NEURUN_NUM_THREADS", text)
        return cls(
            backends=_backend_list(backends),
            threads=threads or min(usable_cores(), MAX_THREADS),
            executor=executor,
            backend_by_index=_index_map(variables.pop(_PER_INDEX, "")),
            backend_by_op={_op_name(k): v for k, v in variables.items() if k.startswith(_PER_OP)},
        )

    @property
    def selected_backends(self) -> list[str]:
        """Every backend that some setting names."""
        pinned = [*self.backend_by_op.values(), *self.backend_by_index.values()]
        return list(dict.fromkeys([*self.backends, *pinned]))


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, capped by its container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    version_2, version_1 = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]
    for files in (version_2, version_1):
        try:
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


def _split(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,;]", text) if part.strip()]


def _backend_list(backends: str | Sequence[str]) -> tuple[str, ...]:
    names = _split(backends) if isinstance(backends, str) else backends
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise SettingError(f"the backend list is {backends!r}; give names, such as 'cpu'")
    return tuple(dict.fromkeys(names))


def _thread_count(setting: str, text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise SettingError(f"{setting} is {text!r}; give a whole number from 1 to {MAX_THREADS}")
    return int(text)


def _index_map(text: str) -> dict[int, str]:
    backends = {}
    for entry in _split(text):
        match = re.fullmatch(r"(\d+)\s*=\s*(\S+)", entry)
        if not match:
            raise SettingError(f"{_PER_INDEX} has {entry!r}; write it like '0=cpu;10=reference'")
        backends[int(match[1])] = match[2]
    return backends


def _op_name(variable: str) -> str:
    wanted = variable.removeprefix(_PER_OP)
    for op in ops.BUILTINS.values():
        if wanted.upper() in (op.__name__.upper(), op.builtin):
            return op.__name__
    known = [op.__name__ for op in ops.BUILTINS.values()]
    raise SettingError(f"{variable} names no op; {choices(wanted, known)}")
