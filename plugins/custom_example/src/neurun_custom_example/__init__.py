"""The hooks. Every `neurun.load` imports this module, so heavy imports wait for their use."""

from neurun.plugin import BackendFactory, CompileContext, KernelRegistry, StageGenerator, hookimpl
from neurun_custom_example import fill_from
from neurun_custom_example.swish import swish  # tutorial only


def create_backend(context: CompileContext) -> StageGenerator:
    """Runs only when a session selects the backend. Raise here if it cannot work."""
    from neurun_custom_example.backend import Backend

    return Backend()


@hookimpl
def neurun_stage_generators() -> dict[str, BackendFactory]:
    return {"example": create_backend}


@hookimpl
def neurun_kernel_builders() -> KernelRegistry:
    registry = KernelRegistry()
    registry.register_kernel(
        "FillFrom", fill_from.compute, shapes=fill_from.shape, opencl=fill_from.OPENCL
    )
    registry.register_kernel("Swish", expand=swish)  # tutorial only
    return registry
