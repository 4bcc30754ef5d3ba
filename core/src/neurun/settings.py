"""What a session is compiled with: arguments first, then variables, then a package's config."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from neurun.errors import SettingError, choices
from neurun.ir import Op, ops

MAX_THREADS = 256
EXECUTORS = ("linear", "parallel")
AUTO = "auto"  # in place of a list of backends
_PER_OP = "OP_BACKEND_"
_PER_INDEX = "OP_BACKEND_MAP"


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
        """`config` is a package's settings, named like the variables without NEURUN_."""
        variables = {
            name.removeprefix("NEURUN_"): value.strip()
            for name, value in os.environ.items()
            if name.startswith("NEURUN_") and value.strip()
        }
        user = _Source("NEURUN_", variables)
        package = _Source("the package's ", config or {})

        def source(key: str) -> _Source:
            return user if key in user.values else package

        by_op, by_index = package.backend_by_op(), package.backend_by_index()
        if backends is None and "BACKENDS" not in user.values:
            listed = _backend_list(package.values.get("BACKENDS", "cpu"))
        else:  # a package cannot send an op to a backend that the user's list leaves out
            listed = _backend_list(user.values["BACKENDS"] if backends is None else backends)
            by_op = {op: name for op, name in by_op.items() if name in listed}
            by_index = {index: name for index, name in by_index.items() if name in listed}
        if user.backend_by_op():  # over which a map would win
            by_index = {}
        if threads is not None:
            threads = _thread_count("threads", str(threads))
        return cls(
            backends=listed,
            threads=threads or source("NUM_THREADS").threads(),
            executor=source("EXECUTOR").executor(),
            backend_by_op=by_op | user.backend_by_op(),
            backend_by_index=user.backend_by_index() or by_index,
        )

    @property
    def is_auto(self) -> bool:
        return self.backends == (AUTO,)

    @property
    def is_parallel(self) -> bool:
        return self.executor == "parallel"

    @property
    def selected_backends(self) -> list[str]:
        """Every backend that some setting names."""
        pinned = [*self.backend_by_op.values(), *self.backend_by_index.values()]
        listed = () if self.is_auto else self.backends
        return list(dict.fromkeys([*listed, *pinned]))


@dataclass(frozen=True)
class _Source:
    """Settings as text: the variables, or a package's config."""

    prefix: str  # of a setting's name, in messages
    values: Mapping[str, str]

    def threads(self) -> int:
        if text := self.values.get("NUM_THREADS"):
            return _thread_count(f"{self.prefix}NUM_THREADS", text)
        return min(usable_cores(), MAX_THREADS)

    def executor(self) -> str:
        name = self.values.get("EXECUTOR", "linear").lower()
        if name not in EXECUTORS:
            raise SettingError(f"{self.prefix}EXECUTOR is {name!r}; {choices(name, EXECUTORS)}")
        return name

    def backend_by_index(self) -> dict[int, str]:
        backends = {}
        for entry in split_list(self.values.get(_PER_INDEX, "")):
            match = re.fullmatch(r"(\d{1,9})\s*=\s*(\S+)", entry)
            if not match:
                raise SettingError(
                    f"{self.prefix}{_PER_INDEX} has {entry!r}; write it like '0=cpu;10=reference'"
                )
            backends[int(match[1])] = match[2]
        return backends

    def backend_by_op(self) -> dict[str, str]:
        backends = {}
        for key, backend in self.values.items():
            if key.startswith(_PER_OP) and key != _PER_INDEX:
                name = key.removeprefix(_PER_OP)
                if not (op := find_op(name)):
                    known = [op.__name__ for op in ops.BUILTINS.values()]
                    raise SettingError(f"{self.prefix}{key} names no op; {choices(name, known)}")
                backends[op.__name__] = backend
        return backends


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


def split_list(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,;]", text) if part.strip()]


def _backend_list(backends: str | Sequence[str]) -> tuple[str, ...]:
    names = split_list(backends) if isinstance(backends, str) else backends
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise SettingError(f"the backend list is {backends!r}; give names, such as 'cpu'")
    if AUTO in names and set(names) != {AUTO}:
        raise SettingError(
            f"the backend list is {backends!r}; give {AUTO!r} alone, or leave it out"
        )
    return tuple(dict.fromkeys(names))


def _thread_count(setting: str, text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_THREADS):
        raise SettingError(f"{setting} is {text!r}; give a whole number from 1 to {MAX_THREADS}")
    return int(text)


def find_op(name: str) -> type[Op] | None:
    """The op that is called `name`, like Conv2D or like CONV_2D."""
    matches = (op for op in ops.BUILTINS.values() if name.upper() == op.__name__.upper())
    return ops.BUILTINS.get(name.upper()) or next(matches, None)
