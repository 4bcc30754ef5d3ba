"""These ops carry their own definitions."""

from neurun.ir import ops
from neurun_cpu.reference.registry import ANY, STRINGS, evaluates

evaluates(ops.HashtableImport, ops.HashtableFind, types=STRINGS | {"int64"})
evaluates(ops.HashtableSize, types=STRINGS)
evaluates(ops.Identity, types=ANY)
