"""What is installed, and whether it works: what `neurun backends` shows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from neurun.errors import Error
from neurun.plugin.compiling import compiling
from neurun.plugin.context import CompileContext
from neurun.plugin.discovery import Plugins
from neurun.settings import Settings


@dataclass(frozen=True)
class BackendStatus:
    name: str
    package: str
    problem: str | None  # None if the backend is usable
    device: str = ""


@dataclass(frozen=True)
class KernelStatus:
    id: str
    package: str
    problem: str | None  # None if the custom op is usable


def installed_kernels() -> list[KernelStatus]:
    with compiling:
        plugins = Plugins()
    return [
        KernelStatus(id, plugin.package, _problem(partial(plugins.kernel_builder, id)))
        for plugin in plugins.all
        for id in plugin.kernels
    ]


def installed_backends() -> list[BackendStatus]:
    """Starts each installed backend to see whether it works. A broken plugin gets an entry too."""
    with compiling:
        plugins = Plugins()
    statuses = []
    for plugin in plugins.all:
        if plugin.failure:
            statuses.append(BackendStatus(plugin.name, plugin.package, plugin.problem))
        for name in plugin.backends:
            try:
                with compiling:
                    backend = plugins.create_backend(name, CompileContext(Settings((name,))))
                statuses.append(BackendStatus(name, plugin.package, None, backend.device))
            except Error as error:
                statuses.append(BackendStatus(name, plugin.package, str(error)))
    return statuses


def _problem(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except Error as error:
        return str(error)
    return None
