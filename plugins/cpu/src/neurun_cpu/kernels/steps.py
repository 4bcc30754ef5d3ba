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


Step: TypeAlias = list[Kernel] | Jump
"""The kernels of one step do not depend on each other."""


def kernels_of(step: Step) -> list[Kernel]:
    return [] if isinstance(step, Jump) else step
