"""These ops carry their own definitions."""

from neurun.ir import ops
from neurun_cpu.reference.registry import ANY, evaluates

evaluates(ops.Concat, ops.Pack, ops.Pad, ops.Reshape, ops.StridedSlice, types=ANY)
