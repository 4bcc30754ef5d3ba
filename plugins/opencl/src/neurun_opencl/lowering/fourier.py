"""Rules for the Fourier transform, and for the parts of complex numbers."""

from dataclasses import replace

import numpy as np

from neurun.ir import Array, Node, ops
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.elementwise import magnitude
from neurun_opencl.lowering.limits import reject_unless_constant, wrong_types
from neurun_opencl.lowering.matrices import derived, multiply
from neurun_opencl.lowering.schedule import Schedule

_TALLEST, _WIDEST = 1024, 2048  # the matrix for either axis then takes 16 MiB


def reject_rfft(node: Node) -> str | None:
    lengths = node.inputs[1]
    if node.data.type != "float32":
        return wrong_types(node)
    if lengths.is_constant and (lengths.constant.ravel() > (_TALLEST, _WIDEST)).any():
        return f"it transforms at most {_TALLEST} by {_WIDEST} values"
    return reject_unless_constant("lengths", lengths)


def lower_rfft(schedule: Schedule, node: Node) -> None:
    """A product with a matrix for each axis. The padding, being zero, needs no rows in them."""
    lengths, (*batch, _, bins) = node.inputs[1], node.output.shape
    height, width = lengths.constant.ravel().tolist()
    rows, columns = map(min, node.data.shape[-2:], (height, width))
    axis = len(batch)
    signal = schedule.view(node.data).sliced(axis, 0, rows).sliced(axis + 1, 0, columns)
    across = derived(schedule, lengths, ("across", columns), lambda: _real(width, columns))
    spectra = schedule.destination if height == 1 else View.new((*batch, rows, bins), "complex64")
    multiply(schedule, node, signal, across, _pairs(spectra))
    if height > 1:
        swapped = [*range(axis), axis + 1, axis]
        down = derived(schedule, lengths, ("down", rows), lambda: _complex(height, rows))
        spectra, result = (
            schedule.copied(spectra.transposed(swapped)),
            View.new((*batch, bins, height), "complex64"),
        )
        multiply(schedule, node, _pairs(spectra), down, _pairs(result))
        schedule.adopt(result.transposed(swapped))


def _roots(length: int, frequencies: int, samples: int) -> Array:
    turns = np.outer(range(frequencies), range(samples)) % length
    return np.asarray(np.exp(np.arange(length) * (-2j * np.pi / length)), np.complex64)[turns]


def _real(length: int, samples: int) -> Array:
    """From real samples to pairs."""
    roots = _roots(length, length // 2 + 1, samples)
    return np.stack([roots.real, roots.imag], 1).reshape(-1, samples)


def _complex(length: int, samples: int) -> Array:
    """From pairs to pairs."""
    conjugates = _roots(length, length, samples).conj()
    return np.stack([conjugates, 1j * conjugates], 1).view(np.float32).reshape(2 * length, -1)


def _part(view: View, index: int) -> View:
    """The real or the imaginary parts."""
    floats = replace(view, dtype=np.dtype(np.float32), offset=2 * view.offset + index)
    return floats.restrided(view.shape, [2 * stride for stride in view.strides])


def _pairs(view: View) -> View:
    """Dense complex numbers, as rows of twice as many floats."""
    floats = replace(view, dtype=np.dtype(np.float32), offset=2 * view.offset)
    return floats.reshaped((*view.shape[:-1], 2 * view.shape[-1]))


def reject_part(node: Node) -> str | None:
    return None if node.data.type == "complex64" else wrong_types(node)


def lower_part(schedule: Schedule, node: Node) -> None:
    schedule.adopt(_part(schedule.view(node.data), isinstance(node.op, ops.Imag)))


def lower_abs(schedule: Schedule, node: Node) -> None:
    real, imaginary = (_part(schedule.view(node.data), index) for index in (0, 1))
    schedule.add(magnitude(schedule.tuning, real, imaginary, schedule.epilogue()))
