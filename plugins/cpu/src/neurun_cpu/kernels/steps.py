"""What lowering makes: steps, which run in order unless one of them jumps."""

from dataclasses import dataclass
from typing import TypeAlias

from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.view import View


@dataclass
class Jump:
    """Goes on at step number `to`, unless the truth value is set."""

    unless: View
    to: int = 0


@dataclass
class Bands:
    """A thread takes a band through all the kernels in order, while its private data is cached."""

    kernels: list[Kernel]
    count: int


Step: TypeAlias = list[Kernel] | Bands | Jump
"""The kernels in a list do not depend on each other."""


def kernels_of(step: Step) -> list[Kernel]:
    if isinstance(step, Jump):
        return []
    return step.kernels if isinstance(step, Bands) else step
