"""Tells the kinds of output apart by their shapes and types."""

from collections.abc import Sequence

from neurun import OperandInfo


def is_detector(outputs: Sequence[OperandInfo]) -> bool:
    """Boxes, classes, scores and a count, in any order, as TFLite_Detection_PostProcess gives."""
    shapes = sorted((info.shape for info in outputs), key=len)
    if [len(shape) for shape in shapes] != [1, 2, 2, 3]:
        return False
    most = shapes[1][1]
    are_numbers = all(info.dtype.kind in "fiu" for info in outputs)
    return are_numbers and shapes == [(1,), (1, most), (1, most), (1, most, 4)]


def is_class_map(info: OperandInfo) -> bool:
    """The index of a class for each pixel."""
    shape = info.shape[:-1] if info.shape[3:] == (1,) else info.shape
    is_plane = len(shape) == 3 and shape[0] == 1 and min(shape[1:]) > 1
    return is_plane and info.dtype.name in ("int32", "int64") and not info.quantization
