"""Shares a kernel's jobs among work-items, in the way that suits the device."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.tuning import ceil_div, floor_power_of_2
from neurun_opencl.codegen.value import Int, Value, minimum

_STEPS_PER_ITEM = 2048  # on a CPU: enough to dwarf the cost of starting an item
_LONGEST_SPAN = 256  # vectors of one row that such an item takes
_STEPS_PER_MEMBER = 4  # on a GPU: fewer would not pay for combining a team's results
_SIDE_BY_SIDE = 8  # jobs whose addresses are neighbours, to fill a memory transaction


def vector_start(vector: Int, length: int, width: int) -> Int:
    """The last vector of a row overlaps the one before it, so that there is no ragged end."""
    return minimum(vector * width, length - width) if length % width else vector * width


def each_job(k: Kernel, jobs: int, steps: int = 1) -> Iterator[Int]:
    """`steps` is roughly how long one job takes."""
    if k.tuning.has_groups:
        size = min(k.tuning.group, floor_power_of_2(2 * jobs - 1))
        group, item = k.launch(ceil_div(jobs, size), size)
        job = k.let(group * size + item)
        with k.when(job < jobs):
            yield job
    else:
        share = max(_STEPS_PER_ITEM // steps, 1)
        group, _ = k.launch(ceil_div(jobs, share))
        yield from k.loop(group * share, minimum((group + 1) * share, jobs))


def each_vector(
    k: Kernel, rows: int, length: int, width: int, steps: int = 1
) -> Iterator[tuple[Int, Int]]:
    """The row and the first column of each vector."""
    vectors = ceil_div(length, width)
    span = 1 if k.tuning.has_groups else min(vectors, _LONGEST_SPAN)
    parts = ceil_div(vectors, span)
    for job in each_job(k, rows * parts, span * steps):
        row, first = k.let(job // parts), k.let(job % parts * span) if parts > 1 else 0
        for vector in k.loop(first, minimum(first + span, vectors)) if span > 1 else [first]:
            yield row, k.let(vector_start(vector, length, width))


@dataclass(frozen=True)
class Team:
    """The work-items that share one job. On a CPU there is only one."""

    k: Kernel
    job: Int
    member: Int = 0
    size: int = 1
    first_slot: Int = 0  # where its members' values start in local memory

    def share(self, steps: int) -> Iterator[Int]:
        return self.k.loop(self.member, steps, self.size)

    def combined(self, value: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """The members' values as one, which they all get."""
        (result,) = self.combined_all([value], lambda a, b: [combine(*a, *b)])
        return result

    def combined_all(
        self,
        values: Sequence[Value],
        combine: Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        if self.size == 1:
            return values
        k, slot = self.k, self.first_slot + self.member
        arrays = [k.local_array(value, k.group_size) for value in values]
        for array, value in zip(arrays, values, strict=True):
            k.assign(array[slot], value)
        half = self.size
        while half := half // 2:
            k.barrier()
            with k.when(k.let(self.member) < half):
                pairs = ([k.let(x[slot + apart]) for x in arrays] for apart in (0, half))
                for array, value in zip(arrays, combine(*pairs), strict=True):
                    k.assign(array[slot], value)
        k.barrier()
        return [k.let(array[self.first_slot]) for array in arrays]

    def leader(self) -> Iterator[None]:
        """Writes its body for one member."""
        if self.size == 1:
            yield
        else:
            with self.k.when(self.k.let(self.member).equals(0)):
                yield


def each_team(k: Kernel, jobs: int, steps: int, side_by_side: bool = False) -> Iterator[Team]:
    """For jobs of many steps. Neighbouring items take neighbouring steps, or else such jobs."""
    abreast = min(_SIDE_BY_SIDE, floor_power_of_2(jobs)) if side_by_side else 1
    size = min(floor_power_of_2(steps // _STEPS_PER_MEMBER), max(k.tuning.group // abreast, 1))
    if size == 1:
        yield from (Team(k, job) for job in each_job(k, jobs, steps))
        return
    teams = min(k.tuning.group // size, floor_power_of_2(2 * jobs - 1))
    group, item = k.launch(ceil_div(jobs, teams), teams * size)
    team, member = (item % teams, item // teams) if side_by_side else (item // size, item % size)
    # Every item must reach the barriers, so spare teams repeat the last job.
    job = k.let(minimum(group * teams + team, jobs - 1))
    yield Team(k, job, k.let(member), size, k.let(team * size))
