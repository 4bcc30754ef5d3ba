"""These ops carry their own definitions."""

from neurun.ir import ops
from neurun_cpu.reference.registry import ANY, STRINGS, evaluates

evaluates(ops.Reshape, ops.Squeeze, ops.ExpandDims, types=ANY)
evaluates(ops.Transpose, ops.ReverseV2, ops.BroadcastTo, ops.Fill, ops.Tile, types=ANY)
evaluates(ops.Slice, ops.StridedSlice, ops.Split, ops.SplitV, ops.Unpack, types=ANY)
evaluates(ops.DepthToSpace, ops.SpaceToDepth, ops.BatchToSpaceND, ops.SpaceToBatchND, types=ANY)
evaluates(ops.Concat, ops.Pack, types=ANY)
evaluates(ops.Pad, ops.PadV2, ops.MirrorPad, ops.Dilate, ops.StablehloPad, types=ANY)
evaluates(ops.Gather, ops.GatherNd, ops.ReverseSequence, types=ANY)
evaluates(ops.DynamicUpdateSlice, ops.SparseToDense, ops.OneHot, ops.MatrixSetDiag, types=ANY)
evaluates(ops.ScatterNd, ops.MatrixDiag, ops.Where, types=ANY - STRINGS)
evaluates(ops.ShapeOf, ops.Rank, ops.ZerosLike, types=ANY)
evaluates(ops.BroadcastArgs, types={"int32", "int64"})
evaluates(ops.Range, types={"int32", "int64", "float32"})
