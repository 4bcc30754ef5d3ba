"""Which function draws each op's cases, in which types, and how many."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from neurun.errors import ModelError
from neurun.ir import Op, Operand
from neurun.testing.case import Case
from neurun.testing.draw import Draw
from neurun.testing.values import TYPES

Build: TypeAlias = Callable[[Draw], Operand | Sequence[Operand]]
"""Adds the op to `draw.graph`, and returns the outputs."""

B = TypeVar("B", bound=Build)

GRAPHS = "graphs"  # stands in for an op's name, for the cases of several ops
_DRAWS = {"float32": 8, "qint8": 5, "quint8": 4, "hybrid": 3}  # and one for any other type


@dataclass(frozen=True)
class Generator:
    name: str
    op: type[Op]
    build: Build
    types: Sequence[str]  # candidates; `reference` has the last word
    weight: float

    def cases(self, effort: float) -> Iterator[Case]:
        for type in self.types:
            count = _DRAWS.get(type, 8 if len(self.types) <= 2 else 1)
            seeds = range(math.ceil(count * self.weight * effort))
            yield from filter(None, (self.case(type, seed) for seed in seeds))

    def case(self, type: str, seed: int) -> Case | None:
        draw = Draw(self.op, self.name, type, seed)
        try:
            outputs = self.build(draw)
        except ModelError:  # the op is not defined for this type or shape
            return None
        return draw.finish([outputs] if isinstance(outputs, Operand) else outputs)


GENERATORS: dict[str, Generator] = {}


def draws(
    *ops: type[Op], types: Sequence[str] = TYPES, weight: float = 1, name: str = ""
) -> Callable[[B], B]:
    """Registers a generator. `weight` gives more cases to an op with many options."""

    def register(build: B) -> B:
        for op in ops:
            key = name or op.__name__
            GENERATORS[key] = Generator(key, op, build, types, weight)
        return build

    return register
