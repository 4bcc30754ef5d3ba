"""Reductions over the slices that have the same id."""

from neurun.ir import ops
from neurun_cpu.reference.reduction.types import NUMBERS
from neurun_cpu.reference.registry import evaluates

evaluates(ops.SegmentSum, ops.UnsortedSegmentSum, ops.UnsortedSegmentProd, types=NUMBERS)
evaluates(ops.UnsortedSegmentMax, ops.UnsortedSegmentMin, types=NUMBERS)
