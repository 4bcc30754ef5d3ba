"""The `opencl` backend. Nothing of OpenCL is imported until a session selects it."""

from neurun.plugin import BackendFactory, CompileContext, StageGenerator, hookimpl


def _opencl(context: CompileContext) -> StageGenerator:
    from neurun_opencl.backend import OpenCLBackend

    return OpenCLBackend(context)


@hookimpl
def neurun_stage_generators() -> dict[str, BackendFactory]:
    return {"opencl": _opencl}
