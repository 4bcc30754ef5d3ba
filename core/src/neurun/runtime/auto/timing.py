"""Times plans and copies on made-up data. It never sees a session's state."""

import math
from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

from neurun.compiler.plan import Plan
from neurun.errors import InputError, blamed_on
from neurun.ir import STRING, Array, Operand
from neurun.plugin import Lifetime, TensorBuilder, plan_memory
from neurun.runtime.parallel import new_executor

_BURST_SECONDS = 0.01
_BURST_RUNS = 20
FAR_BEHIND = 4  # times slower than a rival, which noise cannot explain


def clock() -> float:
    return perf_counter()


class Timer:
    """The quickest of some calls: all that disturbs a call makes it slower."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self.seconds = math.inf
        function()  # a first call may have to compile, and finds its memory cold

    def burst(self, rival: float = math.inf) -> float:
        """Calls it a few times more, or once if it is far behind `rival`."""
        began = clock()
        for count in range(1, _BURST_RUNS + 1):
            start = clock()
            self._function()
            end = clock()
            self.seconds = min(self.seconds, end - start)
            if self.seconds > FAR_BEHIND * rival or (count > 1 and end - began > _BURST_SECONDS):
                break
        return self.seconds


def sample(operand: Operand, integer: int) -> Array:
    """Values that suit most ops. Plain integers may be indices or divisors, so all are the same."""
    shape, dtype, rng = operand.shape, operand.dtype, np.random.default_rng(0)
    if dtype == STRING:
        return np.full(shape, b"text", STRING)
    if dtype.kind in "iu" and operand.is_quantized:
        return np.asarray(rng.integers(0, 128, shape, dtype))
    if dtype.kind in "iub":
        return np.full(shape, integer, dtype)
    return np.asarray(rng.uniform(0.25, 1, shape), dtype)


def plan_timer(plan_for: Callable[[int], Plan]) -> tuple[Plan, Timer]:
    """`plan_for` gets the value of plain integers. An InputError means that none will do."""

    def attempt(integer: int) -> tuple[Plan, Timer]:
        plan = plan_for(integer)
        arrays = [sample(operand, integer) for operand in plan.graph.inputs]
        arrays += [np.empty(x.shape, x.dtype) for x in plan.graph.outputs]
        return plan, Timer(partial(new_executor(plan).run, arrays))

    try:
        return attempt(0)
    except InputError:
        return attempt(1)


class Copies:
    """What it takes to copy a tensor and wait for it. Each size is measured once."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[TensorBuilder, int, bool], float] = {}

    def seconds(self, memory: TensorBuilder, operand: Operand, to_host: bool) -> float:
        key = memory, operand.info.nbytes, to_host
        if key not in self._seconds:
            with blamed_on(f"timing a copy of {operand}"):
                arena = plan_memory({operand: Lifetime(operand.info.nbytes, 0, 0)})
                tensor, array = memory.allocate(arena)[operand], sample(operand, 0)

                def copy(to_host: bool) -> None:
                    (memory.copy_to_host if to_host else memory.copy_from_host)(tensor, array)
                    memory.synchronize()

                copy(to_host=False)
                self._seconds[key] = Timer(partial(copy, to_host)).burst()
        return self._seconds[key]
