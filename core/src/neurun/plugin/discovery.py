"""Finds installed plugins. A broken one stops only the sessions that need it."""

import inspect
import logging
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points, version

import pluggy
from blake3 import blake3
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from neurun.errors import BackendError, blamed_on, choices
from neurun.plugin import hooks
from neurun.plugin.cache import ByteCache, CacheFolder
from neurun.plugin.context import CompileContext
from neurun.plugin.kernels import KernelBuilder, KernelRegistry
from neurun.plugin.stage import StageGenerator
from neurun.settings import AUTO

logger = logging.getLogger(__name__)

CORE, CUSTOM = "core", "custom"  # what `explain` calls the core's own ways to run ops
RESERVED = (CORE, CUSTOM, AUTO)


@dataclass(frozen=True)
class Plugin:
    name: str  # of its entry point
    package: str  # with its version
    backends: Mapping[str, hooks.BackendFactory] = field(default_factory=dict)
    kernels: Mapping[str, KernelBuilder] = field(default_factory=dict)
    failure: BaseException | None = None
    module: str = ""

    @cached_property
    def stamp(self) -> str:
        return f"{self.package} {source_stamp(self.module)}"

    @property
    def problem(self) -> str:
        reason = " ".join(str(self.failure).split())  # on one line
        return f"{self.package} failed to load: {type(self.failure).__name__}: {reason}"


class Plugins:
    """What is installed at this moment."""

    def __init__(self) -> None:
        points = sorted(entry_points(group=hooks.PROJECT), key=lambda p: (p.name, p.value))
        self.all = [_load(point) for point in points]
        self._cache_folder: CacheFolder | None = CacheFolder.find()

    def cache(self, owner: str) -> ByteCache:
        return ByteCache(self._cache_folder, f"{owner}, with neurun-core {_our_version()}")

    def create_backend(self, name: str, context: CompileContext) -> StageGenerator:
        plugin = _only([p for p in self.all if name in p.backends], f"backend {name!r}")
        if plugin is None:
            causes = (p.failure for p in self.all if p.name == name)
            raise BackendError(self._why_missing(name)) from next(causes, None)
        context = replace(context, cache=self.cache(f"{plugin.name} of {plugin.package}"))
        with blamed_on(f"starting backend {name!r} of {plugin.package}"):
            generator = plugin.backends[name](context)
            if not isinstance(generator, StageGenerator):
                raise TypeError(f"its factory returned {generator!r}, not a StageGenerator")
        return generator

    def kernel_builder(self, id: str) -> KernelBuilder | None:
        claimants = [p for p in self.all if id in p.kernels]
        plugin = _only(claimants, f"custom op {id!r}", ", or pass your choice in kernels=")
        return plugin.kernels[id] if plugin else None

    def failures(self) -> str:
        """A note on the broken plugins, any of which may be the one that offers a missing name."""
        return "".join(f" ({p.problem})" for p in self.all if p.failure)

    def _why_missing(self, name: str) -> str:
        if known := {backend for plugin in self.all for backend in plugin.backends}:
            others = f"{choices(name, known)}, or install a package with a 'neurun' entry point"
            return f"backend {name!r} is not available; {others}{self.failures()}"
        return f"no backend is installed; add one with `pip install neurun-cpu`{self.failures()}"


@cache
def source_stamp(module: str) -> str:
    """Changes with any Python file of the module's package, as a version may not while editing.

    It is taken once, as the process keeps running the code that it has imported.
    """
    package = sys.modules.get(module.partition(".")[0])
    files = [getattr(package, "__file__", None) or ""]
    for root in getattr(package, "__path__", ()):
        for folder, _, names in os.walk(root):
            files += [f"{folder}/{name}" for name in names if name.endswith(".py")]
    states = []
    for file in sorted(files):
        with suppress(OSError):  # it may be in a zip, or an editor's dangling link
            status = os.stat(file)  # noqa: PTH116 (a Path for each would triple the time)
            states.append((status.st_mtime_ns, status.st_size))
    return blake3(repr(states).encode()).hexdigest()


def _only(claimants: list[Plugin], what: str, or_else: str = "") -> Plugin | None:
    if len(claimants) > 1:
        packages = " and ".join(plugin.package for plugin in claimants)
        raise BackendError(f"{what} is offered by both {packages}; uninstall one of them{or_else}")
    return claimants[0] if claimants else None


def _load(point: EntryPoint) -> Plugin:
    package = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
    # A manager for each plugin, since pluggy stops at the first one that fails.
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    try:
        _require_this_version(point)
        module = point.load()
        _check_hooks(manager, module)
        manager.register(module, point.name)
        manager.check_pending()
        backends = dict(*manager.hook.neurun_stage_generators())
        kernels = KernelRegistry(*manager.hook.neurun_kernel_builders())
        _check_offers(backends, kernels)
    except (Exception, SystemExit) as error:
        logger.info("plugin %r of %s failed to load", point.name, package, exc_info=True)
        return Plugin(point.name, package, failure=error)
    return Plugin(point.name, package, backends, kernels, module=point.module)


def _require_this_version(point: EntryPoint) -> None:
    """A plugin's requirement says which API it was written for. An upgrade may have broken it."""
    for text in (point.dist.requires if point.dist else None) or ():
        if text.lower().startswith("neurun"):
            needed = Requirement(text)
            names_us = canonicalize_name(needed.name) in ("neurun", "neurun-core")
            applies = names_us and (not needed.marker or needed.marker.evaluate({"extra": ""}))
            if applies and not needed.specifier.contains(_our_version(), prereleases=True):
                raise ImportError(
                    f"it was written for {needed.name}{needed.specifier}, and this is "
                    f"{_our_version()}; install versions that match"
                )


@cache
def _our_version() -> str:
    return version("neurun-core")


def _check_hooks(manager: pluggy.PluginManager, module: object) -> None:
    """pluggy passes over a function that is not marked, whatever its name."""
    known = [name for name in vars(hooks) if name.startswith("neurun_")]
    for name in dir(module):
        if name.startswith("neurun_") and inspect.isroutine(getattr(module, name)):
            if name not in known:
                raise ValueError(f"{name!r} is an unknown hook; {choices(name, known)}")
            if manager.parse_hookimpl_opts(module, name) is None:
                raise ValueError(f"its hook {name} lacks the decorator @hookimpl")


def _check_offers(backends: Mapping[str, object], kernels: Mapping[str, object]) -> None:
    if not backends and not kernels:
        raise ValueError("it offers nothing through either hook")
    for name, factory in backends.items():
        if not (isinstance(name, str) and re.fullmatch(r"[^\s,;=]+", name)) or name in RESERVED:
            raise ValueError(f"a backend cannot be named {name!r}")
        if not callable(factory):
            raise TypeError(f"backend {name!r} is {factory!r}; offer a function that makes it")
