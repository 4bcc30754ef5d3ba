"""The `cpu` and `reference` backends and some custom ops. Each is imported when first needed."""

from neurun.plugin import BackendFactory, CompileContext, KernelBuilder, StageGenerator, hookimpl
from neurun_cpu.custom import DEFINITIONS, LazyBuilder


def _cpu(context: CompileContext) -> StageGenerator:
    from neurun_cpu.backend import CpuBackend

    return CpuBackend(context)


def _reference(context: CompileContext) -> StageGenerator:
    from neurun_cpu.reference import ReferenceBackend

    return ReferenceBackend()


@hookimpl
def neurun_stage_generators() -> dict[str, BackendFactory]:
    return {"cpu": _cpu, "reference": _reference}


@hookimpl
def neurun_kernel_builders() -> dict[str, KernelBuilder]:
    return {id: LazyBuilder(place) for id, place in DEFINITIONS.items()}
