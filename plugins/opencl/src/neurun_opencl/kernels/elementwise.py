"""Kernels that visit each element once: chains of elementwise ops, and strided copies."""

import math
from collections.abc import Iterator

from neurun.plugin import merge_axes
from neurun_opencl.codegen.grid import each_vector
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.codegen.value import Value
from neurun_opencl.codegen.view import Flat, Place, View
from neurun_opencl.kernels.epilogue import Epilogue


def each_place(k: Kernel, view: View, steps: int = 1) -> Iterator[tuple[Place, int]]:
    """The place and the width of each vector of the view."""
    *rows, length = view.shape
    width = k.tuning.width_for(length)
    for row, column in each_vector(k, math.prod(rows), length, width, steps):
        yield [Flat(row, len(rows)), column], width


def elementwise(tuning: Tuning, source: View, epilogue: Epilogue) -> Kernel:
    k, views = Kernel(tuning), [source, *epilogue.views]
    merged = dict(zip(views, merge_axes(views), strict=True))
    for place, width in each_place(k, merged[source], steps=len(views)):
        epilogue.mapped(merged.__getitem__).finish(
            k, place, k.load_real(merged[source], place, width)
        )
    return k


def magnitude(tuning: Tuning, real: View, imaginary: View, epilogue: Epilogue) -> Kernel:
    k, views = Kernel(tuning), [real, imaginary, *epilogue.views]
    merged = dict(zip(views, merge_axes(views), strict=True))
    for place, width in each_place(k, merged[real], steps=len(views)):
        x, y = (k.load(merged[part], place, width) for part in (real, imaginary))
        epilogue.mapped(merged.__getitem__).finish(k, place, x.call("hypot", y))
    return k


def copy(tuning: Tuning, source: View, destination: View) -> Kernel:
    """Moves numbers, or steps from zero, whatever types they are stored in."""
    k, (source, destination) = Kernel(tuning), merge_axes([source, destination])
    for place, width in each_place(k, destination):
        if (source.dtype, source.zero) == (destination.dtype, destination.zero):
            k.write(destination, place, k.read(source, place, width))
        else:
            k.store(destination, place, k.load(source, place, width))
    return k


def clear(tuning: Tuning, destination: View) -> Kernel:
    """Fills it with what stands for zero."""
    k, (destination,) = Kernel(tuning), merge_axes([destination])
    for place, width in each_place(k, destination):
        k.store(destination, place, Value.of(0, "int", width))
    return k
