"""All that a plugin author imports, besides the graph's types in `neurun.ir`."""

from neurun.plugin.cache import ByteCache
from neurun.plugin.context import CompileContext, WeightStore
from neurun.plugin.fusion import Chain, fuse
from neurun.plugin.hooks import BackendFactory, hookimpl
from neurun.plugin.kernels import CustomNode, Kernel, KernelBuilder, KernelParams, KernelRegistry
from neurun.plugin.memory import Lifetime, MemoryPlan, aligned_empty, plan_memory
from neurun.plugin.stage import ExecutionBuilder, Region, Stage, StageGenerator, StoredStage
from neurun.plugin.strides import Strides, dense_strides, merge_axes
from neurun.plugin.table import OpFunction, TableBackend
from neurun.plugin.tensor import HostTensor, Tensor, TensorBuilder
from neurun.plugin.tracer import Tracer, Work
from neurun.plugin.views import Strided, with_strided_ops
from neurun.settings import Settings, usable_cores

__all__ = [
    "BackendFactory",
    "ByteCache",
    "Chain",
    "CompileContext",
    "CustomNode",
    "ExecutionBuilder",
    "HostTensor",
    "Kernel",
    "KernelBuilder",
    "KernelParams",
    "KernelRegistry",
    "Lifetime",
    "MemoryPlan",
    "OpFunction",
    "Region",
    "Settings",
    "Stage",
    "StageGenerator",
    "StoredStage",
    "Strided",
    "Strides",
    "TableBackend",
    "Tensor",
    "TensorBuilder",
    "Tracer",
    "WeightStore",
    "Work",
    "aligned_empty",
    "dense_strides",
    "fuse",
    "hookimpl",
    "merge_axes",
    "plan_memory",
    "usable_cores",
    "with_strided_ops",
]
