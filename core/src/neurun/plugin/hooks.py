"""The two hooks of the `neurun` entry-point group. `load` calls them; a run never does."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import pluggy

from neurun.plugin.context import CompileContext
from neurun.plugin.kernels import KernelBuilder
from neurun.plugin.stage import StageGenerator

PROJECT = "neurun"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

BackendFactory: TypeAlias = Callable[[CompileContext], StageGenerator]


@hookspec
def neurun_stage_generators() -> Mapping[str, BackendFactory]:
    """Offers backends by name. A factory is called only if selected, and raises if unusable."""
    raise NotImplementedError


@hookspec
def neurun_kernel_builders() -> Mapping[str, KernelBuilder]:
    """Offers custom ops by id. A KernelRegistry is such a mapping."""
    raise NotImplementedError
