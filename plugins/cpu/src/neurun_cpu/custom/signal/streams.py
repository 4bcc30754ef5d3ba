"""Ops that remember the end of a stream, which arrives in pieces along the last axis.

A history starts empty, because only the input tells how many streams there are.
"""

from dataclasses import dataclass

import numpy as np

from neurun import ModelError
from neurun.ir import Array, Operand, Shape
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, last_size, require_shape
from neurun_cpu.custom.options import Natural, Positive


def _recalled(history: Array, *shape: int) -> Array:
    """Zeros for the first run, and for one with other streams than before."""
    return history if history.shape == shape else np.zeros(shape, history.dtype)


def _continued(history: Array, length: int, samples: Array) -> Array:
    return np.concatenate([_recalled(history, *samples.shape[:-1], length), samples], axis=-1)


@dataclass(frozen=True)
class Delay(CustomOp):
    signatures = ("int16 -> int16",)

    delay_length: Natural

    def initial_state(self) -> tuple[Array, ...]:
        return (np.zeros(0, np.int16),)

    def output_shapes(self, samples: Operand, history: Operand) -> list[Shape]:
        last_size(samples)
        return [samples.shape, (*samples.shape[:-1], self.delay_length)]

    def compute(self, node: CustomNode, samples: Array, history: Array) -> tuple[Array, ...]:
        stream = _continued(history, self.delay_length, samples)
        return tuple(np.split(stream, [samples.shape[-1]], axis=-1))


@dataclass(frozen=True)
class Framer(CustomOp):
    """Gives a frame for each step, and whether all are complete. One that is not is 0."""

    signatures = ("int16 -> int16 bool",)

    frame_size: Positive
    frame_step: Positive
    prefill: bool = False  # with zeros, so that the first step completes a frame

    @property
    def _lag(self) -> int:
        """How far a frame starts before the step that completes it."""
        size, step = self.frame_size, self.frame_step
        return size - step if self.prefill else (size - 1) // step * step

    def initial_state(self) -> tuple[Array, ...]:
        return np.zeros(0, np.int16), np.array(0 if self.prefill else self._lag, np.int64)

    def output_shapes(self, samples: Operand, history: Operand, missing: Operand) -> list[Shape]:
        if self.frame_step > self.frame_size:
            raise ModelError("frame_step must not exceed frame_size")
        count, rest = divmod(last_size(samples), self.frame_step)
        if rest or not count:
            raise ModelError(f"tensor {samples} must hold whole steps of {self.frame_step}")
        streams = samples.shape[:-1]
        return [(*streams, count, self.frame_size), (), (*streams, self._lag), ()]

    def compute(
        self, node: CustomNode, samples: Array, history: Array, missing: Array
    ) -> tuple[Array, ...]:
        stream, length = _continued(history, self._lag, samples), samples.shape[-1]
        starts = np.arange(0, length, self.frame_step)[:, None]
        frames = stream[..., starts + np.arange(self.frame_size)] * (starts >= missing)
        return frames, missing == 0, stream[..., length:], np.maximum(missing - length, 0)


@dataclass(frozen=True)
class OverlapAdd(CustomOp):
    """Adds [..., frames, samples] back into streams. Integers saturate after each frame."""

    signatures = ("float32 -> float32", "int16 -> int16")

    frame_step: Positive

    def initial_state(self) -> tuple[Array, ...]:
        return (np.zeros(0, np.float32),)  # which holds sums of int16 exactly

    def output_shapes(self, frames: Operand, history: Operand) -> list[Shape]:
        *streams, count, size = require_shape(frames, *frames.shape[:-2], None, None)
        if size < self.frame_step:
            raise ModelError(f"the frames of {frames} are shorter than a step of {self.frame_step}")
        return [(*streams, count * self.frame_step), (*streams, size - self.frame_step)]

    def compute(self, node: CustomNode, frames: Array, history: Array) -> tuple[Array, ...]:
        *streams, count, size = frames.shape
        step = self.frame_step
        sums = _continued(history, size - step, np.zeros((*streams, count * step), np.float32))
        for i in range(count):
            covered = sums[..., i * step : i * step + size]
            covered += frames[..., i, :]
            if frames.dtype == np.int16:
                covered.clip(-32768, 32767, out=covered)
        return tuple(np.split(sums, [count * step], axis=-1))


@dataclass(frozen=True)
class Stacker(CustomOp):
    """Gives a frame with its neighbours and True at every step, and 0 and False in between."""

    signatures = ("int16 -> int16 bool",)

    num_channels: Positive
    stacker_left_context: Natural
    stacker_right_context: Natural
    stacker_step: Positive

    @property
    def _depth(self) -> int:
        return self.stacker_left_context + 1 + self.stacker_right_context

    def initial_state(self) -> tuple[Array, ...]:
        return np.zeros(0, np.int16), np.array(self.stacker_right_context, np.int64)

    def output_shapes(self, frame: Operand, history: Operand, wait: Operand) -> list[Shape]:
        require_shape(frame, self.num_channels)
        return [(self._depth * self.num_channels,), ()] * 2

    def compute(
        self, node: CustomNode, frame: Array, history: Array, wait: Array
    ) -> tuple[Array, ...]:
        if history.size:
            stack = np.concatenate([history[len(frame) :], frame])
        else:  # the first frame stands in for those before it
            stack = np.tile(frame, self._depth)
        ready = wait == 0
        return stack * ready, ready, stack, np.where(ready, self.stacker_step, wait) - 1
