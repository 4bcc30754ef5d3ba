"""Finds installed plugins. A broken one stops only the sessions that need it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points

import pluggy

from neurun.errors import BackendError, Error, blamed_on, choices
from neurun.plugin import hooks
from neurun.plugin.context import CompileContext
from neurun.plugin.kernels import KernelBuilder
from neurun.plugin.stage import StageGenerator
from neurun.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plugin:
    name: str  # of its entry point
    package: str  # with its version
    backends: Mapping[str, hooks.BackendFactory] = field(default_factory=dict)
    kernels: Mapping[str, KernelBuilder] = field(default_factory=dict)
    failure: Exception | None = None

    @property
    def problem(self) -> str:
        return f"{self.package} failed to load: {type(self.failure).__name__}: {self.failure}"


class Plugins:
    """What is installed at this moment."""

    def __init__(self) -> None:
        points = sorted(entry_points(group=hooks.PROJECT), key=lambda p: (p.name, p.value))
        self.all = [_load(point) for point in points]

    def create_backend(self, name: str, context: CompileContext) -> StageGenerator:
        plugin = _only([p for p in self.all if name in p.backends], f"backend {name!r}")
        if plugin is None:
            causes = (p.failure for p in self.all if p.name == name)
            raise BackendError(self._why_missing(name)) from next(causes, None)
        with blamed_on(f"starting backend {name!r} of {plugin.package}"):
            generator = plugin.backends[name](context)
            if not isinstance(generator, StageGenerator):
                raise TypeError(f"its factory returned {generator!r}, not a StageGenerator")
        return generator

    def kernel_builder(self, id: str) -> KernelBuilder | None:
        plugin = _only([p for p in self.all if id in p.kernels], f"custom op {id!r}")
        return plugin.kernels[id] if plugin else None

    def failures(self) -> str:
        """A note on the broken plugins, any of which may be the one that offers a missing name."""
        return "".join(f" ({p.problem})" for p in self.all if p.failure)

    def _why_missing(self, name: str) -> str:
        if known := {backend for plugin in self.all for backend in plugin.backends}:
            return f"backend {name!r} is not available; {choices(name, known)}{self.failures()}"
        return f"no backend is installed; add one with `pip install neurun-cpu`{self.failures()}"


def _only(claimants: list[Plugin], what: str) -> Plugin | None:
    if len(claimants) > 1:
        packages = " and ".join(plugin.package for plugin in claimants)
        raise BackendError(f"{what} is offered by both {packages}; uninstall one of them")
    return claimants[0] if claimants else None


def _load(point: EntryPoint) -> Plugin:
    package = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
    # A manager for each plugin, since pluggy stops at the first one that fails.
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    try:
        manager.register(point.load(), point.name)
        manager.check_pending()  # or a misspelled hook would be ignored
        backends = dict(*manager.hook.neurun_stage_generators())
        kernels = dict(*manager.hook.neurun_kernel_builders())
    except Exception as error:
        logger.info("plugin %r of %s failed to load", point.name, package, exc_info=True)
        return Plugin(point.name, package, failure=error)
    return Plugin(point.name, package, backends, kernels)


@dataclass(frozen=True)
class BackendStatus:
    name: str
    package: str
    problem: str | None  # None if the backend is usable


def installed_backends() -> list[BackendStatus]:
    """Starts each installed backend to see whether it works. A broken plugin gets an entry too."""
    plugins = Plugins()
    statuses = []
    for plugin in plugins.all:
        if plugin.failure:
            statuses.append(BackendStatus(plugin.name, plugin.package, plugin.problem))
        for name in plugin.backends:
            try:
                plugins.create_backend(name, CompileContext(Settings(backends=(name,))))
                statuses.append(BackendStatus(name, plugin.package, None))
            except Error as error:
                statuses.append(BackendStatus(name, plugin.package, str(error)))
    return statuses
