"""The `cpu` and `reference` backends. Neither is imported until a session selects it."""

from neurun.plugin import BackendFactory, CompileContext, StageGenerator, hookimpl


def _cpu(context: CompileContext) -> StageGenerator:
    from neurun_cpu.backend import CpuBackend

    return CpuBackend(context)


def _reference(context: CompileContext) -> StageGenerator:
    from neurun_cpu.reference import ReferenceBackend

    return ReferenceBackend()


@hookimpl
def neurun_stage_generators() -> dict[str, BackendFactory]:
    return {"cpu": _cpu, "reference": _reference}
